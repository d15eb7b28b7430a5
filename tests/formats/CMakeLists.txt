reprise_cuda_program(sample sample.cu MPI FLAGS -isystem ${NVTX_INCLUDE_DIR} -ldl)

foreach(name IN ITEMS samples stable)
  add_test(NAME formats_${name}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(formats_${name} PROPERTIES
    ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR} TIMEOUT 900)
endforeach()
set_tests_properties(formats_stable PROPERTIES COST 40 RESOURCE_LOCK shared_memory)
