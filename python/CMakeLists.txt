# The wheel: the extension, which holds the whole library, and the command.
find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
file(GLOB extension_sources CONFIGURE_DEPENDS ext/*.c)
python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI ${extension_sources})
target_link_libraries(_core PRIVATE tinplate_objects)
# Calls within the extension bind to its own copy of the library, whatever else the process has.
target_link_options(_core PRIVATE ${stay_loaded} $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic>)
install(TARGETS _core DESTINATION tinplate)
install(TARGETS tinplate_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
