file(GLOB sources CONFIGURE_DEPENDS *.c page/*.c)

# The static library gives the tool the private functions, and one file fewer to load at start-up.
add_executable(tallyho_cli ${sources})
target_link_libraries(tallyho_cli PRIVATE tallyho_internal)
set_target_properties(tallyho_cli PROPERTIES
  OUTPUT_NAME tallyho RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
install(TARGETS tallyho_cli)
add_dependencies(tallyho_cli tallyho_papi) # for `tallyho papi`

if(TALLYHO_SANITIZE)
  set_source_files_properties(allocator.c PROPERTIES COMPILE_DEFINITIONS TALLYHO_SANITIZED=1)
endif()

# The tool finds the modules from where it lies, so that the prefix can be moved.
file(RELATIVE_PATH folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/tallyho")
target_compile_definitions(tallyho_cli PRIVATE "TALLYHO_MODULE_FOLDER=\"${folder}\"")

# The HTML page's assets become one file, whose bytes the tool carries.
file(GLOB assets CONFIGURE_DEPENDS page/assets/*.html page/assets/*.css page/assets/*.js)
set(template "${CMAKE_CURRENT_BINARY_DIR}/page.html")
set(bundle "${CMAKE_CURRENT_SOURCE_DIR}/page/bundle.cmake")
add_custom_command(OUTPUT "${template}" DEPENDS "${bundle}" ${assets} VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${template}" -P "${bundle}")
target_sources(tallyho_cli PRIVATE "${template}")
set_source_files_properties(page/page.c PROPERTIES OBJECT_DEPENDS "${template}"
  COMPILE_OPTIONS -fno-lto COMPILE_DEFINITIONS "PAGE_TEMPLATE_FILE=\"${template}\"")
