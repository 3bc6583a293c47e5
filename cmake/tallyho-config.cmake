# find_package(tallyho) gives the targets tallyho::tallyho (shared) and tallyho::static, and
# in a project that has enabled Fortran, tallyho::fortran.

include("${CMAKE_CURRENT_LIST_DIR}/tallyho-targets.cmake")

include("${CMAKE_CURRENT_LIST_DIR}/tallyho-fortran.cmake")
get_target_property(tallyho_INCLUDE_DIR tallyho::tallyho INTERFACE_INCLUDE_DIRECTORIES)
tallyho_add_fortran("${tallyho_INCLUDE_DIR}/tallyho.f90")
