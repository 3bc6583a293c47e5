# A user's project. It finds the installed package or, given TALLYHO_SOURCE, embeds the sources.
cmake_minimum_required(VERSION 3.16)
project(consumer C)

if(TALLYHO_SOURCE)
  add_subdirectory("${TALLYHO_SOURCE}" tallyho)
else()
  find_package(tallyho 0.1 REQUIRED)
endif()

add_executable(with_shared consumer.c)
target_link_libraries(with_shared PRIVATE tallyho::tallyho)

add_executable(with_static consumer.c)
target_link_libraries(with_static PRIVATE tallyho::static)
