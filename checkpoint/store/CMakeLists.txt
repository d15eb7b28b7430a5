reprise_library(checkpoint_store
  SOURCES collect.cc compression.cc envelope.cc file_system.cc layout.cc
          pack.cc pack_reader.cc spread.cc store.cc verify.cc
  USES protocol device_hash PkgConfig::lz4)
reprise_schema(checkpoint_store manifest.capnp)
