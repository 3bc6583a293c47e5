# The libraries that tallyho itself needs. CMAKE_PREFIX_PATH adds places to look.

# Defines the target tallyho::NAME if both the header and the library are found.
function(tallyho_find name header library)
  string(TOUPPER TALLYHO_${name} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name})
  find_library(${prefix}_LIBRARY ${library})
  if(${prefix}_INCLUDE_DIR AND ${prefix}_LIBRARY)
    add_library(tallyho::${name} UNKNOWN IMPORTED)
    set_target_properties(tallyho::${name} PROPERTIES
      IMPORTED_LOCATION "${${prefix}_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
  endif()
endfunction()

# For a library that tallyho_find() found and that is loaded on first use: sets `definitions` to
# TALLYHO_NAME_FILE, its soname, and TALLYHO_NAME_PACKAGE, which Debian names after that.
function(tallyho_runtime_names name definitions)
  string(TOUPPER TALLYHO_${name} prefix)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${${prefix}_LIBRARY}" OUTPUT_VARIABLE headers)
  if(headers MATCHES "SONAME +([^\n]+)")
    set(file "${CMAKE_MATCH_1}")
    string(REPLACE .so. "" package "${file}")
    string(TOLOWER "${package}" package)
    set(${definitions} "${prefix}_FILE=\"${file}\"" "${prefix}_PACKAGE=\"${package}\"" PARENT_SCOPE)
  endif()
endfunction()

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# The tool reads results with YAJL, whose parser streams. The library only writes them.
tallyho_find(yajl yajl/yajl_parse.h yajl)
if(NOT TARGET tallyho::yajl)
  message(FATAL_ERROR "YAJL was not found. Install libyajl-dev or yajl-devel.")
endif()

# The library loads libpfm4 when it first needs it, so building takes only the headers.
tallyho_find(pfm perfmon/pfmlib.h pfm)
if(NOT TALLYHO_PFM_INCLUDE_DIR)
  message(FATAL_ERROR "libpfm4's headers were not found. Install libpfm4-dev or libpfm-devel.")
endif()

# elfutils is also loaded on first use.
tallyho_find(dw elfutils/libdwelf.h dw)
if(NOT TALLYHO_DW_INCLUDE_DIR)
  message(FATAL_ERROR "elfutils' headers were not found. Install libdw-dev or elfutils-devel.")
endif()

# The demanglers come only as a static library. The command-line tool links it, and libtallyho
# does not.
find_path(TALLYHO_IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty)
tallyho_find(iberty demangle.h iberty)
if(NOT TARGET tallyho::iberty)
  message(FATAL_ERROR "libiberty was not found. Install libiberty-dev or binutils-devel.")
endif()

# zlib, for pprof's format, is loaded on first use.
tallyho_find(zlib zlib.h z)
if(NOT TALLYHO_ZLIB_INCLUDE_DIR)
  message(FATAL_ERROR "zlib's headers were not found. Install zlib1g-dev or zlib-devel.")
endif()

# So is hwloc, for pinning. Debian keeps one of its headers in the architecture's own folder.
find_path(TALLYHO_HWLOC_INCLUDE_DIR hwloc.h)
find_library(TALLYHO_HWLOC_LIBRARY hwloc)
find_path(TALLYHO_HWLOC_CONFIG_DIR hwloc/autogen/config.h)
if(NOT TALLYHO_HWLOC_INCLUDE_DIR OR NOT TALLYHO_HWLOC_CONFIG_DIR)
  message(FATAL_ERROR "hwloc's headers were not found. Install libhwloc-dev or hwloc-devel.")
endif()
