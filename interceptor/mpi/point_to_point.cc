// MPI's sends, receives and probes. A call with two halves is two requests to the agent, so one
// that a cut retracts never repeats the half that is done.
#include <utility>

#include "interceptor/mpi/request.h"

namespace reprise::interceptor {
namespace {

using mpi::Operation;
using mpi::SendMode;

// A matched probe is a receive that has no buffer yet.
using Messages = Handles<MPI_Message, Request, MPI_ERR_REQUEST>;

// The agent does the buffering, so this is only kept to be given back.
constinit std::span<std::byte> attached_buffer;

// Nothing for MPI_PROC_NULL.
std::optional<Route> route_to(MPI_Comm handle, int rank, int tag) {
  const MpiCommunicator& comm = communicator(handle);
  require(tag >= 0, MPI_ERR_TAG);
  if (rank == MPI_PROC_NULL) return std::nullopt;
  require(rank >= 0 && rank < comm.size(), MPI_ERR_RANK);
  return Route{comm.key, comm.members[rank], tag};
}

std::optional<Route> route_from(MPI_Comm handle, int rank, int tag) {
  std::optional<Route> route =
      route_to(handle, rank == MPI_ANY_SOURCE ? 0 : rank, tag == MPI_ANY_TAG ? 0 : tag);
  if (route && rank == MPI_ANY_SOURCE) route->peer = mpi::kAny;
  if (route && tag == MPI_ANY_TAG) route->tag = mpi::kAny;
  return route;
}

mpi::Call call_for(Operation operation, const Route& route) {
  return {.operation = operation,
          .communicator = route.communicator,
          .peer = route.peer,
          .tag = route.tag};
}

void check_room(const Block& block, SendMode mode) {
  require(mode != SendMode::kBuffered || block.size_bytes() <= attached_buffer.size(),
          MPI_ERR_BUFFER);
}

void send(const Block& block, const std::optional<Route>& route, SendMode mode) {
  if (!route) return;
  check_room(block, mode);
  if (mode != SendMode::kSynchronous) {
    send_block(*route, block, mode);
    return;
  }
  // A request has an acknowledgement of its own, which another thread's send cannot take.
  Request request(world_handle());
  request.send(*route, block, mode);
  request.progress(true);
}

void receive(const Block& block, const std::optional<Route>& route, MPI_Comm comm,
             MPI_Status* out) {
  if (!route) return give_status(out, empty_status(MPI_PROC_NULL));
  // Another thread may free the communicator meanwhile.
  const auto group = communicator(comm).shared_from_this();
  const mpi::Answer answer = ask_agent(call_for(Operation::kReceive, *route), {},
                                       [&](const mpi::Answer&) { return block; });
  const MPI_Status status = status_of(*group, answer, block.size_bytes());
  give_status(out, status);
  require(status.MPI_ERROR == MPI_SUCCESS, status.MPI_ERROR);
}

// Nothing if no message has come and it may not `wait`. A `claimant` takes the message in the same
// step, before another thread can.
std::optional<MPI_Status> probe(int source, int tag, MPI_Comm comm, bool wait, MPI_Status* out,
                                Request* claimant = nullptr) {
  MPI_Status status = empty_status(MPI_PROC_NULL);
  if (const std::optional<Route> route = route_from(comm, source, tag)) {
    mpi::Call call = call_for(Operation::kProbe, *route);
    call.at_once = !wait;
    const auto group = communicator(comm).shared_from_this();
    const mpi::Answer answer = claimant != nullptr ? claimant->claim(call) : ask_agent(call);
    if (answer.pending) return std::nullopt;
    status = status_of(*group, answer, answer.packed_bytes);
  }
  give_status(out, status);
  return status;
}

MPI_Message null_message() { return REPRISE_PREDEFINED(MPI_Message, ompi_message_null); }
MPI_Message message_of_nobody() { return REPRISE_PREDEFINED(MPI_Message, ompi_message_no_proc); }

MPI_Message claim(int source, int tag, MPI_Comm comm, bool wait, MPI_Status* out) {
  Request request(comm);
  const std::optional<MPI_Status> found = probe(source, tag, comm, wait, out, &request);
  if (!found) return null_message();
  if (found->MPI_SOURCE == MPI_PROC_NULL) return message_of_nobody();
  return Messages::add(std::move(request));
}

Request receive_claimed(const Block& block, MPI_Message* message) {
  MPI_Message handle = std::exchange(given(message), null_message());
  if (handle == message_of_nobody()) {
    Request request(world_handle());
    request.status = empty_status(MPI_PROC_NULL);
    return request;
  }
  Request request = *Messages::get(handle);
  Messages::remove(handle);
  request.redirect(block);
  return request;
}

auto sending(const Block& block, const std::optional<Route>& route, SendMode mode) {
  return [=](Request& request) {
    if (!route) return;
    check_room(block, mode);
    request.send(*route, block, mode);
  };
}

auto receiving(const Block& block, const std::optional<Route>& route) {
  return [=](Request& request) {
    if (route) return request.receive(*route, block);
    request.status = empty_status(MPI_PROC_NULL);
  };
}

void give_started(MPI_Request* out, MPI_Comm comm, FunctionRef<void(Request&)> start) {
  require(out != nullptr, MPI_ERR_REQUEST);
  Request request(comm);
  start(request);
  *out = Requests::add(std::move(request));
}

void give_persistent(MPI_Request* out, MPI_Comm comm, std::function<void(Request&)> start) {
  require(out != nullptr, MPI_ERR_REQUEST);
  Request request(comm);
  request.active = false;
  request.start = std::move(start);
  *out = Requests::add(std::move(request));
}

}  // namespace

extern "C" {

// The three forms of a send in one mode.
#define REPRISE_SEND(blocking, immediate, persistent, mode)                                       \
  int blocking(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) { \
    return guarded(__func__, comm,                                                                \
                   [&] { send(Block::of(buf, count, type), route_to(comm, dest, tag), mode); });  \
  }                                                                                               \
  int immediate(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,  \
                MPI_Request* request) {                                                           \
    return guarded(__func__, comm, [&] {                                                          \
      give_started(request, comm,                                                                 \
                   sending(Block::of(buf, count, type), route_to(comm, dest, tag), mode));        \
    });                                                                                           \
  }                                                                                               \
  int persistent(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, \
                 MPI_Request* request) {                                                          \
    return guarded(__func__, comm, [&] {                                                          \
      give_persistent(request, comm,                                                              \
                      sending(Block::of(buf, count, type), route_to(comm, dest, tag), mode));     \
    });                                                                                           \
  }

REPRISE_SEND(MPI_Send, MPI_Isend, MPI_Send_init, SendMode::kStandard)
REPRISE_SEND(MPI_Rsend, MPI_Irsend, MPI_Rsend_init, SendMode::kStandard)
REPRISE_SEND(MPI_Ssend, MPI_Issend, MPI_Ssend_init, SendMode::kSynchronous)
REPRISE_SEND(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init, SendMode::kBuffered)

int MPI_Buffer_attach(void* buffer, int size) {
  return guarded(__func__, nullptr, [&] {
    require(buffer != nullptr && size >= 0, MPI_ERR_ARG);
    require(attached_buffer.data() == nullptr, MPI_ERR_BUFFER);
    attached_buffer = {static_cast<std::byte*>(buffer), static_cast<size_t>(size)};
  });
}

int MPI_Buffer_detach(void* buffer, int* size) {
  return guarded(__func__, nullptr, [&] {
    give<void*>(static_cast<void**>(buffer), attached_buffer.data());
    give(size, static_cast<int>(attached_buffer.size()));
    attached_buffer = {};
  });
}

int MPI_Recv(void* buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status* status) {
  return guarded(__func__, comm, [&] {
    receive(Block::of(buf, count, type), route_from(comm, source, tag), comm, status);
  });
}

int MPI_Irecv(void* buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return guarded(__func__, comm, [&] {
    give_started(request, comm,
                 receiving(Block::of(buf, count, type), route_from(comm, source, tag)));
  });
}

int MPI_Recv_init(void* buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                  MPI_Request* request) {
  return guarded(__func__, comm, [&] {
    give_persistent(request, comm,
                    receiving(Block::of(buf, count, type), route_from(comm, source, tag)));
  });
}

int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  return guarded(__func__, comm, [&] { probe(source, tag, comm, true, status); });
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  return guarded(__func__, comm,
                 [&] { give<int>(flag, probe(source, tag, comm, false, status).has_value()); });
}

int MPI_Mprobe(int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  return guarded(__func__, comm, [&] { give(message, claim(source, tag, comm, true, status)); });
}

int MPI_Improbe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message,
                MPI_Status* status) {
  return guarded(__func__, comm, [&] {
    give(message, claim(source, tag, comm, false, status));
    give<int>(flag, *message != null_message());
  });
}

int MPI_Mrecv(void* buf, int count, MPI_Datatype type, MPI_Message* message, MPI_Status* status) {
  MPI_Comm comm = nullptr;
  return guarded(__func__, comm, [&] {
    Request request = receive_claimed(Block::of(buf, count, type), message);
    comm = request.handle;
    request.progress(true);
    give_status(status, request.status);
    require(request.status.MPI_ERROR == MPI_SUCCESS, request.status.MPI_ERROR);
  });
}

int MPI_Imrecv(void* buf, int count, MPI_Datatype type, MPI_Message* message,
               MPI_Request* request) {
  return guarded(__func__, nullptr, [&] {
    give(request, Requests::add(receive_claimed(Block::of(buf, count, type), message)));
  });
}

int MPI_Sendrecv(const void* sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                 void* recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                 MPI_Comm comm, MPI_Status* status) {
  return guarded(__func__, comm, [&] {
    send(Block::of(sendbuf, sendcount, sendtype), route_to(comm, dest, sendtag),
         SendMode::kStandard);
    receive(Block::of(recvbuf, recvcount, recvtype), route_from(comm, source, recvtag), comm,
            status);
  });
}

int MPI_Sendrecv_replace(void* buf, int count, MPI_Datatype type, int dest, int sendtag, int source,
                         int recvtag, MPI_Comm comm, MPI_Status* status) {
  return guarded(__func__, comm, [&] {
    const Block block = Block::of(buf, count, type);
    send(block, route_to(comm, dest, sendtag), SendMode::kStandard);
    receive(block, route_from(comm, source, recvtag), comm, status);
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
