// MPI's collectives: which memory each one reads and writes on this rank.
#include <numeric>

#include "interceptor/mpi/request.h"

namespace reprise::interceptor {
namespace {

using mpi::Operation;

// A reduction in which every rank gives and gets `count` elements.
Collective reduce_to_all(Operation operation, const MpiCommunicator& group, const void* sendbuf,
                         void* recvbuf, int count, MPI_Datatype type, MPI_Op op) {
  Collective call{
      operation, MpiBuffer::or_in_place(sendbuf, count, type), {}, 0, Reduction(op, type)};
  // The first rank gets nothing from an exclusive scan, and need not have a buffer for it.
  call.read_only = operation == Operation::kExscan && group.rank == 0;
  const bool borrow = call.read_only && sendbuf != MPI_IN_PLACE;
  call.receive = MpiBuffer::of(borrow ? sendbuf : recvbuf, count, type);
  return call;
}

// Each rank gets `own` elements, or those of `counts` if it is not empty.
Collective reduce_and_scatter(const MpiCommunicator& group, const void* sendbuf, void* recvbuf,
                              std::vector<int64_t> counts, int64_t own, MPI_Datatype type,
                              MPI_Op op) {
  if (!counts.empty()) own = counts[group.rank];
  require(own >= 0, MPI_ERR_COUNT);
  const int64_t total =
      counts.empty() ? own * group.size() : std::reduce(counts.begin(), counts.end());
  Collective call{counts.empty() ? Operation::kReduceScatterBlock : Operation::kReduceScatter,
                  MpiBuffer::or_in_place(sendbuf, 1, type, total),
                  MpiBuffer::of(recvbuf, 1, type, sendbuf == MPI_IN_PLACE ? total : own), 0,
                  Reduction(op, type)};
  call.receive.count = own;
  call.receive.counts = std::move(counts);
  return call;
}

// What one rank gives to a gather or gets from a scatter. Only the root's may be in place.
MpiBuffer own_block(bool is_root, const void* data, int count, MPI_Datatype type) {
  return is_root ? MpiBuffer::or_in_place(data, count, type) : MpiBuffer::of(data, count, type);
}

}  // namespace

#define REPRISE_LIST(...) __VA_ARGS__ __VA_OPT__(, )

// Both forms of a collective. `parameters` are those before the communicator, which is `group` in
// the rest of the arguments: those make a Collective.
#define REPRISE_COLLECTIVE(blocking, nonblocking, parameters, ...)                          \
  extern "C" int blocking(REPRISE_LIST parameters MPI_Comm comm) {                          \
    return guarded(__func__, comm, [&] {                                                    \
      MpiCommunicator& group = communicator(comm);                                          \
      run_collective(group, __VA_ARGS__);                                                   \
    });                                                                                     \
  }                                                                                         \
  extern "C" int nonblocking(REPRISE_LIST parameters MPI_Comm comm, MPI_Request* request) { \
    return guarded(__func__, comm, [&] {                                                    \
      [[maybe_unused]] const MpiCommunicator& group = communicator(comm);                   \
      give(request, Requests::add(start_collective(comm, __VA_ARGS__)));                    \
    });                                                                                     \
  }

REPRISE_COLLECTIVE(MPI_Barrier, MPI_Ibarrier, (), {Operation::kBarrier})

REPRISE_COLLECTIVE(MPI_Bcast, MPI_Ibcast, (void* buffer, int count, MPI_Datatype type, int root),
                   {.operation = Operation::kBcast,
                    .receive = MpiBuffer::of(buffer, count, type),
                    .root = root,
                    .read_only = group.rank == root})

REPRISE_COLLECTIVE(MPI_Reduce, MPI_Ireduce,
                   (const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op,
                    int root),
                   {Operation::kReduce, own_block(group.rank == root, sendbuf, count, type),
                    group.rank == root ? MpiBuffer::of(recvbuf, count, type)
                                       : MpiBuffer::of(nullptr, count, type, 0),
                    root, Reduction(op, type)})

REPRISE_COLLECTIVE(MPI_Allreduce, MPI_Iallreduce,
                   (const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op),
                   reduce_to_all(Operation::kAllreduce, group, sendbuf, recvbuf, count, type, op))

REPRISE_COLLECTIVE(MPI_Scan, MPI_Iscan,
                   (const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op),
                   reduce_to_all(Operation::kScan, group, sendbuf, recvbuf, count, type, op))

REPRISE_COLLECTIVE(MPI_Exscan, MPI_Iexscan,
                   (const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op),
                   reduce_to_all(Operation::kExscan, group, sendbuf, recvbuf, count, type, op))

REPRISE_COLLECTIVE(MPI_Reduce_scatter, MPI_Ireduce_scatter,
                   (const void* sendbuf, void* recvbuf, const int counts[], MPI_Datatype type,
                    MPI_Op op),
                   reduce_and_scatter(group, sendbuf, recvbuf, checked_counts(counts, group.size()),
                                      0, type, op))

REPRISE_COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block,
                   (const void* sendbuf, void* recvbuf, int count, MPI_Datatype type, MPI_Op op),
                   reduce_and_scatter(group, sendbuf, recvbuf, {}, count, type, op))

REPRISE_COLLECTIVE(MPI_Gather, MPI_Igather,
                   (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                    int recvcount, MPI_Datatype recvtype, int root),
                   {Operation::kGather, own_block(group.rank == root, sendbuf, sendcount, sendtype),
                    group.rank == root ? MpiBuffer::of(recvbuf, recvcount, recvtype, group.size())
                                       : MpiBuffer{},
                    root})

REPRISE_COLLECTIVE(MPI_Gatherv, MPI_Igatherv,
                   (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root),
                   {Operation::kGatherv,
                    own_block(group.rank == root, sendbuf, sendcount, sendtype),
                    group.rank == root ? MpiBuffer::with_offsets(recvbuf, recvcounts, displs,
                                                                 recvtype, group.size())
                                       : MpiBuffer{},
                    root})

REPRISE_COLLECTIVE(MPI_Scatter, MPI_Iscatter,
                   (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                    int recvcount, MPI_Datatype recvtype, int root),
                   {Operation::kScatter,
                    group.rank == root ? MpiBuffer::of(sendbuf, sendcount, sendtype, group.size())
                                       : MpiBuffer{},
                    own_block(group.rank == root, recvbuf, recvcount, recvtype), root})

REPRISE_COLLECTIVE(MPI_Scatterv, MPI_Iscatterv,
                   (const void* sendbuf, const int sendcounts[], const int displs[],
                    MPI_Datatype sendtype, void* recvbuf, int recvcount, MPI_Datatype recvtype,
                    int root),
                   {Operation::kScatterv,
                    group.rank == root ? MpiBuffer::with_offsets(sendbuf, sendcounts, displs,
                                                                 sendtype, group.size())
                                       : MpiBuffer{},
                    own_block(group.rank == root, recvbuf, recvcount, recvtype), root})

REPRISE_COLLECTIVE(MPI_Allgather, MPI_Iallgather,
                   (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                    int recvcount, MPI_Datatype recvtype),
                   {Operation::kAllgather, MpiBuffer::or_in_place(sendbuf, sendcount, sendtype),
                    MpiBuffer::of(recvbuf, recvcount, recvtype, group.size())})

REPRISE_COLLECTIVE(MPI_Allgatherv, MPI_Iallgatherv,
                   (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype),
                   {Operation::kAllgatherv, MpiBuffer::or_in_place(sendbuf, sendcount, sendtype),
                    MpiBuffer::with_offsets(recvbuf, recvcounts, displs, recvtype, group.size())})

REPRISE_COLLECTIVE(MPI_Alltoall, MPI_Ialltoall,
                   (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                    int recvcount, MPI_Datatype recvtype),
                   {Operation::kAlltoall,
                    MpiBuffer::or_in_place(sendbuf, sendcount, sendtype, group.size()),
                    MpiBuffer::of(recvbuf, recvcount, recvtype, group.size())})

REPRISE_COLLECTIVE(MPI_Alltoallv, MPI_Ialltoallv,
                   (const void* sendbuf, const int sendcounts[], const int sdispls[],
                    MPI_Datatype sendtype, void* recvbuf, const int recvcounts[],
                    const int rdispls[], MPI_Datatype recvtype),
                   {Operation::kAlltoallv,
                    sendbuf == MPI_IN_PLACE ? MpiBuffer{.in_place = true}
                                            : MpiBuffer::with_offsets(sendbuf, sendcounts, sdispls,
                                                                      sendtype, group.size()),
                    MpiBuffer::with_offsets(recvbuf, recvcounts, rdispls, recvtype, group.size())})

REPRISE_COLLECTIVE(MPI_Alltoallw, MPI_Ialltoallw,
                   (const void* sendbuf, const int sendcounts[], const int sdispls[],
                    const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[],
                    const int rdispls[], const MPI_Datatype recvtypes[]),
                   {Operation::kAlltoallv,
                    sendbuf == MPI_IN_PLACE ? MpiBuffer{.in_place = true}
                                            : MpiBuffer::with_types(sendbuf, sendcounts, sdispls,
                                                                    sendtypes, group.size()),
                    MpiBuffer::with_types(recvbuf, recvcounts, rdispls, recvtypes, group.size())})

}  // namespace reprise::interceptor
