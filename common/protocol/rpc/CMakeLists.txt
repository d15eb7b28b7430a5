# How agents and verbs find a job's coordinator, and call it by rpc.capnp.
reprise_library(protocol_rpc SOURCES coordinator_address.cc rank_line.cc USES protocol_rpc_wire)
reprise_library(protocol_link SOURCES coordinator_link.cc lease.cc USES protocol_rpc)
