reprise_test(summary_cache_test SOURCES summary_cache_test.cc USES agent_summaries)

set(images "")
function(targets_image name)
  reprise_nvcc(${CMAKE_CURRENT_BINARY_DIR}/${name} targets.cu FLAGS ${ARGN})
  set(images ${images} ${CMAKE_CURRENT_BINARY_DIR}/${name} PARENT_SCOPE)
endfunction()
targets_image(library.fatbin -fatbin -Xfatbin=-compress-all -gencode=arch=compute_80,code=sm_80
  -gencode=arch=compute_86,code=sm_86 -gencode=arch=compute_90a,code=sm_90a
  -gencode=arch=compute_100f,code=sm_100f)
targets_image(with_ptx.fatbin -fatbin -arch=sm_80)
targets_image(twins.fatbin -fatbin
  -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90a,code=sm_90a)
targets_image(relocatable.fatbin -fatbin -rdc=true -gencode=arch=compute_90,code=sm_90)
targets_image(alone.cubin -cubin -arch=sm_90)
add_custom_target(targets_images DEPENDS ${images})

# The interceptor's side of a request needs no session, so its sources are taken as they are.
reprise_test(analyst_test
  SOURCES analyst_test.cc tensor_maps_test.cc
          ../../interceptor/device/image_excerpt.cc ../../interceptor/device/tensor_maps.cc
  USES agent_summaries cuda_headers NEEDS targets_images)
