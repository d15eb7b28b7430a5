reprise_cuda_program(managed programs/managed.cu MPI NCCL)
reprise_cuda_program(nccl_calls programs/nccl_calls.cu MPI NCCL)

# Unoptimised, so that its calls to itself go through the loader.
set(programs ${CMAKE_CURRENT_SOURCE_DIR}/programs)
add_custom_command(OUTPUT inner_nccl/libnccl.so.2 inner_nccl_user
  COMMAND ${CMAKE_COMMAND} -E make_directory inner_nccl
  COMMAND ${CMAKE_CXX_COMPILER} -shared -fPIC -pthread -Wl,-soname,libnccl.so.2
          -o inner_nccl/libnccl.so.2 ${programs}/inner_nccl.cpp
  COMMAND ${CMAKE_CXX_COMPILER} -o inner_nccl_user ${programs}/inner_nccl_user.cpp -ldl
  DEPENDS programs/inner_nccl.cpp programs/inner_nccl_user.cpp VERBATIM)
add_custom_target(inner_nccl_program ALL DEPENDS inner_nccl_user)

target_sources(end_to_end_test PRIVATE nccl_test.cc)
add_dependencies(end_to_end_test inner_nccl_program managed_program nccl_calls_program)
