file(GLOB sources CONFIGURE_DEPENDS *.c)
if(NOT sources)
  return()
endif()

# The static library gives the tool the private functions, and one file fewer to load at start-up.
add_executable(tallyho_cli ${sources})
target_link_libraries(tallyho_cli PRIVATE tallyho_internal)
set_target_properties(tallyho_cli PROPERTIES
  OUTPUT_NAME tallyho RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
install(TARGETS tallyho_cli)
add_dependencies(tallyho_cli tallyho_papi) # for `tallyho papi`
