#include "interceptor/hooks/nccl.h"

#include <cstring>

#include "common/base/random.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

struct Group {
  int depth = 0;
  std::vector<Communicator*> joins;
  std::vector<Transfer> transfers;
};
thread_local Group group;

size_t size_of(ncclDataType_t type) {
  switch (type) {
    case ncclFloat16:
    case ncclBfloat16:
      return 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
      return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
      return 8;
    default:
      return 1;
  }
}

CountedCall collective_on(const Communicator& communicator) {
  return {communicator.key, static_cast<uint32_t>(communicator.ranks)};
}

std::vector<CountedCall> counted_calls(const Group& calls) {
  std::vector<CountedCall> counted;
  counted.reserve(calls.joins.size() + calls.transfers.size());
  for (const Communicator* join : calls.joins) counted.push_back(collective_on(*join));
  for (const Transfer& transfer : calls.transfers) {
    const Communicator& on = Communicator::of(transfer.handle);
    if (transfer.role == Transfer::Role::kCollective) {
      counted.push_back(collective_on(on));
    } else if (transfer.peer != on.rank) {
      const bool sending = transfer.role == Transfer::Role::kSend;
      const int from = sending ? on.rank : transfer.peer;
      const int to = sending ? transfer.peer : on.rank;
      counted.push_back({derive_key(derive_key(on.key, from), to), 2});
    }
  }
  return counted;
}

// Errors that are no misuse go to the coordinator first, which mostly rolls the job back.
ncclResult_t reported(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInvalidArgument || result == ncclInvalidUsage) {
    return result;
  }
  Session& own = session();
  const std::lock_guard lock(own.device.turn);
  own.link.decide(own.device.work.describe(msg::FaultKind::kNccl, result,
                                           REPRISE_NCCL(ncclGetErrorString)(result)));
  return result;
}

Queue queue_of(const Transfer& transfer) {
  return Queue::of(Communicator::of(transfer.handle).context, transfer.stream, false);
}

void make_way_for(const Transfer& transfer) {
  const DeviceAddress output{reinterpret_cast<uintptr_t>(transfer.output)};
  const DeviceRange written{output, output + transfer.output_count * size_of(transfer.type)};
  // A fault that is handed over is sticky, or is the result that the application was to have.
  in_turn([&](Device& device) { return device.work.before_exchange(queue_of(transfer), written); });
}

ncclResult_t issue_transfers(const std::vector<Transfer>& transfers) {
  for (const Transfer& transfer : transfers) make_way_for(transfer);
  if (transfers.size() == 1) return transfers[0].issue(real_of(transfers[0].handle));

  static const auto start = REPRISE_NCCL(ncclGroupStart);
  static const auto end = REPRISE_NCCL(ncclGroupEnd);
  ncclResult_t result = start();
  if (result != ncclSuccess) return result;
  for (const Transfer& transfer : transfers) {
    if (result == ncclSuccess) result = transfer.issue(real_of(transfer.handle));
  }
  const ncclResult_t ended = end();
  return result == ncclSuccess ? ended : result;
}

ncclResult_t flush_unless_grouped() {
  if (group.depth > 0) return ncclSuccess;
  const Group calls = std::exchange(group, {});
  const Pass pass(counted_calls(calls));
  if (calls.joins.size() > 1) {
    refuse("making several NCCL communicators in one group",
           "run a rank for each GPU, and call ncclCommInitRank outside a group");
  }
  ncclResult_t result = ncclSuccess;
  for (Communicator* join : calls.joins) {
    result = session().communicators.connect(*join);
    // As a thread's first CUDA call, NCCL has made one.
    if (join->context == nullptr) join->context = current_context();
  }
  if (result == ncclSuccess && !calls.transfers.empty()) result = issue_transfers(calls.transfers);
  for (const Transfer& transfer : calls.transfers) {
    if (result != ncclSuccess) break;
    in_turn([&](Device& device) { return device.transfers.note(queue_of(transfer)); });
  }
  return reported(result);
}

}  // namespace

ncclResult_t open_group() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t close_group() {
  if (group.depth == 0) return ncclInvalidUsage;
  --group.depth;
  return flush_unless_grouped();
}

ncclResult_t submit_transfer(Transfer transfer) {
  if (transfer.handle == nullptr) return ncclInvalidArgument;
  if (transfer.peer < 0 || transfer.peer >= Communicator::of(transfer.handle).ranks) {
    return ncclInvalidArgument;
  }
  group.transfers.push_back(std::move(transfer));
  return flush_unless_grouped();
}

// A real id holds a listening socket. Ours is only a name.
ncclResult_t make_unique_id(ncclUniqueId* id) {
  if (id == nullptr) return ncclInvalidArgument;
  const uint64_t key = random_u64();
  *id = {};
  std::memcpy(id->internal, &key, sizeof key);
  return ncclSuccess;
}

ncclResult_t make_communicator(ncclComm_t* handle, int ranks, const ncclUniqueId& id, int rank,
                               const ncclConfig_t* config) {
  if (handle == nullptr || rank < 0 || rank >= ranks) return ncclInvalidArgument;
  Communicator communicator{.ranks = ranks, .rank = rank};
  std::memcpy(&communicator.key, id.internal, sizeof communicator.key);
  if (config != nullptr) {
    // The application may have been built with a shorter struct, or a longer one.
    ncclConfig_t& own = communicator.config.emplace(ncclConfig_t NCCL_CONFIG_INITIALIZER);
    std::memcpy(&own, config, std::min(config->size, sizeof own));
    own.size = std::min(own.size, sizeof own);
    own.commName = nullptr;
    if (own.netName != nullptr) communicator.net_name = own.netName;
    if (own.blocking == 0) refuse("a non-blocking NCCL communicator", "set `blocking` to 1");
  }
  {
    const Pass pass;
    communicator.context = current_context();
    session().device.initialized = true;  // NCCL starts the driver out of our sight.
    group.joins.push_back(&session().communicators.add(std::move(communicator)));
  }
  *handle = group.joins.back()->handle();
  return flush_unless_grouped();
}

ncclResult_t end_communicator(ncclComm_t handle, bool destroy, ncclResult_t (*real)(ncclComm_t)) {
  if (handle == nullptr) return ncclSuccess;
  Communicator& communicator = Communicator::of(handle);
  // Counted, or a cut could find it gone on one member and have the others make it again.
  const CountedCall call = collective_on(communicator);
  const Pass pass(std::span(&call, 1));
  const ncclResult_t result = communicator.real == nullptr ? ncclSuccess : real(communicator.real);
  communicator.finalized = true;
  if (destroy) session().communicators.remove(communicator);
  return reported(result);
}

}  // namespace reprise::interceptor::hooks
