reprise_cuda_program(runtime_calls runtime_calls.cu)
reprise_cuda_program(runtime_calls_per_thread runtime_calls.cu FLAGS --default-stream per-thread)
reprise_cuda_program(narrow_types narrow_types.cu FLAGS -gencode arch=compute_90,code=compute_90)

add_subdirectory(framework)

reprise_test(cpu_device_test
  SOURCES fixture.cc driver_test.cc memory_test.cc nccl_test.cc programs_test.cc
  USES base cuda_headers cpu_cuda cpu_nccl
  NEEDS cpu_device interpreter narrow_types_program
        train_program runtime_calls_program runtime_calls_per_thread_program)
target_compile_definitions(cpu_device_test PRIVATE
  CPU_DEVICE_DIR="${REPRISE_CPU_DEVICE_DIR}" MPIRUN="${MPIEXEC_EXECUTABLE}")
set_tests_properties(cpu_device_test PROPERTIES RESOURCE_LOCK mpirun_sessions)
