# Build options, and the compiler settings that every target shares.

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)

option(TALLYHO_TESTS "Build the tests, if cmocka and a C++ compiler are there" ${top_level})
option(TALLYHO_EXAMPLES "Build the examples" ${top_level})
option(TALLYHO_BENCHMARKS "Build the benchmarks" ${top_level})
option(TALLYHO_STRICT "Turn on many more warnings, and make them errors" OFF)
set(TALLYHO_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

# A project that embeds us may have no build type, and probes that are not optimised would add to
# all that it measures. Nor may its settings rename the files that are loaded by name, or join ours.
if(NOT top_level)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
    string(APPEND CMAKE_C_FLAGS " -O2 -DNDEBUG")
  endif()
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
  set(CMAKE_${build_type}_POSTFIX "")
  set(CMAKE_UNITY_BUILD OFF)
endif()

# The library is C. Only tests and benchmarks have any use for C++.
if(TALLYHO_TESTS OR TALLYHO_BENCHMARKS)
  if(NOT CMAKE_CXX_COMPILER)
    unset(CMAKE_CXX_COMPILER CACHE) # one may have been installed since the last look
  endif()
  include(CheckLanguage)
  check_language(CXX)
  if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
  endif()
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_CXX_STANDARD 17)

# Tests find the library and each other relative to themselves, so a build tree can be copied.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

function(tallyho_compile_options languages)
  add_compile_options("$<$<COMPILE_LANGUAGE:${languages}>:${ARGN}>")
endfunction()

add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
add_link_options(LINKER:--as-needed LINKER:-z,noexecstack)
tallyho_compile_options(ASM -Wa,--noexecstack)
tallyho_compile_options(C,CXX -Wall -Wextra)

set(strict_warnings "")
if(TALLYHO_STRICT)
  set(c_warnings -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    list(APPEND c_warnings -Wduplicated-cond -Wlogical-op)
  endif()
  set(warnings -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wconversion -Wno-sign-conversion
    -Wimplicit-fallthrough -Wmissing-declarations -Wmissing-format-attribute -Wredundant-decls)
  list(TRANSFORM c_warnings REPLACE .+ "$<$<COMPILE_LANGUAGE:C>:\\0>")
  list(TRANSFORM warnings REPLACE .+ "$<$<COMPILE_LANGUAGE:C,CXX>:\\0>")
  set(strict_warnings ${warnings} ${c_warnings})
  tallyho_compile_options(C,CXX -Werror)
  add_compile_options(${strict_warnings})
endif()

if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  # Messages are cut to fit their buffers on purpose.
  tallyho_compile_options(C -Wno-format-truncation)
endif()

if(TALLYHO_SANITIZE)
  tallyho_compile_options(C,CXX
    -fsanitize=${TALLYHO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TALLYHO_SANITIZE})
endif()
