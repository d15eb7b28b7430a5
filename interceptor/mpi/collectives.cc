// MPI's blocking collectives: which memory each one reads and writes on this rank.
#include <algorithm>
#include <numeric>

#include "interceptor/mpi/errors.h"
#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

using mpi::Operation;

uint32_t reduction(MPI_Op op) {
  const std::span<void* const> known = mpi::reductions();
  const auto found = std::find(known.begin(), known.end(), op);
  require(found != known.end(), MPI_ERR_OP);
  return found - known.begin();
}

// The hook `function`, whose call `describe` gives for a communicator.
template <typename Describe>
int collective(const char* function, MPI_Comm handle, Describe describe) {
  return guarded(function, handle, [&] {
    Communicator& comm = communicator(handle);
    run_collective(comm, describe(comm));
  });
}

// A reduction in which every rank gives and gets `count` elements.
int reduce_to_all(const char* function, Operation operation, const void* sendbuf, void* recvbuf,
                  int count, MPI_Datatype type, MPI_Op op, MPI_Comm handle) {
  return collective(function, handle, [&](const Communicator& comm) {
    Collective call{operation, MpiBuffer::or_in_place(sendbuf, count, type), {}, 0, reduction(op)};
    // The first rank gets nothing from an exclusive scan, and need not have a buffer for it.
    call.read_only = operation == Operation::kExscan && comm.rank == 0;
    const bool borrow = call.read_only && sendbuf != MPI_IN_PLACE;
    call.receive = MpiBuffer::of(borrow ? sendbuf : recvbuf, count, type);
    return call;
  });
}

// Of `total` elements reduced, this rank gets `own`.
Collective reduce_and_scatter(Operation operation, const void* sendbuf, void* recvbuf,
                              int64_t total, int own, MPI_Datatype type, MPI_Op op) {
  require(own >= 0, MPI_ERR_COUNT);
  Collective call{operation, MpiBuffer::or_in_place(sendbuf, 1, type, total),
                  MpiBuffer::of(recvbuf, 1, type, sendbuf == MPI_IN_PLACE ? total : own), 0,
                  reduction(op)};
  call.receive.shape.count = own;
  return call;
}

// What one rank gives to a gather or gets from a scatter. Only the root's may be in place.
MpiBuffer own_block(bool is_root, const void* data, int count, MPI_Datatype type) {
  return is_root ? MpiBuffer::or_in_place(data, count, type) : MpiBuffer::of(data, count, type);
}

}  // namespace

extern "C" {

int MPI_Barrier(MPI_Comm comm) {
  return collective(__func__, comm,
                    [](const Communicator&) { return Collective{Operation::kBarrier}; });
}

int MPI_Bcast(void* buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    return Collective{.operation = Operation::kBcast,
                      .receive = MpiBuffer::of(buffer, count, type),
                      .root = root,
                      .read_only = group.rank == root};
  });
}

int MPI_Reduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op,
               int root, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    const bool is_root = group.rank == root;
    return Collective{
        Operation::kReduce, own_block(is_root, sendbuf, count, type),
        is_root ? MpiBuffer::of(recvbuf, count, type) : MpiBuffer::of(nullptr, count, type, 0),
        root, reduction(op)};
  });
}

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  return reduce_to_all(__func__, Operation::kAllreduce, sendbuf, recvbuf, count, type, op, comm);
}

int MPI_Scan(const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op,
             MPI_Comm comm) {
  return reduce_to_all(__func__, Operation::kScan, sendbuf, recvbuf, count, type, op, comm);
}

int MPI_Exscan(const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm) {
  return reduce_to_all(__func__, Operation::kExscan, sendbuf, recvbuf, count, type, op, comm);
}

int MPI_Reduce_scatter(const void* sendbuf, void* recvbuf, const int recvcounts[],
                       MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    std::vector<int> counts = checked_counts(recvcounts, group.size());
    const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    Collective call = reduce_and_scatter(Operation::kReduceScatter, sendbuf, recvbuf, total,
                                         counts[group.rank], type, op);
    call.receive.counts = std::move(counts);
    return call;
  });
}

int MPI_Reduce_scatter_block(const void* sendbuf, void* recvbuf, int recvcount, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    return reduce_and_scatter(Operation::kReduceScatterBlock, sendbuf, recvbuf,
                              int64_t{recvcount} * group.size(), recvcount, type, op);
  });
}

int MPI_Gather(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
               int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    const bool is_root = group.rank == root;
    return Collective{
        Operation::kGather, own_block(is_root, sendbuf, sendcount, sendtype),
        is_root ? MpiBuffer::of(recvbuf, recvcount, recvtype, group.size()) : MpiBuffer{}, root};
  });
}

int MPI_Gatherv(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    const bool is_root = group.rank == root;
    return Collective{
        Operation::kGatherv, own_block(is_root, sendbuf, sendcount, sendtype),
        is_root ? MpiBuffer::with_offsets(recvbuf, recvcounts, displs, recvtype, group.size())
                : MpiBuffer{},
        root};
  });
}

int MPI_Scatter(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    const bool is_root = group.rank == root;
    return Collective{
        Operation::kScatter,
        is_root ? MpiBuffer::of(sendbuf, sendcount, sendtype, group.size()) : MpiBuffer{},
        own_block(is_root, recvbuf, recvcount, recvtype), root};
  });
}

int MPI_Scatterv(const void* sendbuf, const int sendcounts[], const int displs[],
                 MPI_Datatype sendtype, void* recvbuf, int recvcount, MPI_Datatype recvtype,
                 int root, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    const bool is_root = group.rank == root;
    return Collective{
        Operation::kScatterv,
        is_root ? MpiBuffer::with_offsets(sendbuf, sendcounts, displs, sendtype, group.size())
                : MpiBuffer{},
        own_block(is_root, recvbuf, recvcount, recvtype), root};
  });
}

int MPI_Allgather(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    return Collective{Operation::kAllgather, MpiBuffer::or_in_place(sendbuf, sendcount, sendtype),
                      MpiBuffer::of(recvbuf, recvcount, recvtype, group.size())};
  });
}

int MPI_Allgatherv(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                   const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                   MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    return Collective{Operation::kAllgatherv, MpiBuffer::or_in_place(sendbuf, sendcount, sendtype),
                      MpiBuffer::with_offsets(recvbuf, recvcounts, displs, recvtype, group.size())};
  });
}

int MPI_Alltoall(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                 int recvcount, MPI_Datatype recvtype, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    return Collective{Operation::kAlltoall,
                      MpiBuffer::or_in_place(sendbuf, sendcount, sendtype, group.size()),
                      MpiBuffer::of(recvbuf, recvcount, recvtype, group.size())};
  });
}

int MPI_Alltoallv(const void* sendbuf, const int sendcounts[], const int sdispls[],
                  MPI_Datatype sendtype, void* recvbuf, const int recvcounts[], const int rdispls[],
                  MPI_Datatype recvtype, MPI_Comm comm) {
  return collective(__func__, comm, [&](const Communicator& group) {
    return Collective{
        Operation::kAlltoallv,
        sendbuf == MPI_IN_PLACE
            ? MpiBuffer::in_place()
            : MpiBuffer::with_offsets(sendbuf, sendcounts, sdispls, sendtype, group.size()),
        MpiBuffer::with_offsets(recvbuf, recvcounts, rdispls, recvtype, group.size())};
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
