include(CMakePackageConfigHelpers)

# A plug-in needs the headers alone.
add_library(jitney_plugin INTERFACE)
add_library(jitney::plugin ALIAS jitney_plugin)
set_target_properties(jitney_plugin PROPERTIES EXPORT_NAME plugin)
target_compile_features(jitney_plugin INTERFACE cxx_std_20)
target_include_directories(jitney_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# The libraries' dependencies are all private, so their exported targets are the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/jitney)
install(TARGETS jitney jitney_runtime jitney_plugin EXPORT jitney INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/jitney TYPE INCLUDE)
install(EXPORT jitney NAMESPACE jitney:: FILE jitneyConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(jitneyConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/jitneyConfigVersion.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

# Relative to the file itself, so that an installation can be moved.
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(jitney_pkg_config package library description)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/jitney.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
jitney_pkg_config(jitney jitney "A JIT runtime for tensor graphs")
jitney_pkg_config(jitney-runtime jitney_runtime "Runs Jitney's bundles, without its compiler")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME jitney-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
