# What `cmake --install` gives: headers, both libraries, the command, and files for finding them.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tinplate)
install(DIRECTORY include/tinplate TYPE INCLUDE)
install(TARGETS tinplate tinplate_static EXPORT tinplate)
install(TARGETS tinplate_cli)
install(EXPORT tinplate NAMESPACE tinplate:: FILE tinplate-config.cmake DESTINATION ${package_dir})

write_basic_package_version_file(tinplate-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tinplate-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH PREFIX_FROM_PKGCONFIG ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/tinplate.pc.in tinplate.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tinplate.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
