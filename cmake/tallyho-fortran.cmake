# In a project that has enabled Fortran, adds tallyho::fortran: the module at `source`, compiled
# once by that project's own compiler, for all the targets that link it.
function(tallyho_add_fortran source)
  if(NOT CMAKE_Fortran_COMPILER_LOADED OR TARGET tallyho::fortran)
    return()
  endif()
  set(modules "${CMAKE_CURRENT_BINARY_DIR}/tallyho_modules")
  add_library(tallyho_fortran STATIC EXCLUDE_FROM_ALL "${source}")
  add_library(tallyho::fortran ALIAS tallyho_fortran)
  set_target_properties(tallyho_fortran PROPERTIES
    Fortran_FORMAT FREE Fortran_MODULE_DIRECTORY "${modules}" POSITION_INDEPENDENT_CODE ON)
  target_include_directories(tallyho_fortran INTERFACE "$<BUILD_INTERFACE:${modules}>")
  target_link_libraries(tallyho_fortran PUBLIC tallyho::tallyho)
endfunction()
