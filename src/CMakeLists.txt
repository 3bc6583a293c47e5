file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)

# No public call reaches these, so they are in neither library.
file(GLOB profiler_sources CONFIGURE_DEPENDS command_sampling/*.c merge/*.c profile/*.c symbols/*.c)
list(REMOVE_ITEM sources ${profiler_sources})

set(version_script "${CMAKE_CURRENT_SOURCE_DIR}/tallyho.map")

add_library(tallyho_objects OBJECT ${sources})
set_target_properties(tallyho_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_compile_options(tallyho_objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition>
  "$<$<COMPILE_LANGUAGE:C>:-include${CMAKE_CURRENT_SOURCE_DIR}/base/watched_json.h>")
# An uncounted function that was inlined into the program would be counted.
target_compile_options(tallyho_objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-lto>)
target_include_directories(tallyho_objects PRIVATE . ../include ../translator)
target_include_directories(tallyho_objects SYSTEM PRIVATE "${TALLYHO_PFM_INCLUDE_DIR}"
  "${TALLYHO_HWLOC_INCLUDE_DIR}" "${TALLYHO_HWLOC_CONFIG_DIR}" "${TALLYHO_ZLIB_INCLUDE_DIR}")
target_link_libraries(tallyho_objects PRIVATE tallyho::jansson Threads::Threads)

# Binding a symbol late would page the loader in, and the launcher's size is the least max-rss.
set_source_files_properties(bench/launcher.c PROPERTIES COMPILE_OPTIONS -fno-plt)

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
  target_link_libraries(${library} PRIVATE
    tallyho::jansson ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS} m)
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

# The library with its private headers, for the command-line tool and the tests.
add_library(tallyho_internal INTERFACE)
target_include_directories(tallyho_internal INTERFACE . ../translator)
target_include_directories(tallyho_internal SYSTEM INTERFACE "${TALLYHO_PFM_INCLUDE_DIR}")
target_link_libraries(tallyho_internal INTERFACE tallyho_profiler tallyho::static tallyho::jansson)

# What `tallyho profile` adds. Its disassembler is optional, and is loaded by the name of its ABI.
add_library(tallyho_profiler STATIC ${profiler_sources})
target_include_directories(tallyho_profiler PRIVATE . ../translator)
target_include_directories(tallyho_profiler SYSTEM PRIVATE
  "${TALLYHO_DW_INCLUDE_DIR}" "${TALLYHO_IBERTY_INCLUDE_DIR}" "${TALLYHO_ZLIB_INCLUDE_DIR}")
target_link_libraries(tallyho_profiler PRIVATE tallyho::static tallyho::jansson tallyho::iberty)

if(TARGET tallyho_engine)
  set(disassembler ZYDIS)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  tallyho_find(capstone capstone/capstone.h capstone)
  if(TARGET tallyho::capstone)
    set(disassembler CAPSTONE)
  endif()
endif()
if(disassembler)
  tallyho_runtime_names(${disassembler} names)
  set_source_files_properties(symbols/assembly.c PROPERTIES COMPILE_DEFINITIONS "${names}")
  target_include_directories(tallyho_profiler SYSTEM PRIVATE
    "${TALLYHO_${disassembler}_INCLUDE_DIR}")
endif()
