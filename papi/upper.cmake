# The regions, the rates and the Fortran bindings.
file(GLOB sources CONFIGURE_DEPENDS high/*.c fortran/*.c)
target_sources(tallyho_papi PRIVATE ${sources})
target_include_directories(tallyho_papi PRIVATE .)

# The shared library hides its helpers for text and files, so these are copies. Their error text is
# renamed, or it would hide the library's.
add_library(tallyho_papi_base OBJECT ../src/base/error.c ../src/base/output.c ../src/base/text.c)
set_target_properties(tallyho_papi_base PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tallyho_papi_base PRIVATE ../src ../include)
target_compile_definitions(tallyho_papi_base PRIVATE tallyho_error=th_papi_base_error)
target_sources(tallyho_papi PRIVATE $<TARGET_OBJECTS:tallyho_papi_base>)

set(folder "${PROJECT_BINARY_DIR}/include/tallyho/papi")
set(headers "${folder}/fpapi.h" "${folder}/f77papi.h" "${folder}/f90papi.h")
add_custom_command(OUTPUT ${headers}
  COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_C_COMPILER}" "-DFOLDER=${folder}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/fortran/headers.cmake"
  DEPENDS fortran/headers.cmake fortran/constants.txt include/papi.h include/papiStdEventDefs.h
  VERBATIM)
target_sources(tallyho_papi PRIVATE ${headers})
install(FILES ${headers} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tallyho/papi")
