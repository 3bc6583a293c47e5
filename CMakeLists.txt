cmake_minimum_required(VERSION 3.16)

file(STRINGS include/tallyho.h version REGEX "^#define TALLYHO_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)

project(tallyho VERSION ${version} LANGUAGES C ASM
        DESCRIPTION "Counts of what your code did: instructions, cycles, cache misses, flops, bytes")

include(cmake/Settings.cmake)

add_subdirectory(src)
