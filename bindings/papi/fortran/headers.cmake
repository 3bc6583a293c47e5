# Writes fpapi.h, f77papi.h and f90papi.h into FOLDER, from the names in constants.txt. COMPILER
# works their values out from papi.h, as assembly text, so that a cross build runs nothing.
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/constants.txt" lines REGEX "^PAPI")
string(REGEX MATCHALL "[A-Z0-9_]+" names "${lines}")

set(source "#include <papi.h>\nvoid constants(void) {\n")
foreach(name IN LISTS names)
  string(APPEND source "__asm__ volatile(\".set is_${name}, %c0\" : : \"i\"((int)(${name})));\n")
endforeach()
file(WRITE constants.c "${source}}\n")
execute_process(COMMAND ${COMPILER} -S -o - "-I${CMAKE_CURRENT_LIST_DIR}/../include" constants.c
                OUTPUT_VARIABLE assembly RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "cannot work out the constants for Fortran")
endif()

set(f77papi "! The constants of papi.h, for Fortran.\n")
set(fpapi "${f77papi}")
foreach(name IN LISTS names)
  string(REGEX MATCH "is_${name}(, *| = )(-?[0-9]+)" found "${assembly}")
  set(value "${CMAKE_MATCH_2}")
  if(value STREQUAL -2147483648) # no Fortran literal is that large
    set(value "(-2147483647 - 1)")
  endif()
  string(APPEND fpapi "#define ${name} ${value}\n")
  string(APPEND f77papi "      INTEGER ${name}\n      PARAMETER (${name}=${value})\n")
endforeach()

# Those lines suit both source forms. "INTEGER, PARAMETER ::" would pass column 72 and be cut.
set(f90papi "${f77papi}")

foreach(header fpapi f77papi f90papi)
  file(WRITE "${FOLDER}/${header}.h" "${${header}}")
endforeach()
