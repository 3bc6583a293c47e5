# PAPI's interface, over the shared library, so that a program that uses both has one translator.
# It lies in folders of its own, in the build tree as in an install, and so shadows nothing.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
set(version_script "${CMAKE_CURRENT_SOURCE_DIR}/papi.map")

add_library(tallyho_papi SHARED ${sources})
set_target_properties(tallyho_papi PROPERTIES
  OUTPUT_NAME papi SOVERSION 7.0 C_VISIBILITY_PRESET hidden LINK_DEPENDS "${version_script}"
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tallyho/papi"
  INSTALL_RPATH "$ORIGIN/../..")
target_include_directories(tallyho_papi PUBLIC include PRIVATE . ../../src ../../translator)
target_compile_options(tallyho_papi PRIVATE -fno-semantic-interposition -fno-plt)
target_link_libraries(tallyho_papi PRIVATE tallyho::tallyho Threads::Threads m)
target_link_options(tallyho_papi PRIVATE "LINKER:--version-script=${version_script}"
  LINKER:-z,nodelete LINKER:-z,now LINKER:-z,relro LINKER:-Bsymbolic-functions)

install(TARGETS tallyho_papi LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/tallyho/papi")
foreach(later 7.1 7.2) # most programs that were linked with these are safe with ours
  set(link "${PROJECT_BINARY_DIR}/lib/tallyho/papi/libpapi.so.${later}")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tallyho/papi")
  file(CREATE_LINK libpapi.so.7.0 "${link}" SYMBOLIC)
  install(FILES "${link}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/tallyho/papi")
endforeach()
install(DIRECTORY include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tallyho/papi")

# Fortran's headers are made from C's.
set(folder "${PROJECT_BINARY_DIR}/include/tallyho/papi")
set(headers "${folder}/fpapi.h" "${folder}/f77papi.h" "${folder}/f90papi.h")
add_custom_command(OUTPUT ${headers}
  COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_C_COMPILER}" "-DFOLDER=${folder}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/fortran/headers.cmake"
  DEPENDS fortran/headers.cmake fortran/constants.txt include/papi.h include/papiStdEventDefs.h
  VERBATIM)
target_sources(tallyho_papi PRIVATE ${headers})
install(FILES ${headers} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tallyho/papi")
