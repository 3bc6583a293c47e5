# find_package(tallyho) gives the targets tallyho::tallyho (shared) and tallyho::static, and
# in a project that has enabled Fortran, tallyho::fortran.

# Only the static library needs Jansson at link time, so its absence is left to the linker to report.
if(NOT TARGET tallyho::jansson)
  find_library(TALLYHO_JANSSON_LIBRARY jansson)
  add_library(tallyho::jansson INTERFACE IMPORTED)
  set_target_properties(tallyho::jansson PROPERTIES INTERFACE_LINK_LIBRARIES
    "$<IF:$<BOOL:${TALLYHO_JANSSON_LIBRARY}>,${TALLYHO_JANSSON_LIBRARY},jansson>")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/tallyho-targets.cmake")

include("${CMAKE_CURRENT_LIST_DIR}/tallyho-fortran.cmake")
get_target_property(tallyho_INCLUDE_DIR tallyho::tallyho INTERFACE_INCLUDE_DIRECTORIES)
tallyho_add_fortran("${tallyho_INCLUDE_DIR}/tallyho.f90")
