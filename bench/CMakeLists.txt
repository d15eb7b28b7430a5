reprise_cuda_program(launches launches.cu)
reprise_cuda_program(steps steps.cu MPI NCCL)
reprise_cuda_program(shapes shapes.cu MPI NCCL)
reprise_cuda_program(waits waits.cu MPI NCCL)

add_executable(messages messages.cc)
target_link_libraries(messages PRIVATE mpi_headers MPI::MPI_C)

add_executable(opens opens.cc)

# The twins are to be scalar, and otherwise as fast as they can be.
reprise_cuda_program(kernels kernels.cu MPI NCCL
  FLAGS -Xcompiler=-fno-tree-vectorize,-fno-math-errno,-ffinite-math-only,-fno-signed-zeros)

reprise_library(recorded_launches SOURCES recorded_launches.cc USES base)
reprise_library(compiled_ptx
  SOURCES compiled_ptx.cc recorded_sass.cc USES analysis_summary PkgConfig::xxhash)
target_compile_definitions(compiled_ptx PRIVATE
  REPRISE_PTXAS="${nvcc_dir}/ptxas" REPRISE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

reprise_library(bench_tool SOURCES tool.cc USES base)

add_executable(latency latency.cc latency_mix.cc latency_recording.cc)
target_link_libraries(latency PRIVATE analysis_summary bench_tool compiled_ptx recorded_launches)
target_compile_definitions(latency PRIVATE REPRISE_BUILD_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(latency analysis_kernels_ptx train_program)

add_library(copy_buffers MODULE copy_buffers.cc)
target_link_libraries(copy_buffers PRIVATE base cuda_headers)

add_executable(repeat_trace repeat_trace.cc)
target_link_libraries(repeat_trace PRIVATE bench_tool checkpoint_profile)

add_executable(policies policies.cc held_out.cc)
target_link_libraries(policies PRIVATE analysis_failures bench_tool policy_simulation)

add_executable(scale scale.cc)
target_link_libraries(scale PRIVATE bench_tool coordinator_supervisor)
target_compile_definitions(scale PRIVATE REPRISE_BUILD_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(scale reprise_coordinator)
