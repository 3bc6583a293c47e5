# The package tallyho, in lib/tallyho/python.

if(TALLYHO_SANITIZE OR CMAKE_CROSSCOMPILING)
  message(STATUS "Python is not built: no interpreter here could load this build's library")
  return()
endif()

# The stable ABI is the same in the headers of any release from 3.10 on.
file(GLOB hints /usr/include/python3.[1-9][0-9] /usr/local/include/python3.[1-9][0-9])
find_path(TALLYHO_PYTHON_INCLUDE_DIR Python.h PATHS ${hints} NO_DEFAULT_PATH)
if(NOT TALLYHO_PYTHON_INCLUDE_DIR)
  message(STATUS "Python is not built: it needs Python.h, of version 3.10 or later, in /usr/include "
                 "or in TALLYHO_PYTHON_INCLUDE_DIR")
  return()
endif()

set(output "${PROJECT_BINARY_DIR}/lib/tallyho/python/tallyho")
set(destination "${CMAKE_INSTALL_LIBDIR}/tallyho/python/tallyho")

add_library(tallyho_python MODULE native.c)
target_include_directories(tallyho_python SYSTEM PRIVATE "${TALLYHO_PYTHON_INCLUDE_DIR}")
target_link_libraries(tallyho_python PRIVATE tallyho::tallyho m)
target_link_options(tallyho_python PRIVATE LINKER:-z,now LINKER:-z,relro)
set_target_properties(tallyho_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY "${output}"
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../../..")
install(TARGETS tallyho_python LIBRARY DESTINATION "${destination}")

foreach(file __init__.py _native.pyi py.typed)
  configure_file(tallyho/${file} "${output}/${file}" COPYONLY)
  install(FILES tallyho/${file} DESTINATION "${destination}")
endforeach()
