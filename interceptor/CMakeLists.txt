reprise_library(interceptor_messages SOURCES agent_messages.cc USES protocol save_board)

add_library(reprise_interceptor SHARED
  agent_link.cc communicators.cc gate.cc libraries.cc pass.cc session.cc)
foreach(folder IN ITEMS contracts device files hooks mpi process profile time)
  add_subdirectory(${folder})
endforeach()

target_link_libraries(reprise_interceptor PRIVATE
  interceptor_contracts interceptor_files interceptor_messages interceptor_mpi interceptor_time
  api protocol save_board device_driver device_hash device_kernels analysis_footprint)
target_compile_options(reprise_interceptor PRIVATE -ftls-model=initial-exec)
target_link_options(reprise_interceptor PRIVATE
  -Wl,-Bsymbolic -Wl,-z,defs -Wl,--as-needed -Wl,--exclude-libs,ALL
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(reprise_interceptor PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${REPRISE_LIB_DIR})
reprise_runtime_part(reprise_interceptor)
