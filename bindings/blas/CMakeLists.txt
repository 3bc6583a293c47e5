# The two modules that `tallyho blas` puts into programs. hook/hook.c says how they get there.

add_library(tallyho_blas_table OBJECT routines.c)
file(GLOB sources CONFIGURE_DEPENDS hook/*.c hook/*.S)
add_library(tallyho_blas_hook MODULE ${sources})
file(GLOB sources CONFIGURE_DEPENDS recorder/*.c recorder/*.S)
add_library(tallyho_blas_recorder MODULE ${sources})

foreach(part table hook recorder)
  target_include_directories(tallyho_blas_${part} PRIVATE . ../../src ../../include ../../translator)
  set_target_properties(tallyho_blas_${part} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF
    PREFIX "" OUTPUT_NAME blas-${part} LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tallyho")
endforeach()

# Whatever CFLAGS say, these can call nothing outside themselves.
foreach(part table hook)
  target_compile_options(tallyho_blas_${part} PRIVATE
    "$<$<COMPILE_LANGUAGE:C>:-O2;-ffreestanding;-fno-sanitize=all;-fno-lto;-U_FORTIFY_SOURCE>"
    "$<$<COMPILE_LANGUAGE:C>:-fno-stack-protector;-fno-profile-arcs>")
endforeach()
target_link_libraries(tallyho_blas_hook PRIVATE tallyho_blas_table)
target_link_options(tallyho_blas_hook PRIVATE -nostdlib -fno-sanitize=all LINKER:--no-undefined)

# The shared library, so that a program's own regions and its routines nest in one table.
target_link_libraries(tallyho_blas_recorder PRIVATE
  tallyho_blas_table tallyho::tallyho Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(tallyho_blas_recorder PRIVATE LINKER:-z,now LINKER:-z,relro)
set_target_properties(tallyho_blas_recorder PROPERTIES INSTALL_RPATH "$ORIGIN/..")

install(TARGETS tallyho_blas_hook tallyho_blas_recorder
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/tallyho")

target_sources(tallyho_cli PRIVATE $<TARGET_OBJECTS:tallyho_blas_table>)
add_dependencies(tallyho_cli tallyho_blas_hook tallyho_blas_recorder)
