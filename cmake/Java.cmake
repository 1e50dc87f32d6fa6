# The jar is built where a JDK is at hand, unless Jitney is part of another build.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING AND NOT SKBUILD)
  find_package(Java 17 QUIET COMPONENTS Development)
endif()
option(JITNEY_BUILD_JAVA "Build jitney.jar" ${Java_FOUND})
set(JITNEY_CARRY "" CACHE STRING "Matches the standard libraries that the jar and the wheel carry too, such as libstdc")

if(JITNEY_BUILD_JAVA)
  find_package(Java 17 REQUIRED COMPONENTS Development)
  if(NOT JAVA_HOME)
    # FindJNI looks in fixed places, which may hold another JDK than javac's.
    file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
    cmake_path(SET JAVA_HOME NORMALIZE ${javac}/../..)
  endif()
  # Naming any component keeps FindJNI from requiring AWT, which a headless JDK lacks.
  find_package(JNI REQUIRED OPTIONAL_COMPONENTS JVM)
  set(JITNEY_JAVA_FLAGS --release 17 -encoding UTF-8 -g -Xlint:all)
  if(JITNEY_WARNINGS_AS_ERRORS)
    list(APPEND JITNEY_JAVA_FLAGS -Werror)
  endif()
endif()
