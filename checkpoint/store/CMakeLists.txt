reprise_library(checkpoint_store
  SOURCES collect.cc envelope.cc file_system.cc layout.cc pack.cc store.cc verify.cc
  USES protocol device_hash)
reprise_schema(checkpoint_store manifest.capnp)
