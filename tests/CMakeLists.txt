# Tests read saved results with Jansson, which shares nothing with our writer or reader.
tallyho_find(jansson jansson.h jansson)
tallyho_find(cmocka cmocka.h cmocka)
if(NOT TARGET tallyho::cmocka OR NOT TARGET tallyho::jansson OR NOT TARGET tallyho::pfm
   OR NOT CMAKE_CXX_COMPILER)
  message(STATUS "Tests are not built: they need cmocka, Jansson, libpfm4 and a C++ compiler")
  return()
endif()

# GCC's strict warnings are for the product. The tests keep Clang's, which clang-tidy reports.
if(TALLYHO_STRICT AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  get_directory_property(options COMPILE_OPTIONS)
  list(REMOVE_ITEM options ${strict_warnings})
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
endif()

if(TALLYHO_SANITIZE)
  add_compile_definitions(TALLYHO_SANITIZED=1)
endif()

# Programs for the tests to run. Like a user's, they see only the public header.
file(GLOB sources CONFIGURE_DEPENDS programs/*.c programs/*.cpp)
foreach(source IN LISTS sources)
  if(source MATCHES "_static\\.c(pp)?$")
    tallyho_add_program("${source}" tallyho::static)
  elseif(source MATCHES "/papi_[^/]*$")
    tallyho_add_program("${source}" tallyho_papi tallyho::tallyho)
  else()
    tallyho_add_program("${source}" tallyho::tallyho)
  endif()
endforeach()

# One of them is also linked in the other ways that this toolchain allows.
include(CheckCSourceCompiles)
foreach(flag -no-pie -static)
  set(CMAKE_REQUIRED_LINK_OPTIONS ${flag})
  string(MAKE_C_IDENTIFIER "TALLYHO_LINKS${flag}" links)
  check_c_source_compiles("int main(void) { return 0; }" ${links})
  unset(CMAKE_REQUIRED_LINK_OPTIONS)
  if(${links} AND NOT TALLYHO_SANITIZE)
    add_executable(own_code${flag} programs/own_code.c)
    set_target_properties(own_code${flag} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/programs")
    target_include_directories(own_code${flag} PRIVATE ../include)
    target_link_libraries(own_code${flag} PRIVATE ${flag} $<TARGET_FILE:tallyho_static>)
    add_dependencies(own_code${flag} tallyho_static)
  endif()
endforeach()

add_subdirectory(blas)
add_subdirectory(mpi)

include_directories(.)
link_libraries(tallyho_internal tallyho::cmocka tallyho::jansson)

file(GLOB sources CONFIGURE_DEPENDS support/*.c)
if(sources)
  add_library(tallyho_test_support STATIC ${sources})
  link_libraries(tallyho_test_support)
endif()

file(GLOB tests CONFIGURE_DEPENDS */test_*.c */test_*.cpp)

# ThreadSanitizer can find something only where the library or the tool runs on several threads.
if(TALLYHO_SANITIZE STREQUAL thread)
  set(threaded bench_command bench_functions blas clock conditions_.* counters fake_.* heap_library
      java_threads model_library papi_high papi_information peak_cache regions.* sampling.* series
      stat stat_repeat timeline uncounted why_command)
  list(JOIN threaded | threaded)
  list(FILTER tests INCLUDE REGEX "/test_(${threaded})\\.c$")
endif()

# The fake kernel takes the place of the functions in wrapped.txt, and emulates x86's rdpmc.
file(GLOB sources CONFIGURE_DEPENDS fake/*.c)
file(GLOB wrapped_list CONFIGURE_DEPENDS fake/wrapped.txt)
if(sources AND wrapped_list AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${wrapped_list}")
  file(STRINGS "${wrapped_list}" wrapped REGEX "^[A-Za-z_]")
  list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
  add_library(tallyho_test_fake OBJECT ${sources})
  target_link_options(tallyho_test_fake INTERFACE ${wrapped})
else()
  list(FILTER tests EXCLUDE REGEX "/test_fake_[^/]*$")
endif()

set(paths "")
foreach(source IN LISTS tests)
  tallyho_add_program("${source}")
  if(target MATCHES "^tests_test_fake_")
    target_link_libraries(${target} PRIVATE tallyho_test_fake)
  elseif(target MATCHES "^tests_test_translated_(instructions|forms)$" AND TARGET tallyho_engine)
    if(NOT TARGET tallyho::zydis)
      tallyho_find(zydis Zydis/Zydis.h Zydis)
    endif()
    # The second includes the decoder's source, and has the linker drop what it does not call.
    target_compile_definitions(${target} PRIVATE HAS_ZYDIS)
    target_compile_options(${target} PRIVATE -ffunction-sections)
    target_link_libraries(${target} PRIVATE tallyho::zydis -Wl,--gc-sections)
  elseif(target STREQUAL tests_test_cores)
    target_link_libraries(${target} PRIVATE tallyho::pfm)
  elseif(target MATCHES "^tests_(pmu_)?test_papi")
    target_link_libraries(${target} PRIVATE tallyho_papi)
  endif()

  # For another architecture, most are only built. Small ones also boot the VM sooner.
  if(CMAKE_CROSSCOMPILING AND NOT target MATCHES "^tests_(pmu_|test_fake_)")
    target_compile_options(${target} PRIVATE -O0 -g0)
    target_link_options(${target} PRIVATE LINKER:--strip-debug)
  endif()

  string(REGEX REPLACE "^tests/" "" name ${program})
  add_test(NAME ${name} COMMAND ${target})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
  string(APPEND paths "${program}\n")
endforeach()

# For scripts/run-tests, which works where ctest cannot: in a copy of the tree, and in the VM.
file(WRITE "${PROJECT_BINARY_DIR}/tests/list" "${paths}")

# test_papi_fortran compiles this, where there is a Fortran compiler.
configure_file(programs/papi_fortran.F "${PROJECT_BINARY_DIR}/tests/programs/papi_fortran.F"
               COPYONLY)

# Programs in other languages, and C that test_translated_runtimes links in several ways.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" runtimes/*)
foreach(source IN LISTS sources)
  configure_file(${source} "${PROJECT_BINARY_DIR}/tests/${source}" COPYONLY)
endforeach()

# test_python runs these.
configure_file(python/cases.py "${PROJECT_BINARY_DIR}/tests/python/cases.py" COPYONLY)
