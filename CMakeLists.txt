cmake_minimum_required(VERSION 3.16)

file(STRINGS include/tallyho.h version REGEX "^#define TALLYHO_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)

project(tallyho VERSION ${version} LANGUAGES C ASM
        DESCRIPTION "Counts of what your code did: instructions, cycles, cache misses, flops, bytes")

include(GNUInstallDirs)
include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Programs.cmake)

# CMake's own files go under objects/, so that the other folders hold only what runs.
add_subdirectory(translator objects/translator)
add_subdirectory(src objects/src)
add_subdirectory(bindings/papi objects/papi)
add_subdirectory(bindings/java objects/java)
add_subdirectory(bindings/python objects/python)
add_subdirectory(tool objects/tool)
add_subdirectory(bindings/blas objects/blas)

if(TALLYHO_EXAMPLES)
  add_subdirectory(examples objects/examples)
endif()
if(TALLYHO_BENCHMARKS)
  add_subdirectory(benchmarks objects/benchmarks)
endif()
if(TALLYHO_TESTS)
  enable_testing()
  add_subdirectory(tests objects/tests)
endif()

include(cmake/tallyho-fortran.cmake)
tallyho_add_fortran("${PROJECT_SOURCE_DIR}/bindings/fortran/tallyho.f90")

include(cmake/Install.cmake)
# CPack's settings are for a whole build, so those of a project that embeds us stay its own.
if(top_level)
  include(cmake/Package.cmake)
endif()
