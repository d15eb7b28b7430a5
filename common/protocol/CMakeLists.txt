reprise_library(protocol USES base PkgConfig::capnp)
reprise_schema(protocol image.capnp)
reprise_schema(protocol job.capnp)
reprise_schema(protocol rank.capnp)
