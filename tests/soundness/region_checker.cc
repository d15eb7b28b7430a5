#include "tests/soundness/region_checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/footprint/stream_order.h"

namespace reprise::soundness {
namespace {

using exec::Observation;

// Does the bytes of a copy or a fill for which `is_done(offset)`.
template <typename IsDone>
void transfer(const Operation& operation, Memory& memory, IsDone is_done) {
  const auto* copy = std::get_if<Copy>(&operation.work);
  const auto* fill = std::get_if<Fill>(&operation.work);
  const std::span<std::byte> to = memory.bytes(copy != nullptr ? copy->to : fill->to);
  const std::span<std::byte> from = memory.bytes(copy != nullptr ? copy->from : DeviceRange{});
  for (size_t i = 0; i < to.size(); ++i) {
    if (is_done(i)) to[i] = copy != nullptr ? from[i] : fill->value;
  }
}

class RegionCheck {
 public:
  RegionCheck(Subject& subject, const std::vector<Operation>& operations, const Memory& memory,
              const RegionOptions& options, RegionTally& tally)
      : subject_(subject),
        operations_(operations),
        options_(options),
        tally_(tally),
        dice_(options.seed),
        region_(options.undo_budget_bytes, options.close_cost_bytes),
        states_{memory} {
    restart_streams();
  }

  std::vector<Violation> run() {
    for (size_t index = 0; index < operations_.size(); ++index) {
      issue(index);
      Memory memory = states_.back();
      seen_.push_back(perform(subject_, operations_[index], memory, options_.max_steps));
      REPRISE_CHECK(seen_.back().outcome.ok());
      states_.push_back(std::move(memory));
    }
    close();
    return std::move(violations_);
  }

 private:
  struct Member {
    size_t index = 0;
    std::vector<DeviceRange> copy_aside;
    StreamOrder::Point end{};
  };
  // For each member, the bytes of each range that it had copied aside.
  using Copies = std::vector<std::vector<Bytes>>;

  Footprint footprint_of(const Operation& operation) {
    return std::visit(
        Overloaded{[&](const KernelLaunch& it) { return subject_.judge(it, states_[0]).footprint; },
                   [](const Copy& it) { return Footprint::copy(it.to, it.from); },
                   [](const Fill& it) { return Footprint::fill(it.to); }},
        operation.work);
  }

  void restart_streams() {
    order_.clear();
    for (size_t stream = 0; stream < kStreams; ++stream)
      REPRISE_CHECK(order_.add_stream() == stream);
  }

  void issue(size_t index) {
    const Operation& operation = operations_[index];
    const Footprint footprint = footprint_of(operation);
    for (const Member& member : members_) {
      if (member.index == operation.awaited) order_.wait(operation.stream, member.end);
    }
    if (footprint.bounded && order_.races(operation.stream, footprint) &&
        !options_.tampering.ignores_races)
      close();
    Region::Plan plan = region_.plan(footprint);
    if (options_.tampering.plan) options_.tampering.plan(plan);
    if (plan.close_first) close();
    if (!plan.protectable) {
      ++tally_.unprotected_operations;
      return;
    }
    region_.add(footprint, plan);
    order_.add(operation.stream, footprint);
    members_.push_back({index, plan.copy_aside, order_.end_of(operation.stream)});
    tally_.copied_bytes += plan.copy_bytes;
    tally_.skipped_bytes += plan.skipped_bytes;
  }

  void close() {
    if (members_.empty()) return;
    std::set<size_t> streams;
    for (const Member& member : members_) streams.insert(operations_[member.index].stream);
    ++tally_.regions;
    tally_.operations += members_.size();
    tally_.regions_on_several_streams += streams.size() > 1;
    for (unsigned i = 0; i < options_.disturbances && violations_.empty(); ++i) {
      disturb(dice_.percent(70) ? members_.size() : 1 + dice_.below(members_.size()));
    }
    members_.clear();
    region_.clear();
    restart_streams();
  }

  // Positions of the first `count` members, in an order that streams and events allow.
  std::vector<size_t> device_order(size_t count) {
    std::vector<size_t> order;
    std::vector<bool> has_run(count);
    while (order.size() < count) {
      const size_t position = dice_.below(count);
      const Operation& operation = operations_[members_[position].index];
      bool can_run = !has_run[position];
      for (size_t earlier = 0; earlier < position; ++earlier) {
        const size_t index = members_[earlier].index;
        can_run &= has_run[earlier] ||
                   (operations_[index].stream != operation.stream && index != operation.awaited);
      }
      if (!can_run) continue;
      has_run[position] = true;
      order.push_back(position);
    }
    return order;
  }

  void report(size_t count, std::string_view text) {
    violations_.push_back(
        {Rule::kReplay, fmt::format("the region of operations {} to {}: {}", members_[0].index,
                                    members_[count - 1].index, text)});
  }

  // A wild read would be a fault, and so a rollback. A wild write could land anywhere, unseen.
  void run_on_leftovers(size_t position, Memory& memory, bool is_cut) {
    const size_t index = members_[position].index;
    const auto* launch = std::get_if<KernelLaunch>(&operations_[index].work);
    if (launch == nullptr) {
      const uint64_t done = is_cut ? dice_.next() : ~uint64_t{0};
      const uint64_t shift = dice_.between(0, 6);
      return transfer(operations_[index], memory,
                      [&](size_t i) { return (done >> (i >> shift) % 64 & 1) != 0; });
    }
    exec::Schedule schedule = random_stop(dice_, seen_[index]);
    if (!is_cut) schedule.stop_after_accesses = UINT64_MAX;
    const Observation seen = subject_.run(*launch, memory, schedule);
    if (seen.stray != Observation::Stray::kWrite || seen_[index].may_race) return;
    // It may be the schedule, and not the leftovers, that makes the launch break the assumption.
    const Memory intact = states_[index];
    if (subject_.run(*launch, intact, {schedule.seed, schedule.max_steps}).outcome.ok()) {
      report(position + 1, "on what was left behind, " + seen.outcome.detail);
    }
  }

  void put_back(const Copies& copies, Memory& memory) {
    for (size_t position = copies.size(); position-- > 0;) {
      for (size_t i = 0; i < copies[position].size(); ++i) {
        std::ranges::copy(copies[position][i],
                          memory.bytes(members_[position].copy_aside[i]).begin());
      }
    }
  }

  // The fault comes to light when `count` operations have been issued.
  void disturb(size_t count) {
    Memory memory = states_[members_[0].index];
    Copies copies(count);
    const size_t victim = dice_.below(count);
    for (const size_t position : device_order(count)) {
      for (const DeviceRange& range : members_[position].copy_aside) {
        const std::span<std::byte> bytes = memory.bytes(range);
        copies[position].emplace_back(bytes.begin(), bytes.end());
      }
      run_on_leftovers(position, memory, position == victim || dice_.percent(25));
    }
    put_back(copies, memory);
    if (dice_.percent(20)) {  // The replay is cut short too.
      for (size_t position = 0; position < count; ++position)
        run_on_leftovers(position, memory, dice_.percent(40));
      put_back(copies, memory);
    }
    ++tally_.replays;
    for (size_t position = 0; position < count; ++position) {
      const Observation seen =
          perform(subject_, operations_[members_[position].index], memory, options_.max_steps);
      if (!seen.outcome.ok()) return report(count, "in the replay, " + seen.outcome.detail);
    }
    const ByteSet wrong = memory.differences(states_[members_[count - 1].index + 1]);
    if (!wrong.empty()) report(count, "differs from the undisturbed result: " + describe(wrong));
  }

  Subject& subject_;
  const std::vector<Operation>& operations_;
  const RegionOptions& options_;
  RegionTally& tally_;
  Dice dice_;
  Region region_;
  StreamOrder order_;
  std::vector<Member> members_;
  std::vector<Memory> states_;     // Before each operation, undisturbed.
  std::vector<Observation> seen_;  // Of each operation, undisturbed.
  std::vector<Violation> violations_;
};

}  // namespace

Observation perform(const Subject& subject, const Operation& operation, Memory& memory,
                    uint64_t max_steps) {
  if (const auto* launch = std::get_if<KernelLaunch>(&operation.work)) {
    return subject.run(*launch, memory, {0, max_steps});
  }
  transfer(operation, memory, [](size_t) { return true; });
  return {};
}

std::vector<Violation> check_regions(Subject& subject, const std::vector<Operation>& operations,
                                     const Memory& memory, const RegionOptions& options,
                                     RegionTally& tally) {
  return RegionCheck(subject, operations, memory, options, tally).run();
}

}  // namespace reprise::soundness
