# What we know of the application's use of the device, and the first rung of recovery. See device.h.
target_sources(reprise_interceptor PRIVATE
  allocations.cc auditor.cc captures.cc device.cc graph_memory.cc graphs.cc image_excerpt.cc
  injector.cc kernels.cc lanes.cc library_call.cc managed_memory.cc modules.cc operation.cc pools.cc
  recipes.cc replay_log.cc tensor_maps.cc transfers.cc vacated_ranges.cc verifier.cc
  virtual_memory.cc work.cc)
