# Small BLAS libraries of our own, in each way that real ones are built, and programs that call them.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/programs")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/programs")
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

# Makes libtoy_NAME.so, and a module libclient_NAME.so that is linked with it.
function(add_toy name)
  add_library(toy_${name} SHARED toy.c)
  target_compile_definitions(toy_${name} PUBLIC "TOY_NAME=\"${name}\"" ${ARGN})
  target_compile_options(toy_${name} PRIVATE -fexceptions)
  add_library(client_${name} MODULE client.c)
  target_link_libraries(client_${name} PRIVATE toy_${name})
endfunction()

add_toy(plain)
add_toy(wide TOY_WIDE)
add_toy(suffixed TOY_WIDE TOY_SUFFIXED)
add_toy(prefixed TOY_PREFIXED)
add_toy(wheel TOY_WIDE TOY_SUFFIXED TOY_PREFIXED)
add_toy(f2c TOY_RESULT_ARGUMENT)
target_link_options(toy_f2c PRIVATE LINKER:--hash-style=sysv)
target_link_options(client_wide PRIVATE LINKER:-z,now)
target_compile_options(client_prefixed PRIVATE -fno-plt)

add_executable(blas_scenes scenes.cpp)
target_link_libraries(blas_scenes PRIVATE toy_plain tallyho::tallyho)
add_executable(blas_scenes_static scenes.cpp)
target_link_libraries(blas_scenes_static PRIVATE toy_plain tallyho::static)

add_executable(blas_loader loader.c)
add_executable(blas_built_in client.c toy.c)
target_compile_definitions(blas_built_in PRIVATE "TOY_NAME=\"built in\"" CLIENT_IS_PROGRAM)

add_executable(blas_every every.c)
target_include_directories(blas_every PRIVATE ../../bindings/blas ../../src)
target_link_libraries(blas_every PRIVATE tallyho_blas_table)
