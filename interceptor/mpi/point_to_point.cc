// MPI's blocking sends and receives. A call with two halves is two requests to the agent, so one
// that a cut retracts never repeats the half that is done.
#include <algorithm>
#include <climits>
#include <utility>

#include "interceptor/mpi/errors.h"
#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

using mpi::Operation;
using mpi::SendMode;

// The agent does the buffering, so this is only kept to be given back.
constinit std::span<std::byte> attached_buffer;

int world_rank_of(const Communicator& comm, int rank) {
  require(rank >= 0 && rank < comm.size(), MPI_ERR_RANK);
  return comm.members[rank];
}

void send(const void* data, int count, MPI_Datatype type, int destination, int tag, MPI_Comm handle,
          SendMode mode) {
  const Communicator& comm = communicator(handle);
  const MpiBuffer buffer = MpiBuffer::of(data, count, type);
  require(tag >= 0, MPI_ERR_TAG);
  if (destination == MPI_PROC_NULL) return;
  const int peer = world_rank_of(comm, destination);
  require(mode != SendMode::kBuffered || buffer.size_bytes() <= attached_buffer.size(),
          MPI_ERR_BUFFER);
  ask_agent({.operation = Operation::kSend,
             .communicator = comm.key,
             .peer = peer,
             .tag = tag,
             .mode = mode,
             .packed_bytes = static_cast<uint64_t>(count) * datatype(type).size_bytes},
            buffer.blocks.front());
  if (mode == SendMode::kSynchronous) {
    ask_agent({.operation = Operation::kReceive,
               .communicator = comm.key,
               .peer = peer,
               .tag = mpi::kAcknowledgeTag});
  }
}

void fill_status(MPI_Status* status, int source, int tag, uint64_t packed_bytes) {
  if (status == MPI_STATUS_IGNORE) return;
  status->MPI_SOURCE = source;
  status->MPI_TAG = tag;
  status->_cancelled = 0;
  status->_ucount = packed_bytes;
}

void await_message(Operation operation, std::span<std::byte> out, int source, int tag,
                   MPI_Comm handle, MPI_Status* status) {
  const Communicator& comm = communicator(handle);
  require(tag >= 0 || tag == MPI_ANY_TAG, MPI_ERR_TAG);
  if (source == MPI_PROC_NULL) {
    fill_status(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    return;
  }
  const mpi::Answer answer =
      ask_agent({.operation = operation,
                 .communicator = comm.key,
                 .peer = source == MPI_ANY_SOURCE ? mpi::kAny : world_rank_of(comm, source),
                 .tag = tag == MPI_ANY_TAG ? mpi::kAny : tag,
                 .capacity_bytes = out.size()},
                {}, out);
  const auto sender = std::find(comm.members.begin(), comm.members.end(), answer.peer);
  fill_status(status, static_cast<int>(sender - comm.members.begin()), answer.tag,
              answer.packed_bytes);
  require(answer.error == MPI_SUCCESS, answer.error);
}

void receive(void* data, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status* status) {
  await_message(Operation::kReceive, MpiBuffer::of(data, count, type).blocks.front(), source, tag,
                comm, status);
}

}  // namespace

extern "C" {

int MPI_Send(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
  return guarded(__func__, comm,
                 [&] { send(buf, count, type, dest, tag, comm, SendMode::kStandard); });
}

int MPI_Rsend(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
  return guarded(__func__, comm,
                 [&] { send(buf, count, type, dest, tag, comm, SendMode::kStandard); });
}

int MPI_Ssend(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
  return guarded(__func__, comm,
                 [&] { send(buf, count, type, dest, tag, comm, SendMode::kSynchronous); });
}

int MPI_Bsend(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
  return guarded(__func__, comm,
                 [&] { send(buf, count, type, dest, tag, comm, SendMode::kBuffered); });
}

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
  return guarded(__func__, comm, [&] { receive(buf, count, type, source, tag, comm, status); });
}

int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  return guarded(__func__, comm,
                 [&] { await_message(Operation::kProbe, {}, source, tag, comm, status); });
}

int MPI_Sendrecv(const void* sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                 void* recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                 MPI_Comm comm, MPI_Status* status) {
  return guarded(__func__, comm, [&] {
    send(sendbuf, sendcount, sendtype, dest, sendtag, comm, SendMode::kStandard);
    receive(recvbuf, recvcount, recvtype, source, recvtag, comm, status);
  });
}

int MPI_Sendrecv_replace(void* buf, int count, MPI_Datatype type, int dest, int sendtag, int source,
                         int recvtag, MPI_Comm comm, MPI_Status* status) {
  return guarded(__func__, comm, [&] {
    send(buf, count, type, dest, sendtag, comm, SendMode::kStandard);
    receive(buf, count, type, source, recvtag, comm, status);
  });
}

int MPI_Get_count(const MPI_Status* status, MPI_Datatype type, int* count) {
  return guarded(__func__, nullptr, [&] {
    require(status != nullptr, MPI_ERR_ARG);
    const size_t size = datatype(type).size_bytes;
    const bool whole = status->_ucount % size == 0 && status->_ucount / size <= INT_MAX;
    give(count, whole ? static_cast<int>(status->_ucount / size) : MPI_UNDEFINED);
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
