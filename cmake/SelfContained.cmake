# jitney_self_contained(NAME FOLDER path TARGETS target... [CARRY regex] [LIGHT])
#
# Adds the target NAME, which fills FOLDER with copies of some programs and libraries, and with every library
# that they need beyond the system's standard ones. Nothing is compiled or linked again. CARRY matches the
# names of standard libraries to take along too. FOLDER/contents.txt lists the copies, and is written last.
# FOLDER/licenses holds their terms, as far as Debian's packages give them.
# With LIGHT, the copies use the light runtime in place of the full library.
function(jitney_self_contained name)
  cmake_parse_arguments(PARSE_ARGV 1 arg LIGHT "FOLDER;CARRY" TARGETS)
  find_program(PATCHELF_PROGRAM patchelf REQUIRED)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CarryLibraries.cmake)
  list(TRANSFORM arg_TARGETS REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
  set(library jitney)
  if(arg_LIGHT)
    set(library jitney_runtime)
  endif()
  add_custom_command(
    OUTPUT ${arg_FOLDER}/contents.txt
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DFOLDER=${arg_FOLDER} "-DCARRY=${arg_CARRY}"
            -DPATCHELF=${PATCHELF_PROGRAM} -DSTRIP=${CMAKE_STRIP} -DLIGHT=${arg_LIGHT}
            -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${name}.relinked -P ${script}
    DEPENDS ${arg_TARGETS} ${library} ${script}
    COMMENT "Gathering the libraries of ${name}"
    VERBATIM)
  add_custom_target(${name} DEPENDS ${arg_FOLDER}/contents.txt)
endfunction()
