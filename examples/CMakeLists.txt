file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  tallyho_add_program("${source}" tallyho::tallyho)
endforeach()
