include(CMakePackageConfigHelpers)

# The library's dependencies are all private, so its exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/jitney)
install(TARGETS jitney EXPORT jitney INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/jitney TYPE INCLUDE)
install(EXPORT jitney NAMESPACE jitney:: FILE jitneyConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(jitneyConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/jitneyConfigVersion.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
