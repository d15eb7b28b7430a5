reprise_library(checkpoint_sockets
  SOURCES capture.cc host.cc rebuild.cc routes.cc socket_records.cc streams.cc survey.cc
          tcp_socket.cc
  USES checkpoint_process protocol)
reprise_schema(checkpoint_sockets sockets.capnp)
