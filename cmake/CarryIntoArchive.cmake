# CPack runs this before it packs. It puts what Jitney's two libraries need beside them, under private names.
file(GLOB library_folder ${CPACK_TEMPORARY_DIRECTORY}/lib*)
file(REAL_PATH ${BUILD}/lib/libjitney.so full)
file(REAL_PATH ${BUILD}/lib/libjitney_runtime.so light)
set(FILES ${full} ${light})
set(FOLDER ${BUILD}/archive/libraries)
find_program(STRIP strip REQUIRED)
find_program(PATCHELF patchelf REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/CarryLibraries.cmake)

file(GLOB carried ${FOLDER}/*.so*)
# Otherwise file(COPY) may take the installed library for the same.
foreach(library ${FILES})
  cmake_path(GET library FILENAME installed)
  file(REMOVE ${library_folder}/${installed})
endforeach()
file(COPY ${carried} DESTINATION ${library_folder})
file(GLOB licenses ${FOLDER}/licenses)
file(COPY ${licenses} DESTINATION ${CPACK_TEMPORARY_DIRECTORY}/share/doc/jitney)

set(command ${CPACK_TEMPORARY_DIRECTORY}/bin/jitney)
cmake_path(GET library_folder FILENAME library_folder_name)
run(${PATCHELF} ${renames} ${command})
run(${PATCHELF} --force-rpath --set-rpath $ORIGIN/../${library_folder_name} ${command})
