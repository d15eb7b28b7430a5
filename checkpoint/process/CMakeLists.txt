reprise_library(init_protocol SOURCES clocks.cc init_protocol.cc USES base)

add_executable(reprise_init init/main.cc init/application.cc init/criu_run.cc init/sweeper.cc
  init/system.cc)
target_link_libraries(reprise_init PRIVATE init_protocol)
set_target_properties(reprise_init PROPERTIES
  OUTPUT_NAME reprise-init RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})

add_executable(reprise_holder init/holder.cc)
target_link_libraries(reprise_holder PRIVATE base)
target_link_options(reprise_holder PRIVATE -Wl,--as-needed)
reprise_runtime_part(reprise_holder)
set_target_properties(reprise_holder PROPERTIES
  OUTPUT_NAME reprise-holder RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIB_DIR})

add_library(reprise_criu_shim MODULE init/criu_shim.cc)
target_link_options(reprise_criu_shim PRIVATE -Wl,--as-needed)
set_target_properties(reprise_criu_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})
add_dependencies(reprise_init reprise_criu_shim reprise_holder)

reprise_library(checkpoint_process
  SOURCES criu.cc file_displaced.cc file_journal.cc file_records.cc file_undo.cc
          image_records.cc init_process.cc inspection.cc process_tree.cc
          shared_memory.cc sharing.cc unix_sockets.cc
  USES init_protocol)
add_dependencies(checkpoint_process reprise_init)

reprise_library(checkpoint_code SOURCES code_files.cc USES protocol PkgConfig::xxhash)

# The build folder has the fetched tools where an installed tree would.
file(MAKE_DIRECTORY ${REPRISE_LIBEXEC_DIR})
file(CREATE_LINK ${REPRISE_DEPS_DIR}/criu ${REPRISE_LIBEXEC_DIR}/criu SYMBOLIC)
file(CREATE_LINK ${REPRISE_DEPS_DIR}/cuda/bin/nvdisasm ${REPRISE_LIBEXEC_DIR}/nvdisasm SYMBOLIC)

add_subdirectory(sockets)
