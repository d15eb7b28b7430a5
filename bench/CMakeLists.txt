reprise_cuda_program(launches launches.cu)
reprise_cuda_program(steps steps.cu MPI NCCL)
reprise_cuda_program(waits waits.cu MPI NCCL)

add_executable(messages messages.cc)
target_link_libraries(messages PRIVATE mpi_headers MPI::MPI_C)
