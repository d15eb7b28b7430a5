#include "tests/soundness/region_checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/footprint/stream_order.h"

namespace reprise::soundness {
namespace {

using exec::Observation;

// Does the bytes of a copy or a fill for which `is_done(offset)`.
void transfer(const Work& work, Memory& memory, FunctionRef<bool(size_t)> is_done) {
  const auto* copy = std::get_if<Copy>(&work);
  const DeviceRange target = copy != nullptr ? copy->to : std::get<Fill>(work).to;
  const std::span<std::byte> to = memory.bytes(target);
  const std::span<std::byte> from = memory.bytes(copy != nullptr ? copy->from : DeviceRange{});
  for (size_t i = 0; i < to.size(); ++i) {
    if (is_done(i)) to[i] = copy != nullptr ? from[i] : std::get<Fill>(work).value;
  }
}

// The numbers below `count`, in which none comes before a lower one that `precedes` it.
std::vector<size_t> random_order(Dice& dice, size_t count,
                                 FunctionRef<bool(size_t, size_t)> precedes) {
  std::vector<size_t> order;
  std::vector<bool> has_run(count);
  while (order.size() < count) {
    const size_t next = dice.below(count);
    bool can_run = !has_run[next];
    for (size_t earlier = 0; earlier < next; ++earlier)
      can_run &= has_run[earlier] || !precedes(earlier, next);
    if (!can_run) continue;
    has_run[next] = true;
    order.push_back(next);
  }
  return order;
}

class RegionCheck {
 public:
  RegionCheck(Subject& subject, const std::vector<Operation>& operations,
              const RegionOptions& options, RegionTally& tally)
      : subject_(subject),
        operations_(operations),
        options_(options),
        tally_(tally),
        dice_(options.seed),
        region_(options.undo_budget_bytes, options.close_cost_bytes) {
    restart_streams();
  }

  std::vector<Violation> run(Memory memory) {
    for (size_t index = 0; index < operations_.size(); ++index) {
      Undisturbed& run = undisturbed_.emplace_back();
      for (const Work& node : operations_[index].nodes) {
        run.before.push_back(memory);
        run.seen.push_back(perform(subject_, node, memory, options_.max_steps));
        REPRISE_CHECK(run.seen.back().outcome.ok());
      }
      run.after = memory;
      issue(index);
    }
    close();
    return std::move(violations_);
  }

 private:
  // Of one operation.
  struct Undisturbed {
    std::vector<Memory> before;  // Each node.
    std::vector<Observation> seen;
    Memory after;
  };
  struct Member {
    size_t index = 0;
    std::vector<DeviceRange> copy_aside;
    StreamOrder::Point end{};
  };
  // For each member, the bytes of each range that it had copied aside.
  using Copies = std::vector<std::vector<Bytes>>;

  Judgement judge(const Operation& operation) {
    const Memory& memory = undisturbed_[0].after;
    const Overloaded footprint_of{
        [&](const KernelLaunch& it) { return subject_.judge(it, memory).footprint; },
        [](const Copy& it) { return Footprint::copy(it.to, it.from); },
        [](const Fill& it) { return Footprint::fill(it.to); }};
    if (operation.nodes.size() == 1) return {std::visit(footprint_of, operation.nodes[0])};
    // The analysis gets other numbers, which say nothing of the order of the undisturbed run.
    const std::vector<size_t> numbers =
        random_order(dice_, operation.nodes.size(), [](size_t, size_t) { return false; });
    std::vector<Footprint> nodes(numbers.size());
    for (size_t i = 0; i < nodes.size(); ++i)
      nodes[numbers[i]] = std::visit(footprint_of, operation.nodes[i]);
    std::vector<GraphFootprint::Edge> edges = operation.edges;
    for (auto& [from, to] : edges) {
      from = numbers[from];
      to = numbers[to];
    }
    if (options_.tampering.chains_nodes) {
      edges.clear();
      for (uint32_t to = 1; to < nodes.size(); ++to) edges.push_back({to - 1, to});
    }
    GraphFootprint graph(nodes.size(), edges);
    const Judgement& judgement =
        graph.judge([&](uint32_t node) -> const Footprint& { return nodes[node]; });
    return {judgement.footprint, judgement.verdict};
  }

  void restart_streams() {
    order_.clear();
    for (size_t stream = 0; stream < kStreams; ++stream)
      REPRISE_CHECK(order_.add_stream() == stream);
  }

  void issue(size_t index) {
    const Operation& operation = operations_[index];
    const Judgement judgement = judge(operation);
    const Footprint& footprint = judgement.footprint;
    if (judgement.verdict == Verdict::kIdempotent) {
      ++tally_.idempotent_graphs;
      disturb({{index}});  // A region of its own, without copies.
    }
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
    tally_.graphs += operation.nodes.size() > 1;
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
      // The fault may come to light before the region is complete.
      const size_t issued = dice_.percent(70) ? members_.size() : 1 + dice_.below(members_.size());
      disturb({members_.begin(), members_.begin() + issued});
    }
    members_.clear();
    region_.clear();
    restart_streams();
  }

  void report(size_t first, size_t last, std::string_view text) {
    violations_.push_back(
        {Rule::kReplay, fmt::format("operations {} to {}: {}", first, last, text)});
  }

  // A wild read would be a fault, and so a rollback. A wild write could land anywhere, unseen.
  void run_node(size_t index, size_t node, Memory& memory, bool is_cut, bool is_in_order) {
    const Work& work = operations_[index].nodes[node];
    const auto* launch = std::get_if<KernelLaunch>(&work);
    if (launch == nullptr) {
      const uint64_t done = is_cut ? dice_.next() : ~uint64_t{0};
      const uint64_t shift = dice_.between(0, 6);
      return transfer(work, memory, [&](size_t i) { return (done >> (i >> shift) % 64 & 1) != 0; });
    }
    const Observation& usual = undisturbed_[index].seen[node];
    exec::Schedule schedule = random_stop(dice_, usual);
    if (!is_cut) schedule.stop_after_accesses = UINT64_MAX;
    const Observation seen = subject_.run(*launch, memory, schedule);
    // It may be the schedule, and not what was left behind, that breaks the assumption on indices.
    if (seen.stray != Observation::Stray::kWrite || !is_in_order) return;
    const auto strays_anyway = [&](const exec::Schedule& tried) {
      const Memory intact = undisturbed_[index].before[node];
      return subject_.run(*launch, intact, tried).stray != Observation::Stray::kNone;
    };
    if (!strays_anyway(schedule) && !strays_anyway({schedule.seed, schedule.max_steps})) {
      report(index, index, "on what was left behind, " + seen.outcome.detail);
    }
  }

  void run_on_leftovers(size_t index, Memory& memory, bool is_cut) {
    const Operation& operation = operations_[index];
    const std::vector<size_t> order =
        random_order(dice_, operation.nodes.size(), [&](size_t from, size_t to) {
          return std::ranges::any_of(operation.edges, [&](GraphFootprint::Edge it) {
            return it.from == from && it.to == to;
          });
        });
    for (const size_t node : order) {
      run_node(index, node, memory, is_cut && (order.size() == 1 || dice_.percent(50)),
               std::ranges::is_sorted(order));
    }
  }

  static void put_back(const std::vector<Member>& members, const Copies& copies, Memory& memory) {
    for (size_t position = copies.size(); position-- > 0;) {
      for (size_t i = 0; i < copies[position].size(); ++i) {
        std::ranges::copy(copies[position][i],
                          memory.bytes(members[position].copy_aside[i]).begin());
      }
    }
  }

  void disturb(const std::vector<Member>& members) {
    const auto precedes = [&](size_t first, size_t second) {
      const Operation& later = operations_[members[second].index];
      return operations_[members[first].index].stream == later.stream ||
             members[first].index == later.awaited;
    };
    Memory memory = undisturbed_[members[0].index].before[0];
    Copies copies(members.size());
    const size_t victim = dice_.below(members.size());
    for (const size_t position : random_order(dice_, members.size(), precedes)) {
      for (const DeviceRange& range : members[position].copy_aside) {
        const std::span<std::byte> bytes = memory.bytes(range);
        copies[position].emplace_back(bytes.begin(), bytes.end());
      }
      run_on_leftovers(members[position].index, memory, position == victim || dice_.percent(25));
    }
    put_back(members, copies, memory);
    if (dice_.percent(20)) {  // The replay is cut short too.
      for (const Member& member : members)
        run_on_leftovers(member.index, memory, dice_.percent(40));
      put_back(members, copies, memory);
    }
    replay(members.front().index, members.back().index, memory);
  }

  void replay(size_t first, size_t last, Memory& memory) {
    ++tally_.replays;
    for (size_t index = first; index <= last; ++index) {
      for (const Work& node : operations_[index].nodes) {
        const Observation seen = perform(subject_, node, memory, options_.max_steps);
        if (!seen.outcome.ok()) return report(first, last, "in the replay, " + seen.outcome.detail);
      }
    }
    const ByteSet wrong = memory.differences(undisturbed_[last].after);
    if (!wrong.empty())
      report(first, last, "differs from the undisturbed result: " + describe(wrong));
  }

  Subject& subject_;
  const std::vector<Operation>& operations_;
  const RegionOptions& options_;
  RegionTally& tally_;
  Dice dice_;
  Region region_;
  StreamOrder order_;
  std::vector<Member> members_;
  std::vector<Undisturbed> undisturbed_;
  std::vector<Violation> violations_;
};

}  // namespace

Observation perform(const Subject& subject, const Work& work, Memory& memory, uint64_t max_steps) {
  if (const auto* launch = std::get_if<KernelLaunch>(&work))
    return subject.run(*launch, memory, {0, max_steps});
  transfer(work, memory, [](size_t) { return true; });
  return {};
}

std::vector<Violation> check_regions(Subject& subject, const std::vector<Operation>& operations,
                                     const Memory& memory, const RegionOptions& options,
                                     RegionTally& tally) {
  return RegionCheck(subject, operations, options, tally).run(memory);
}

}  // namespace reprise::soundness
