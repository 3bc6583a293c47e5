file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)

set(version_script "${CMAKE_CURRENT_SOURCE_DIR}/tallyho.map")

add_library(tallyho_objects OBJECT ${sources})
set_target_properties(tallyho_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_compile_options(tallyho_objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition>)
# An uncounted function that was inlined into the program would be counted.
target_compile_options(tallyho_objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-lto>)
# Only the tool starts commands, so the shared library can drop most of this file.
set_source_files_properties(base/process.c PROPERTIES COMPILE_OPTIONS -ffunction-sections)
target_include_directories(tallyho_objects PRIVATE . ../include ../translator)
target_include_directories(tallyho_objects SYSTEM PRIVATE "${TALLYHO_PFM_INCLUDE_DIR}"
  "${TALLYHO_HWLOC_INCLUDE_DIR}" "${TALLYHO_HWLOC_CONFIG_DIR}" "${TALLYHO_ZLIB_INCLUDE_DIR}")
target_link_libraries(tallyho_objects PRIVATE Threads::Threads)

set(objects $<TARGET_OBJECTS:tallyho_objects> $<TARGET_OBJECTS:tallyho_translator>)
add_library(tallyho SHARED ${objects})
add_library(tallyho_static STATIC ${objects})
add_library(tallyho::tallyho ALIAS tallyho)
add_library(tallyho::static ALIAS tallyho_static)

foreach(library tallyho tallyho_static)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME tallyho
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  target_include_directories(${library} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_link_libraries(${library} PRIVATE ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS} m)
endforeach()

set_target_properties(tallyho_static PROPERTIES EXPORT_NAME static)
set_target_properties(tallyho PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS "${version_script}")
target_link_options(tallyho PRIVATE
  "LINKER:--version-script=${version_script}"
  LINKER:-z,nodelete # exit, thread and signal handlers outlive a dlclose()
  LINKER:-z,now      # no symbol is looked up in the middle of a measurement
  LINKER:-z,relro
  LINKER:--gc-sections # drops the files that only the command-line tool uses
  LINKER:-Bsymbolic-functions)
