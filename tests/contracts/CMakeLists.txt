reprise_ptx(reference_kernels reference/kernels.cu FLAGS -arch=compute_80)

# None of this is worth optimising.
function(contract_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC cuda_headers)
  target_compile_options(${name} PRIVATE -O0)
endfunction()
contract_objects(reference_blas reference/cublas.cc)
contract_objects(reference_lt reference/cublas_lt.cc)
contract_objects(reference_dnn reference/cudnn_backend.cc reference/cudnn_legacy.cc)
contract_objects(reference_driver reference/driver_device.cc)
contract_objects(contract_scenarios blas_scenarios.cc dnn_scenarios.cc graph.cc graph_scenarios.cc)
contract_objects(contract_rig direct_rig.cc)
target_link_libraries(contract_rig PUBLIC interceptor_contracts soundness_checker)

reprise_test(contract_test SOURCES contract_test.cc
  USES contract_rig contract_scenarios reference_blas reference_dnn reference_lt
  NEEDS reference_kernels_ptx)
set_target_properties(contract_test PROPERTIES ENABLE_EXPORTS ON)

# The same, with the names, symbol versions and binding of NVIDIA's libraries.
set(driver -L${REPRISE_CPU_DEVICE_DIR} -l:libcuda.so.1) # Only to link against.
function(reference_library name version objects)
  add_library(reference_${name} SHARED)
  target_link_libraries(reference_${name} PRIVATE ${objects} reference_driver ${ARGN} ${driver})
  target_link_options(reference_${name} PRIVATE -Wl,-Bsymbolic -Wl,--default-symver)
  set_target_properties(reference_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  add_dependencies(reference_${name} cpu_device reference_kernels_ptx)
endfunction()
reference_library(cublasLt 13 reference_lt)
reference_library(cublas 13 reference_blas reference_cublasLt)
reference_library(cudnn 9 reference_dnn)

add_library(contract_module MODULE module.cc)
target_compile_options(contract_module PRIVATE -O0)
target_link_libraries(contract_module PRIVATE
  contract_scenarios -Wl,--no-as-needed reference_cublas reference_cudnn ${driver})
set_target_properties(contract_module PROPERTIES OUTPUT_NAME module)
# The toolkit's folder is often on LD_LIBRARY_PATH, which an RPATH comes before.
target_link_options(contract_module PRIVATE -Wl,--disable-new-dtags)
target_link_options(reference_cublas PRIVATE -Wl,--disable-new-dtags)
add_executable(libraries libraries.cc)
add_dependencies(libraries contract_module)

# For vendor_check.py, which needs NVIDIA's libraries.
add_executable(vendor_descriptors vendor_descriptors.cc)
target_compile_options(vendor_descriptors PRIVATE -O0)
target_link_libraries(vendor_descriptors PRIVATE contract_rig contract_scenarios)
add_dependencies(vendor_descriptors reference_cublasLt reference_cudnn)
