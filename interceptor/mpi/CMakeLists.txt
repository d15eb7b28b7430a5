# Objects, because nothing in the interceptor refers to these hooks.
add_library(interceptor_mpi OBJECT
  attributes.cc buffer.cc cartesian.cc collectives.cc communicator.cc communicator_hooks.cc
  datatype.cc datatype_hooks.cc environment.cc errors.cc exchange.cc groups.cc info.cc
  nonblocking_collectives.cc point_to_point.cc reduction.cc request.cc request_hooks.cc)
target_link_libraries(interceptor_mpi PUBLIC interceptor_recorder mpi_protocol mpi_headers)
# A definition inside a namespace does not take mpi.h's visibility. exports.map hides all the rest.
set_target_properties(interceptor_mpi PROPERTIES CXX_VISIBILITY_PRESET default)
