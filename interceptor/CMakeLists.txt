add_subdirectory(contracts)
add_subdirectory(files)
add_subdirectory(mpi)
add_subdirectory(profile)
add_subdirectory(time)

add_library(reprise_interceptor SHARED
  agent_link.cc communicators.cc gate.cc libraries.cc pass.cc routes.cc session.cc sigterm.cc
  device/allocations.cc device/device.cc device/injector.cc device/kernels.cc
  device/replay_log.cc device/transfers.cc device/vacated_ranges.cc device/work.cc
  device/captures.cc device/pools.cc device/virtual_memory.cc
  hooks/graphs.cc hooks/nccl_communicators.cc hooks/pools.cc
  hooks/exports.cc hooks/launch.cc hooks/lookup.cc hooks/memory.cc hooks/nccl.cc)
target_sources(reprise_interceptor PRIVATE children.cc device_buffers.cc forks.cc)
target_sources(reprise_interceptor PRIVATE
  device/auditor.cc device/image_excerpt.cc device/tensor_maps.cc)
target_sources(reprise_interceptor PRIVATE
  device/graph_memory.cc device/managed_memory.cc hooks/nccl_routes.cc)
target_sources(reprise_interceptor PRIVATE
  device/graphs.cc device/lanes.cc device/modules.cc device/operation.cc device/recipes.cc
  device/verifier.cc hooks/application_calls.cc)
target_sources(reprise_interceptor PRIVATE
  profile/cupti.cc profile/device_timer.cc profile/nvtx.cc profile/profiler.cc)
target_sources(reprise_interceptor PRIVATE
  device/library_call.cc hooks/vendor.cc hooks/vendor_routes.cc)
target_link_libraries(reprise_interceptor PRIVATE
  interceptor_contracts interceptor_files interceptor_mpi interceptor_time
  api protocol save_board device_driver device_hash device_kernels analysis_footprint)
target_compile_options(reprise_interceptor PRIVATE -ftls-model=initial-exec)
target_link_options(reprise_interceptor PRIVATE
  -Wl,-Bsymbolic -Wl,-z,defs -Wl,--as-needed -Wl,--exclude-libs,ALL
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(reprise_interceptor PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${REPRISE_LIB_DIR})
