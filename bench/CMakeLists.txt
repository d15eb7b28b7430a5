reprise_cuda_program(launches launches.cu)
reprise_cuda_program(steps steps.cu MPI NCCL)
