include(CMakePackageConfigHelpers)

# The library's dependencies are all private, so its exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/jitney)
install(TARGETS jitney EXPORT jitney INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/jitney TYPE INCLUDE)
install(EXPORT jitney NAMESPACE jitney:: FILE jitneyConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(jitneyConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/jitneyConfigVersion.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

# Relative to the file itself, so that an installation can be moved.
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/jitney.pc.in jitney.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/jitney.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME jitney-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
