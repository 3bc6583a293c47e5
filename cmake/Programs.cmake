# For the folders in which each source file is a program.

# Builds FOLDER/NAME.c as FOLDER/NAME in the build tree, or as the module FOLDER/NAME.so if NAME
# starts with "lib". Tests are built in tests/, whatever their folder, except for those in pmu/.
# Sets `target` to the new target's name, and `program` to FOLDER/NAME.
function(tallyho_add_program source)
  file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${source}")
  get_filename_component(folder ${path} DIRECTORY)
  get_filename_component(name ${path} NAME_WE)
  if(name MATCHES "^test_" AND NOT folder STREQUAL tests/pmu)
    set(folder tests)
  endif()
  string(REPLACE / _ target ${folder}_${name})

  if(name MATCHES "^lib")
    add_library(${target} MODULE "${source}")
  else()
    add_executable(${target} "${source}")
  endif()
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  target_compile_options(${target} PRIVATE -pthread)
  target_link_libraries(${target} PRIVATE ${ARGN} -pthread ${CMAKE_DL_LIBS} m)
  set(target ${target} PARENT_SCOPE)
  set(program ${folder}/${name} PARENT_SCOPE)
endfunction()
