# A real MPI program, for test_mpi. The suffix is Debian's, where MPICH may be installed as well.
if(TALLYHO_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_program(MPI_C_COMPILER mpicc.openmpi)
if(MPI_C_COMPILER)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(MPI_C_FOUND)
  add_executable(mpi_uneven uneven.c)
  set_target_properties(mpi_uneven PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/programs")
  target_link_libraries(mpi_uneven PRIVATE MPI::MPI_C toy_plain tallyho::tallyho)
endif()
