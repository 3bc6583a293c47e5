# A user's project. It finds the installed package or, given TALLYHO_URL, fetches the sources.
cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_program(GFORTRAN gfortran)
option(WITH_FORTRAN "Build the Fortran programs too" ON)
if(WITH_FORTRAN AND GFORTRAN)
  enable_language(Fortran)
endif()

if(TALLYHO_URL)
  include(FetchContent)
  FetchContent_Declare(tallyho GIT_REPOSITORY "${TALLYHO_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(tallyho)
else()
  find_package(tallyho 0.1 REQUIRED)
  find_package(tallyho 0.1 REQUIRED) # as when a dependency wants it too
endif()

add_executable(with_shared consumer.c)
target_link_libraries(with_shared PRIVATE tallyho::tallyho)

add_executable(with_static consumer.c)
target_link_libraries(with_static PRIVATE tallyho::static)

# Two targets share the one compiled module.
if(CMAKE_Fortran_COMPILER_LOADED)
  foreach(program with_fortran with_fortran_too)
    add_executable(${program} consumer.f90)
    target_link_libraries(${program} PRIVATE tallyho::fortran)
  endforeach()
endif()
