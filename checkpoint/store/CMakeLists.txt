reprise_library(checkpoint_store
  SOURCES collect.cc compression.cc envelope.cc file_system.cc host_files.cc layout.cc
          pack.cc pack_reader.cc pack_server.cc spread.cc store.cc verify.cc
  USES protocol device_hash PkgConfig::lz4)
reprise_schema(checkpoint_store manifest.capnp)
reprise_schema(checkpoint_store hosts.capnp)
