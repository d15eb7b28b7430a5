reprise_cuda_program(pauses programs/pauses.cu MPI)
add_library(nvml SHARED programs/nvml.cpp)
target_compile_options(nvml PRIVATE -O0)
set_target_properties(nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)
target_sources(end_to_end_test PRIVATE hangs_test.cc losses_test.cc)
add_dependencies(end_to_end_test nvml pauses_program)
end_to_end_suites(Hangs Losses)
