reprise_library(checkpoint_store
  USES protocol device_hash)
reprise_schema(checkpoint_store manifest.capnp)
