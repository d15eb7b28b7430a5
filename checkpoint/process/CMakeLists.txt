reprise_library(init_protocol SOURCES clocks.cc init_protocol.cc USES base)

add_executable(reprise_init init/main.cc init/application.cc init/criu_run.cc init/sweeper.cc
  init/system.cc)
target_link_libraries(reprise_init PRIVATE init_protocol)
set_target_properties(reprise_init PROPERTIES
  OUTPUT_NAME reprise-init RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})

add_library(reprise_criu_shim MODULE init/criu_shim.cc)
target_link_options(reprise_criu_shim PRIVATE -Wl,--as-needed)
set_target_properties(reprise_criu_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})
add_dependencies(reprise_init reprise_criu_shim)

reprise_library(checkpoint_process
  SOURCES criu.cc file_displaced.cc file_journal.cc file_records.cc file_undo.cc
          image_records.cc init_process.cc inspection.cc process_tree.cc
          shared_memory.cc sharing.cc unix_sockets.cc
  USES init_protocol)
set_source_files_properties(criu.cc PROPERTIES
  COMPILE_DEFINITIONS REPRISE_DEPS_DIR="${REPRISE_DEPS_DIR}")
add_dependencies(checkpoint_process reprise_init)

add_subdirectory(sockets)
