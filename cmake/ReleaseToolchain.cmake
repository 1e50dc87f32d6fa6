# Compiles with the conda-forge environment in $JITNEY_TOOLCHAIN, against its sysroot instead of the host's glibc.
set(toolchain $ENV{JITNEY_TOOLCHAIN})
set(CMAKE_C_COMPILER ${toolchain}/bin/clang)
set(CMAKE_CXX_COMPILER ${toolchain}/bin/clang++)
list(APPEND CMAKE_PREFIX_PATH ${toolchain})
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -L${toolchain}/lib -Wl,-rpath,${toolchain}/lib")
endforeach()
