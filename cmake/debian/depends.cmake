# CPack runs this first. It adds to Depends what dpkg-shlibdeps cannot find.

if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "The Debian package needs CMake 3.19 or later.")
endif()

# Each library's own package, at the version whose headers were used or a later one.
foreach(library IN LISTS CPACK_TALLYHO_LOADED)
  # dpkg may know a file of /usr/lib by its name under /lib.
  get_filename_component(file "${library}" REALPATH)
  string(REGEX REPLACE "^/usr/" "*/" pattern "${file}")
  execute_process(COMMAND dpkg-query --search "${pattern}" OUTPUT_VARIABLE owner ERROR_QUIET)
  if(NOT owner MATCHES "^([^ ]+): ")
    message(FATAL_ERROR "${library} is from no Debian package, so ours cannot depend on it. "
                        "Configure a new build tree against the distribution's libraries.")
  endif()
  execute_process(COMMAND dpkg-query --show "--showformat=\${Package} (>= \${Version})"
                          "${CMAKE_MATCH_1}"
                  OUTPUT_VARIABLE dependency COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "-[^- ]*\\)$" ")" dependency "${dependency}") # Debian's revision
  list(APPEND depends "${dependency}")
endforeach()

list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
