// MPI's non-blocking collectives, as messages between the members. MPI's own could be neither
// abandoned nor stored, and one member may finish such a call before another has begun it; messages
// in flight are already part of a checkpoint.
//
// A rank that gets the result of a reduction receives every operand, and combines them in the order
// that Open MPI's libnbc does by default, which gives its bits.
#include <bit>

#include "common/protocol/counted_call.h"
#include "interceptor/mpi/request.h"

namespace reprise::interceptor {
namespace {

using mpi::Operation;

constexpr uint64_t kTags = 1 << 30;
// From this size libnbc takes an all-reduce for large.
constexpr int64_t kLargeBytes = 65536;

// In which order the operands of a reduction meet.
struct Order {
  enum { kLine, kTree, kPairsThenTree } shape;
  int first = 0;  // This rank changes places with rank 0.
};

Order order_of(const Collective& call, int members) {
  const bool commutes = call.reduction->commutes();
  const int64_t count = call.receive.count;
  const bool can_halve = commutes && count >= std::bit_floor<unsigned>(members);
  switch (call.operation) {
    case Operation::kScan:
    case Operation::kExscan:
      return {Order::kLine};
    case Operation::kAllreduce: {
      const bool large = count * call.receive.type->size_bytes >= kLargeBytes;
      if (members < 4 || !large || !commutes || call.send.in_place) return {Order::kTree};
      if (can_halve) return {Order::kPairsThenTree};
      break;
    }
    case Operation::kReduce:
      if (members > 2 && can_halve) return {Order::kPairsThenTree};
      if (members > 4 || members <= 2 || !commutes ||
          count * call.receive.type->size_bytes < kLargeBytes) {
        return {Order::kTree, commutes ? call.root : 0};
      }
      break;
    default:
      return {Order::kTree};
  }
  refuse("a non-blocking reduction of 64 KiB or more in fewer elements than ranks",
         "use the blocking call");
}

// Combines the first `pairs` pairs of neighbours.
void combine_pairs(const Reduction& reduction, std::vector<Bytes>& operands, size_t pairs) {
  std::vector<Bytes> results;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (i < 2 * pairs && i % 2 == 0) {
      reduction.combine(operands[i], operands[i + 1]);
    } else {
      results.push_back(std::move(operands[i]));
    }
  }
  operands = std::move(results);
}

Bytes reduce(const Reduction& reduction, std::vector<Bytes> operands, Order order) {
  std::swap(operands[0], operands[order.first]);
  if (order.shape == Order::kPairsThenTree) {
    combine_pairs(reduction, operands, operands.size() - std::bit_floor(operands.size()));
  }
  while (operands.size() > 1) {
    combine_pairs(reduction, operands, order.shape == Order::kLine ? 1 : operands.size() / 2);
  }
  return std::move(operands.front());
}

class Plan {
 public:
  Plan(MpiCommunicator& comm, const Collective& call, Request& request)
      : comm_(comm),
        call_(call),
        request_(request),
        tag_(static_cast<int>(comm.nonblocking_collectives++ % kTags)) {}

  void move_data() {
    const MpiBuffer& in = call_.send;
    const MpiBuffer& out = call_.receive;
    const int root = call_.root;
    const bool is_root = comm_.rank == root;
    const bool in_place = in.in_place || out.in_place;
    for (int peer = 0; peer < comm_.size(); ++peer) {
      if (in_place && peer == comm_.rank) continue;
      switch (call_.operation) {
        case Operation::kBarrier:
          send(peer, {});
          receive(peer, {});
          break;
        case Operation::kBcast:
          if (is_root && peer != root) send(peer, out.part(0));
          if (!is_root && peer == root) receive(peer, out.part(0));
          break;
        case Operation::kGather:
        case Operation::kGatherv:
          if (peer == root) send(peer, in.part(0));
          if (is_root) receive(peer, out.part(peer));
          break;
        case Operation::kScatter:
        case Operation::kScatterv:
          if (is_root) send(peer, in.part(peer));
          if (peer == root) receive(peer, out.part(0));
          break;
        case Operation::kAllgather:
        case Operation::kAllgatherv:
          send(peer, in_place ? out.part(comm_.rank) : in.part(0));
          receive(peer, out.part(peer));
          break;
        default:
          send(peer, (in_place ? out : in).part(peer));
          receive(peer, out.part(peer));
      }
    }
  }

  void reduce_data() {
    const Reduction& reduction = *call_.reduction;
    const Order order = order_of(call_, comm_.size());
    const Block input = (call_.send.in_place ? call_.receive : call_.send).blocks.front();
    const bool scatters = call_.operation == Operation::kReduceScatter ||
                          call_.operation == Operation::kReduceScatterBlock;
    int64_t first = 0;
    for (int peer = 0; peer < comm_.size(); ++peer) {
      const int64_t count =
          call_.receive.counts.empty() ? call_.receive.count : call_.receive.counts[peer];
      if (comm_.rank < operands_of(peer)) send(peer, reduction.operand(input.slice(first, count)));
      if (scatters) first += count;
    }
    if (operands_of(comm_.rank) == 0) return;

    const Block result =
        reduction.operand(call_.receive.blocks.front().slice(0, call_.receive.count));
    const auto operands =
        std::make_shared<std::vector<Bytes>>(operands_of(comm_.rank), Bytes(result.size_bytes()));
    for (int peer = 0; peer < operands_of(comm_.rank); ++peer)
      receive(peer, Block::of((*operands)[peer]));
    request_.finish = [=] { result.unpack(reduce(reduction, std::move(*operands), order)); };
  }

 private:
  // The result of `rank` is made of the operands of this many ranks, from the first.
  [[nodiscard]] int operands_of(int rank) const {
    if (call_.operation == Operation::kScan) return rank + 1;
    if (call_.operation == Operation::kExscan) return rank;
    return call_.operation != Operation::kReduce || rank == call_.root ? comm_.size() : 0;
  }

  // Under a key of their own, which the application's receives never match.
  [[nodiscard]] Route route(int peer) const {
    return {derive_key(comm_.key, UINT64_MAX), comm_.members[peer], tag_};
  }
  void send(int peer, const Block& block) {
    request_.send(route(peer), block, mpi::SendMode::kStandard);
  }
  void receive(int peer, const Block& block) { request_.receive(route(peer), block); }

  const MpiCommunicator& comm_;
  const Collective& call_;
  Request& request_;
  int tag_;
};

}  // namespace

Request start_collective(MPI_Comm handle, const Collective& collective) {
  MpiCommunicator& comm = communicator(handle);
  require(collective.root >= 0 && collective.root < comm.size(), MPI_ERR_ROOT);
  Request request(handle);
  request.collective = true;
  Plan plan(comm, collective, request);
  collective.reduction ? plan.reduce_data() : plan.move_data();
  return request;
}

}  // namespace reprise::interceptor
