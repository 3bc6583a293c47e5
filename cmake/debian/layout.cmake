# CPack runs this on the installed files, before it packs them. It applies Debian's policy.

if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()

set(usr "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}")
set(doc "${usr}/share/doc/tallyho")

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# A page that only includes another becomes a link to it.
file(GLOB pages "${usr}/share/man/man*/*")
foreach(page IN LISTS pages)
  file(READ "${page}" start LIMIT 256)
  if(start MATCHES "^\\.so man./([^\n]+)")
    file(REMOVE "${page}")
    file(CREATE_LINK "${CMAKE_MATCH_1}.gz" "${page}.gz" SYMBOLIC)
  else()
    run(gzip -9n "${page}")
  endif()
endforeach()

# Debian's zsh keeps site-functions for /usr/local.
file(RENAME "${usr}/share/zsh/site-functions" "${usr}/share/zsh/vendor-completions")

file(GLOB_RECURSE archives "${usr}/*.a")
run("${CPACK_TALLYHO_STRIP}" --strip-debug --remove-section=.comment
    --enable-deterministic-archives ${archives})

# Where the system's Python looks.
file(GLOB package RELATIVE "${usr}/lib" "${usr}/lib/tallyho/python/*" "${usr}/lib/*/tallyho/python/*")
if(package)
  file(MAKE_DIRECTORY "${usr}/lib/python3/dist-packages")
  file(CREATE_LINK "../../${package}" "${usr}/lib/python3/dist-packages/tallyho" SYMBOLIC)
endif()

file(READ "${doc}/LICENSE" licence)
file(REMOVE "${doc}/LICENSE")
configure_file("${CMAKE_CURRENT_LIST_DIR}/copyright.in" "${doc}/copyright" @ONLY)

# The date follows SOURCE_DATE_EPOCH.
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${doc}/changelog" "tallyho (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
     "  * Version ${CPACK_PACKAGE_VERSION}.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")
run(gzip -9n "${doc}/changelog")

configure_file("${CMAKE_CURRENT_LIST_DIR}/lintian-overrides"
               "${usr}/share/lintian/overrides/tallyho" COPYONLY)

# Whatever the builder's umask.
run(chmod -R u+w,go=rX "${usr}")
