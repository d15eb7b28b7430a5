reprise_cuda_program(train train.cu MPI NCCL)
