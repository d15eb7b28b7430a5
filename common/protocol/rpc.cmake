# Apart from `protocol`, so that the interceptor does not link KJ's event loop.
reprise_library(protocol_rpc SOURCES coordinator_address.cc USES protocol PkgConfig::capnp_rpc)
reprise_schema(protocol_rpc rpc.capnp WIRE_ONLY)

reprise_library(protocol_link SOURCES coordinator_link.cc USES protocol_rpc)
