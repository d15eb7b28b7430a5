reprise_cuda_program(nccl_split programs/nccl_split.cu MPI NCCL)
reprise_cuda_program(devices programs/devices.cu NCCL)
reprise_cuda_program(pools programs/pools.cu)
reprise_cuda_program(graphs programs/graphs.cu NCCL)
reprise_cuda_program(graph_nodes programs/graph_nodes.cu)
reprise_cuda_program(graph_scratch programs/graph_scratch.cu)
reprise_cuda_program(vmm programs/vmm.cu FLAGS ${driver})
add_dependencies(vmm_program cpu_device)

target_sources(end_to_end_test PRIVATE cuda_test.cc)
add_dependencies(end_to_end_test
  devices_program graph_nodes_program graph_scratch_program
  graphs_program nccl_split_program pools_program vmm_program)
