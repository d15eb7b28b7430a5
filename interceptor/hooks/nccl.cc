#include "interceptor/hooks/nccl.h"

#include <cstring>

#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

struct Group {
  int depth = 0;
  std::vector<Join> joins;
  std::vector<Transfer> transfers;
};
thread_local Group group;

// Well above the operators that any NCCL has built in.
constexpr int kFirstScaledSum = 1 << 16;

auto with_scaled_sums(ncclComm_t handle, auto use) {
  const Pass pass;
  const std::lock_guard lock(session().device.turn);
  return use(Communicator::of(handle).scaled_sums);
}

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

std::vector<CountedCall> counted_calls(const Group& calls) {
  std::vector<CountedCall> counted;
  counted.reserve(calls.joins.size() + calls.transfers.size());
  for (const Join& join : calls.joins) {
    counted.push_back(collective_on(join.parent != nullptr ? *join.parent : *join.communicator));
  }
  for (const Transfer& transfer : calls.transfers) {
    const Communicator& on = Communicator::of(transfer.handle);
    if (transfer.role == Transfer::Role::kCollective) {
      counted.push_back(collective_on(on));
    } else if (transfer.peer != on.rank) {
      const bool sending = transfer.role == Transfer::Role::kSend;
      const int from = sending ? on.rank : transfer.peer;
      const int to = sending ? transfer.peer : on.rank;
      counted.push_back({derive_key(derive_key(on.key, from), to), 2, sending ? 0U : 1U});
    }
  }
  return counted;
}

Queue queue_of(const Transfer& transfer) {
  return Queue::of(Communicator::of(transfer.handle).context, transfer.stream, false);
}

void make_way_for(const Transfer& transfer) {
  if (const ScopedContext scope(queue_of(transfer).context);
      session().device.captures.takes(transfer.stream, false)) {
    refuse("a NCCL call in a stream capture", "make NCCL calls outside the graph");
  }
  const DeviceAddress output{reinterpret_cast<uintptr_t>(transfer.output)};
  const DeviceRange written{output, output + transfer.output_count * size_of(transfer.type)};
  in_turn_deferring(
      [&](Device& device) { return device.work.before_exchange(queue_of(transfer), written); });
}

// A group's operations on one stream run together, so they are timed as one. Under the turn.
std::vector<DeviceTimer::Mark> begin_timing(const std::vector<Transfer>& transfers) {
  struct Timed {
    Queue queue;
    std::string_view name;
    msg::Span span{.kind = msg::SpanKind::kTransfer};
  };
  std::vector<Timed> timed;
  for (const Transfer& transfer : transfers) {
    Communicator& on = Communicator::of(transfer.handle);
    const bool is_collective = transfer.role == Transfer::Role::kCollective;
    on.collectives += is_collective;
    if (transfer.name.empty()) continue;
    auto same = std::ranges::find(timed, queue_of(transfer), &Timed::queue);
    if (same == timed.end()) same = timed.insert(same, {queue_of(transfer), transfer.name});
    if (same->name != transfer.name) same->name = "ncclGroup";
    same->span.bytes += static_cast<int64_t>((transfer.output_count + transfer.input_count) *
                                             size_of(transfer.type));
    if (is_collective) same->span.number = CallSpan::collective_number(on.key, on.collectives);
  }
  std::vector<DeviceTimer::Mark> marks;
  marks.reserve(timed.size());
  for (const auto& [queue, name, span] : timed)
    marks.push_back(session().device.profiler.begin_work(queue, span, name));
  return marks;
}

ncclResult_t issue_transfers(const std::vector<Transfer>& transfers) {
  for (const Transfer& transfer : transfers) make_way_for(transfer);
  Device& device = session().device;
  std::unique_lock turn(device.turn);
  device.transfers.begin_issue();
  const std::vector<DeviceTimer::Mark> marks = begin_timing(transfers);
  turn.unlock();
  const ncclResult_t result = in_real_group(
      transfers.size(), [&](size_t i) { return transfers[i].issue(real_of(transfers[i].handle)); });
  for (const Transfer& transfer : transfers) {
    if (result != ncclSuccess) break;
    in_turn_deferring([&](Device&) { return device.transfers.note(queue_of(transfer)); });
  }
  turn.lock();
  for (const DeviceTimer::Mark mark : marks) device.profiler.end_work(mark, result == ncclSuccess);
  device.transfers.end_issue();
  return result;
}

// NCCL finds the members. After a snapshot they join by an id, like those of any communicator.
ncclResult_t split(const Join& join, ncclComm_t* nothing) {
  Communicator* child = join.communicator;
  const ScopedContext scope(join.parent->context);
  return REPRISE_NCCL(ncclCommSplit)(join.parent->real, join.color, join.order,
                                     child != nullptr ? &child->real : nothing,
                                     child != nullptr ? child->real_config() : nullptr);
}

ncclResult_t make_communicators(const std::vector<Join>& joins) {
  std::vector<Communicator*> from_ids;
  std::vector<Join> splits;
  for (const Join& join : joins) {
    join.parent != nullptr ? splits.push_back(join) : from_ids.push_back(join.communicator);
  }
  ncclComm_t nothing = nullptr;
  ncclResult_t result = session().communicators.connect(from_ids);
  if (result != ncclSuccess) return result;
  result = in_real_group(splits.size(), [&](size_t i) { return split(splits[i], &nothing); });
  for (const Join& join : joins) {
    Communicator* made = join.communicator;
    if (made == nullptr || result != ncclSuccess) continue;
    // As a thread's first CUDA call, NCCL has made one.
    if (made->context == nullptr) made->context = current_context();
    result = REPRISE_NCCL(ncclCommCount)(made->real, &made->ranks);
    if (result == ncclSuccess) result = REPRISE_NCCL(ncclCommUserRank)(made->real, &made->rank);
    if (result == ncclSuccess) result = REPRISE_NCCL(ncclCommCuDevice)(made->real, &made->device);
  }
  return result;
}

ncclResult_t flush_unless_grouped() {
  if (group.depth > 0) return ncclSuccess;
  const Group calls = std::exchange(group, {});
  const Pass pass(counted_calls(calls));
  Device& device = session().device;
  ncclResult_t result = ncclSuccess;
  if (!calls.joins.empty()) {
    ++device.joining;
    result = make_communicators(calls.joins);
    --device.joining;
  }
  if (!calls.transfers.empty() &&
      device.injector.fires(msg::InjectionKind::kNccl, session().attachment.block().launches())) {
    result = ncclSystemError;
  }
  if (result == ncclSuccess && !calls.transfers.empty()) result = issue_transfers(calls.transfers);
  return reported(result);
}

}  // namespace

CountedCall collective_on(const Communicator& communicator) {
  return {communicator.key, static_cast<uint32_t>(communicator.ranks),
          static_cast<uint32_t>(communicator.rank)};
}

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
  if (const CallSpan* call = CallSpan::current()) transfer.name = call->name();
  group.transfers.push_back(std::move(transfer));
  return flush_unless_grouped();
}

ncclResult_t submit_reduction(Transfer transfer, ncclRedOp_t op,
                              std::function<ncclResult_t(ncclComm_t, ncclRedOp_t)> issue) {
  if (transfer.handle == nullptr) return ncclInvalidArgument;
  if (op < kFirstScaledSum) {
    transfer.issue = [op, issue = std::move(issue)](ncclComm_t real) { return issue(real, op); };
    return submit_transfer(std::move(transfer));
  }
  // By value: the application may destroy the operator before its group ends.
  const std::optional<ScaledSum> sum = with_scaled_sums(transfer.handle, [&](auto& sums) {
    return sums.contains(op) ? std::optional(sums.at(op)) : std::nullopt;
  });
  if (!sum) return ncclInvalidArgument;
  transfer.issue = [sum = *sum, issue = std::move(issue)](ncclComm_t real) mutable {
    ncclRedOp_t real_op{};
    const ncclResult_t made = REPRISE_NCCL(ncclRedOpCreatePreMulSum)(
        &real_op, sum.on_device != nullptr ? sum.on_device : &sum.scalar, sum.type,
        sum.on_device != nullptr ? ncclScalarDevice : ncclScalarHostImmediate, real);
    if (made != ncclSuccess) return made;
    const ncclResult_t issued = issue(real, real_op);
    REPRISE_NCCL(ncclRedOpDestroy)(real_op, real);
    return issued;
  };
  return submit_transfer(std::move(transfer));
}

ncclResult_t make_scaled_sum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                             ncclScalarResidence_t residence, ncclComm_t handle) {
  if (op == nullptr || scalar == nullptr || handle == nullptr) return ncclInvalidArgument;
  ScaledSum sum{type, residence == ncclScalarDevice ? scalar : nullptr};
  if (sum.on_device == nullptr) std::memcpy(&sum.scalar, scalar, size_of(type));
  return with_scaled_sums(handle, [&](auto& sums) {
    int number = kFirstScaledSum;
    while (!sums.emplace(number, sum).second) ++number;
    *op = static_cast<ncclRedOp_t>(number);
    return ncclSuccess;
  });
}

ncclResult_t end_scaled_sum(ncclRedOp_t op, ncclComm_t handle) {
  if (handle == nullptr) return ncclInvalidArgument;
  return with_scaled_sums(
      handle, [&](auto& sums) { return sums.erase(op) != 0 ? ncclSuccess : ncclInvalidArgument; });
}

ncclResult_t submit_join(const Join& join) {
  group.joins.push_back(join);
  return flush_unless_grouped();
}

}  // namespace reprise::interceptor::hooks
