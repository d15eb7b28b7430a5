reprise_cuda_program(halo programs/halo.cu MPI)
target_sources(end_to_end_test PRIVATE mpi_test.cc)
add_dependencies(end_to_end_test halo_program)
