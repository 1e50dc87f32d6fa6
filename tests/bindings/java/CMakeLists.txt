include(UseJava)
foreach(name junit-jupiter-api junit-jupiter-engine junit-platform-console junit-platform-commons
             junit-platform-engine junit-platform-launcher junit-platform-reporting apiguardian-api opentest4j
             opentest4j-reporting-events opentest4j-reporting-schema picocli)
  find_jar(${name}_JAR ${name})
  if(NOT ${name}_JAR)
    message(FATAL_ERROR "The Java tests need ${name}.jar, from Debian's junit5")
  endif()
  list(APPEND junit ${${name}_JAR})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.java)
# The manifests of Debian's jars name files that do not exist.
set(CMAKE_JAVA_COMPILE_FLAGS ${JITNEY_JAVA_FLAGS} -Xlint:-path)
add_jar(jitney_java_tests SOURCES ${sources} INCLUDE_JARS jitney_classes ${junit})
get_target_property(tests jitney_java_tests JAR_FILE)

string(JOIN : class_path ${PROJECT_BINARY_DIR}/jitney.jar ${tests} ${junit})
function(add_java_test name selection)
  add_test(NAME ${name}
           COMMAND ${Java_JAVA_EXECUTABLE} -Xcheck:jni -Djitney.native.dir=${CMAKE_CURRENT_BINARY_DIR}/native
                   -cp ${class_path} org.junit.platform.console.ConsoleLauncher --disable-banner
                   --disable-ansi-colors --fail-if-no-tests --scan-class-path ${tests} ${selection})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT "${ARGN}"
                                          FAIL_REGULAR_EXPRESSION "WARNING;Warning")
endfunction()
add_java_test(java --exclude-tag=gpu JITNEY_CACHE_DIR=off CUDA_VISIBLE_DEVICES=)
if(TARGET cuda_stand_in)
  # While it compiles, NVRTC puts its own signal handlers in, to which -Xcheck:jni would object.
  add_java_test(java_cuda --include-tag=gpu ${on_stand_in} JAVA_TOOL_OPTIONS=-XX:+AllowUserSignalHandlers)
endif()
