# A benchmark named papi_* links PAPI in place of tallyho, and is left out without it.
tallyho_find(papi papi.h papi)

add_compile_options(-O2)

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  if(NOT source MATCHES "/papi_[^/]*$")
    tallyho_add_program("${source}" tallyho::tallyho)
  elseif(TARGET tallyho::papi)
    tallyho_add_program("${source}" tallyho::papi)
  else()
    message(STATUS "${source} is not built: PAPI was not found")
  endif()
endforeach()
