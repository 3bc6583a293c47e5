# The Debian package. `cpack` makes one from any build tree, and `./dev package` from one with
# Debian's own layout. The scripts in debian/ run only then, so other builds need no dpkg.

set(debian "${PROJECT_SOURCE_DIR}/cmake/debian")

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PROJECT_CONFIG_FILE "${debian}/depends.cmake")
set(CPACK_PRE_BUILD_SCRIPTS "${debian}/layout.cmake")

set(CPACK_PACKAGE_CONTACT "The tallyho authors <tallyho@example.invalid>"
    CACHE STRING "The package's maintainer, as NAME <ADDRESS>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "counts of instructions, cycles, cache misses and flops")
set(CPACK_PACKAGE_DESCRIPTION "\
tallyho tells you what your code did, for a command, a region, a function or
an address. It reads the performance-monitoring unit. On x86-64 without one,
it counts exactly by translating the program, and models caches and branches.

This package has the command, the C library with its header, the Fortran
module's source, a Python module, and a library for programs that use PAPI.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, default-jre-headless, gfortran, pkgconf, python3")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# CPack's own list of shared libraries would have the private ones too, such as our libpapi.
file(WRITE "${generated}/shlibs"
     "libtallyho ${PROJECT_VERSION_MAJOR} tallyho (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${generated}/shlibs" "${debian}/triggers"
    "${debian}/prerm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# dpkg-shlibdeps cannot see the libraries that are loaded on first use.
set(CPACK_TALLYHO_LOADED "${TALLYHO_PFM_LIBRARY}" "${TALLYHO_DW_LIBRARY}"
    "${TALLYHO_ZLIB_LIBRARY}" "${TALLYHO_HWLOC_LIBRARY}")
if(TARGET tallyho_engine)
  list(APPEND CPACK_TALLYHO_LOADED "${TALLYHO_ZYDIS_LIBRARY}")
elseif(TALLYHO_CAPSTONE_LIBRARY)
  list(APPEND CPACK_TALLYHO_LOADED "${TALLYHO_CAPSTONE_LIBRARY}")
endif()
set(CPACK_TALLYHO_STRIP "${CMAKE_STRIP}")

include(CPack)
