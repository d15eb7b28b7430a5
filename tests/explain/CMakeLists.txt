reprise_ptx(explain_kernels kernels.cu FLAGS -arch=compute_75 -lineinfo)
reprise_ptx(explain_debug kernels.cu FLAGS -arch=compute_75 -G)
reprise_ptx(explain_bounds bounds.cu FLAGS -arch=compute_75)

# One small program in each form that nvcc can leave it in.
set(program ../binary/program.cu)
set(here ${CMAKE_CURRENT_BINARY_DIR})
reprise_nvcc(${here}/program.o ${program} FLAGS -c -arch=sm_75 -Xcompiler=-fPIC)
reprise_nvcc(${here}/program.cubin ${program} FLAGS -cubin -arch=sm_80)
reprise_nvcc(${here}/targets.fatbin targets.cu FLAGS -fatbin -compress-mode=speed
  -gencode arch=compute_75,code=compute_75 -gencode arch=compute_80,code=compute_80)
reprise_nvcc(${here}/machine.fatbin targets.cu FLAGS -fatbin
  -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80
  -gencode arch=compute_90,code=sm_90 -gencode arch=compute_90a,code=sm_90a
  -gencode arch=compute_100a,code=sm_100a)
reprise_nvcc(${here}/kernels.cubin kernels.cu FLAGS -cubin -arch=sm_90 -lineinfo)
add_custom_command(OUTPUT libprogram.a libprogram.so
  COMMAND ${CMAKE_AR} rcs libprogram.a program.o
  COMMAND ${CMAKE_CXX_COMPILER} -shared -o libprogram.so program.o
  DEPENDS ${here}/program.o VERBATIM)
add_custom_target(explain_files DEPENDS libprogram.a program.cubin targets.fatbin machine.fatbin
                                        kernels.cubin)
add_dependencies(explain_files explain_kernels_ptx explain_debug_ptx explain_bounds_ptx)

reprise_test(explain_test
  SOURCES condition_reader.cc explain_test.cc tally_test.cc
  USES analysis_explain
  NEEDS explain_files analysis_kernels_ptx)

add_test(NAME analyze_test COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/analyze_test.py)
set_tests_properties(analyze_test PROPERTIES ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
