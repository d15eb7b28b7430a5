add_subdirectory(exec)

reprise_library(cpu_device_shared
  SOURCES shared/driver_client.cc shared/entry.cc shared/error_text.cc shared/flaws.cc
          shared/loaded.cc
  USES base cuda_headers)

# cpu_device_library(API NAME MAJOR [VERSION_NODE node] EXPORTS patterns... SOURCES ... [USES ...]):
# the target cpu_NAME, built as libNAME.so.MAJOR, with a stub for every function that SOURCES lack.
function(cpu_device_library api name major)
  cmake_parse_arguments(arg "" "VERSION_NODE" "EXPORTS;SOURCES;USES" ${ARGN})
  set(folder ${REPRISE_GENERATED_DIR}/cpu_device/${api})
  set(generated ${folder}/stubs.cc ${folder}/tables.cc)
  add_custom_command(OUTPUT ${generated}
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate_entry_points.py ${api}
            --compiler ${CMAKE_C_COMPILER} --cuda ${CUDA_INCLUDE_DIR} --nccl ${NCCL_INCLUDE_DIR}
            --output ${folder}
    DEPENDS generate_entry_points.py ${CUDA_INCLUDE_DIR}/cuda.h ${NCCL_INCLUDE_DIR}/nccl.h
    VERBATIM)
  # They hold no logic, and are slow to optimise.
  set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -O0)
  file(CONFIGURE OUTPUT ${folder}/exports.map
    CONTENT "${arg_VERSION_NODE} { global: ${arg_EXPORTS}; local: *; };\n")

  add_library(cpu_${name} SHARED ${arg_SOURCES} ${generated})
  target_link_libraries(cpu_${name} PRIVATE cpu_device_shared ${arg_USES})
  reprise_runtime_part(cpu_${name})
  # -Bsymbolic keeps our own calls from a preloaded library that exports the same names.
  target_link_options(cpu_${name} PRIVATE
    LINKER:-Bsymbolic,--no-undefined,--as-needed,-z,nodelete
    LINKER:--version-script=${folder}/exports.map)
  set_target_properties(cpu_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${major} LIBRARY_OUTPUT_DIRECTORY ${REPRISE_CPU_DEVICE_DIR}
    LINK_DEPENDS ${folder}/exports.map)
endfunction()

cpu_device_library(driver cuda 1
  EXPORTS "cu[A-Z]*" reprise_cpu_device_link
  SOURCES
    driver/address_space.cc driver/api_checkpoint.cc driver/api_contexts.cc driver/api_copies.cc
    driver/api_devices.cc driver/api_graph_nodes.cc driver/api_graph_queries.cc driver/api_graphs.cc
    driver/api_launches.cc driver/api_link.cc driver/api_linker.cc driver/api_lookup.cc
    driver/api_memory.cc driver/api_modules.cc driver/api_peers.cc driver/api_pools.cc
    driver/api_streams.cc driver/api_tensor_maps.cc driver/api_virtual_memory.cc driver/backing.cc
    driver/capture.cc driver/flawed.cc driver/module.cc driver/recording.cc driver/state.cc
    driver/stream.cc
  USES cpu_device_exec analysis_binary PkgConfig::xxhash)

cpu_device_library(runtime cudart 13
  VERSION_NODE libcudart.so.13
  EXPORTS "cuda*" "__cuda*"
  SOURCES
    runtime/call.cc runtime/devices.cc runtime/graphs.cc runtime/kernels.cc runtime/memory.cc
    runtime/peers.cc runtime/pools.cc runtime/streams.cc runtime/volumes.cc)

cpu_device_library(nccl nccl 2
  EXPORTS "nccl*" "pnccl*"
  SOURCES
    nccl/api.cc nccl/communicator.cc nccl/mesh.cc nccl/operations.cc nccl/preloaded.cc
    nccl/reduce.cc nccl/split.cc)
# It writes to its own dynamic section.
target_link_options(cpu_nccl PRIVATE LINKER:-z,norelro)

add_custom_target(cpu_device DEPENDS cpu_cuda cpu_cudart cpu_nccl)
