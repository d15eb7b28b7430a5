#include "cpu_device/exec/scheduler.h"

#include <algorithm>
#include <cfenv>
#include <deque>
#include <numeric>
#include <utility>

#include "cpu_device/exec/lanewise.h"
#include "cpu_device/exec/recorder.h"

namespace reprise::exec {
namespace {

constexpr unsigned kBarriers = 16;
// After this many jumps a group of lanes lets others run, in case it is spinning on them.
constexpr unsigned kJumpsPerTurn = 1024;
// Hardware does not clear shared memory, so a kernel that relies on zeros should not work here.
constexpr std::byte kUninitialised{0xcd};
// Compilers may widen a load to the 16 aligned bytes that hold it.
constexpr uint64_t kWidestAccess = 16;

// The caller's thread may flush subnormals or round another way; a kernel must not notice.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

Mask true_lanes(const uint32_t* predicate) {
  Mask mask = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) mask |= predicate[lane] & kLaneBit[lane];
  return mask;
}

void move_lanes(Warp& warp, Mask lanes, uint32_t pc) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const uint32_t moved = truth((lanes & kLaneBit[lane]) != 0);
    warp.pc[lane] = (pc & moved) | (warp.pc[lane] & ~moved);
  }
}

uint32_t lowest_pc(const Warp& warp, Mask lanes) {
  int32_t lowest = INT32_MAX;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const uint32_t absent = truth((lanes & kLaneBit[lane]) == 0) >> 1;
    lowest = std::min(lowest, static_cast<int32_t>(warp.pc[lane] | absent));
  }
  return lowest;
}

Mask lanes_at(const Warp& warp, uint32_t pc) {
  Mask mask = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    mask |= truth(warp.pc[lane] == pc) & kLaneBit[lane];
  return mask;
}

// Runs `active` together from `pc` until they part, stop, reach `stop_pc` or run out of jumps.
bool run_together(Warp& warp, Mask active, uint32_t pc, uint32_t stop_pc, unsigned& jumps) {
  const Op* const ops = warp.grid.code.ops.data();
  while (pc < stop_pc) {
    const Op& op = ops[pc++];
    Mask lanes = active;
    if (op.guard) {
      lanes &= true_lanes(warp.lanes<uint32_t>(op.guard)) ^ op.guard_flip;
      if (lanes == 0) continue;
    }
    if (op.flow == Flow::kNext) [[likely]] {
      if (!op.run(op, warp, lanes)) return false;
      continue;
    }
    if (++jumps < kJumpsPerTurn && op.flow == Flow::kBranch && lanes == active) {
      pc = op.immediate;
      continue;
    }
    move_lanes(warp, active, pc);
    if (op.run == end_turn) jumps = kJumpsPerTurn;
    if (op.flow == Flow::kRedirect) return op.run(op, warp, lanes);
    move_lanes(warp, lanes, op.immediate);
    return true;
  }
  move_lanes(warp, active, pc);
  return true;
}

// Holds the meeting that `first` waits for, if all are there. Returns the lanes that are there.
Mask try_meeting(Warp& warp, unsigned first) {
  const Op& kind = warp.blocker(first);
  const Mask named = warp.get(kind.sources[0], first);
  const Mask wanted = (named | kLaneBit[first]) & warp.live;
  Meeting meeting;
  for (const unsigned lane : LanesOf{wanted & warp.at_meeting}) {
    const Op& op = warp.blocker(lane);
    if (op.meet != kind.meet || warp.get(op.sources[0], lane) != named) continue;
    meeting.lanes |= kLaneBit[lane];
    meeting.value[lane] = warp.get(op.sources[1], lane);
    meeting.source_lane[lane] = warp.get(op.sources[2], lane);
  }
  if (meeting.lanes == wanted) {
    kind.meet(meeting);
    for (const unsigned lane : LanesOf{wanted}) {
      warp.set(warp.blocker(lane).result, lane, meeting.result[lane]);
    }
    warp.at_meeting &= ~wanted;
  }
  return meeting.lanes;
}

// Gives every lane that can run one turn. Those furthest back go first and stop where others
// stand, which is what brings a divided warp together again.
bool run_warp(Warp& warp) {
  Mask had_turn = 0;
  unsigned jumps = 0;
  while (const Mask ready = warp.runnable() & ~had_turn) {
    const uint32_t pc = lowest_pc(warp, ready);
    const Mask active = ready & lanes_at(warp, pc);
    const uint32_t stop_pc = active == ready ? UINT32_MAX : lowest_pc(warp, ready & ~active);
    if (!run_together(warp, active, pc, stop_pc, jumps)) return false;
    for (Mask rest = warp.at_meeting; rest != 0;) rest &= ~try_meeting(warp, *LanesOf{rest});
    if (jumps >= kJumpsPerTurn) {
      had_turn |= active;
      jumps = 0;
    }
  }
  return true;
}

[[gnu::flatten]] REPRISE_FAST_HOST bool run_warp_on_fast_host(Warp& warp) { return run_warp(warp); }

unsigned volume(Dim3 size) { return size.x * size.y * size.z; }

struct Barrier {
  unsigned arrived_warps = 0;
  unsigned expected_warps = 0;  // 0: all that have not ended.
  uint32_t true_count = 0;
  std::vector<Warp*> waiting;
};

class BlockRunner {
 public:
  explicit BlockRunner(Grid& grid) : grid_(grid), threads_(volume(grid.launch.block)) {}

  // Gives each warp of the grid's current block its first turn.
  bool start() {
    const unsigned warps = round_up(threads_, kLanes) / kLanes;
    unfinished_ = warps;
    resident_ = 0;
    for (Barrier& barrier : barriers_) barrier.arrived_warps = barrier.true_count = 0;
    const Recorder* const recorder = grid_.launch.recorder;
    for (unsigned i = 0; i < warps; ++i) {
      Warp& warp = start_warp(recorder ? recorder->warp_at(grid_.block_index, i, warps) : i);
      if (!advance(warp)) return false;
      if (warp.live != 0) ++resident_;
    }
    return true;
  }

  [[nodiscard]] bool finished() const { return unfinished_ == 0; }

  // Gives each warp that can run one more turn.
  bool resume() {
    bool any_ran = false;
    for (unsigned i = 0; i < resident_; ++i) {
      if (warps_[i].runnable() == 0) continue;
      if (!advance(warps_[i])) return false;
      any_ran = true;
    }
    return any_ran || report_deadlock();
  }

  bool run() {
    bool ok = start();
    while (ok && !finished()) ok = resume();
    return ok;
  }

 private:
  // A warp that ends in its first turn leaves its registers, warm in the cache, to the next.
  Warp& start_warp(unsigned index) {
    if (resident_ == warps_.size()) warps_.emplace_back(grid_);
    Warp& warp = warps_[resident_];
    warp.index = index;
    warp.live = kAllLanes >> (kLanes - std::min(kLanes, threads_ - index * kLanes));
    warp.pc.fill(grid_.code.entry);
    std::fill_n(warp.lanes<uint32_t>(kFrameSlot), kLanes, 0);
    return warp;
  }

  bool cancel() {
    grid_.outcome = {Fault::kCancelled, "kernel " + grid_.kernel.name + " was cancelled"};
    return false;
  }

  bool advance(Warp& warp) {
    const Launch& launch = grid_.launch;
    if (launch.cancel != nullptr && launch.cancel->load(std::memory_order_relaxed)) return cancel();
    if (!(grid_.code.is_for_fast_host ? run_warp_on_fast_host : run_warp)(warp)) return false;
    if (launch.recorder != nullptr &&
        !launch.recorder->note_steps(warp.runnable() != 0 ? kJumpsPerTurn : 1)) {
      return cancel();
    }
    if (warp.live == 0) {
      --unfinished_;
    } else if (warp.at_barrier == warp.live && !arrive(warp)) {
      return false;
    }
    for (Barrier& barrier : barriers_) {
      if (barrier.arrived_warps != 0) release_if_complete(barrier);
    }
    return true;
  }

  bool arrive(Warp& warp) {
    const unsigned first = *LanesOf{warp.live};
    const Op& op = warp.blocker(first);
    const uint64_t number = warp.get(op.sources[0], first);
    if (number >= kBarriers) return warp.fail(Fault::kTrap, op, first, "no such barrier");
    Barrier& barrier = barriers_[number];
    for (const unsigned lane : LanesOf{warp.live}) {
      const Op& own = warp.blocker(lane);
      if (warp.get(own.sources[0], lane) != number) {
        return warp.fail(Fault::kTrap, own, lane, "one warp waits at two barriers");
      }
      barrier.true_count += warp.get(own.sources[2], lane) != 0;
    }
    ++barrier.arrived_warps;
    barrier.expected_warps = round_up(warp.get(op.sources[1], first), kLanes) / kLanes;
    if (op.immediate != 0) {
      warp.at_barrier = 0;
    } else {
      barrier.waiting.push_back(&warp);
    }
    return true;
  }

  void release_if_complete(Barrier& barrier) const {
    const unsigned expected = barrier.expected_warps != 0 ? barrier.expected_warps : unfinished_;
    if (barrier.arrived_warps < expected) return;
    if (grid_.launch.recorder != nullptr && barrier.waiting.size() == unfinished_) {
      grid_.launch.recorder->note_barrier(grid_.block_index);
    }
    for (Warp* warp : barrier.waiting) {
      for (const unsigned lane : LanesOf{warp->live}) {
        warp->set(warp->blocker(lane).result, lane, barrier.true_count);
      }
      warp->at_barrier = 0;
    }
    barrier.waiting.clear();
    barrier.arrived_warps = barrier.true_count = 0;
  }

  bool report_deadlock() {
    Warp& warp = *std::find_if(warps_.begin(), warps_.end(), [](Warp& w) { return w.live != 0; });
    const unsigned lane = *LanesOf{warp.live};
    return warp.fail(Fault::kTrap, warp.blocker(lane), lane, "a wait that can never end");
  }

  Grid& grid_;
  unsigned threads_;
  std::deque<Warp> warps_;
  unsigned resident_ = 0;  // So many of warps_ belong to the current block.
  unsigned unfinished_ = 0;
  std::array<Barrier, kBarriers> barriers_;
};

Grid make_grid(const Code& code, const Kernel& kernel, const Launch& launch,
               const DeviceMemory& memory) {
  Grid grid{code, kernel, launch, memory};
  const uint64_t shared_bytes = uint64_t{code.dynamic_shared_offset} + launch.dynamic_shared_bytes;
  grid.shared.assign(round_up(shared_bytes, kWidestAccess), kUninitialised);
  grid.arguments.assign(launch.arguments.begin(), launch.arguments.begin() + kernel.argument_bytes);
  grid.arguments.resize(round_up(kernel.argument_bytes, kWidestAccess));
  grid.caches.resize(code.cache_count);
  if (launch.recorder != nullptr) grid.clock = launch.recorder->first_tick();

  const Dim3 block = launch.block;
  const unsigned threads = volume(block);
  for (auto& axis : grid.thread_index) axis.resize(round_up(threads, kLanes));
  for (unsigned row = 0; row < block.y * block.z; ++row) {
    const size_t first = size_t{row} * block.x;
    std::iota(&grid.thread_index[0][first], &grid.thread_index[0][first] + block.x, 0U);
    std::fill_n(&grid.thread_index[1][first], block.x, row % block.y);
    std::fill_n(&grid.thread_index[2][first], block.x, row / block.y);
  }
  return grid;
}

// The device's memory, and the grid's barrier.
class WithWorkspace final : public DeviceMemory {
 public:
  explicit WithWorkspace(const DeviceMemory& device) : device_(device) {}

  [[nodiscard]] std::optional<MappedRange> find(DeviceAddress address) const override {
    if (raw(address) - kGridWorkspace >= workspace_.size()) return device_.find(address);
    return MappedRange{DeviceAddress{kGridWorkspace}, workspace_.size(), workspace_.data()};
  }

 private:
  const DeviceMemory& device_;
  alignas(kWidestAccess) mutable std::array<std::byte, kWidestAccess> workspace_{};
};

Outcome run_cooperatively(const Code& code, const Kernel& kernel, const Launch& launch,
                          const DeviceMemory& device) {
  const WithWorkspace memory(device);
  const Dim3 size = launch.grid;
  std::deque<Grid> grids;
  std::deque<BlockRunner> blocks;
  std::vector<Recorder::BlockIndex> order;
  if (launch.recorder != nullptr) order = launch.recorder->block_order();
  for (unsigned i = 0; i < volume(size); ++i) {
    Grid& grid = grids.emplace_back(make_grid(code, kernel, launch, memory));
    grid.block_index = {i % size.x, i / size.x % size.y, i / size.x / size.y};
    if (!order.empty()) grid.block_index = order[i];
    if (!blocks.emplace_back(grid).start()) return std::move(grid.outcome);
  }
  for (bool any_ran = true; std::exchange(any_ran, false);) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (blocks[i].finished()) continue;
      if (!blocks[i].resume()) return std::move(grids[i].outcome);
      any_ran = true;
    }
  }
  return {};
}

Outcome run_in_recorded_order(Grid& grid, Recorder& recorder) {
  std::optional<BlockRunner> runner(grid);
  Outcome outcome;
  for (const Recorder::BlockIndex& block : recorder.block_order()) {
    grid.block_index = block;
    if (runner->run()) continue;
    outcome = std::exchange(grid.outcome, {});
    if (outcome.fault != Fault::kCancelled || !recorder.admit_block_in_flight()) break;
    runner.emplace(grid);  // The warps of the old one stand in the middle of their work.
  }
  return outcome;
}

}  // namespace

bool end_turn(const Op& /*op*/, Warp& /*warp*/, Mask /*lanes*/) { return true; }

bool wait_for_lanes(const Op& /*op*/, Warp& warp, Mask lanes) {
  warp.at_meeting |= lanes;
  return true;
}

bool wait_at_barrier(const Op& /*op*/, Warp& warp, Mask lanes) {
  warp.at_barrier |= lanes;
  return true;
}

Outcome run_grid(const Code& code, const Kernel& kernel, const Launch& launch,
                 const DeviceMemory& memory) {
  const DefaultFloatingPoint environment;
  if (launch.is_cooperative) return run_cooperatively(code, kernel, launch, memory);
  Grid grid = make_grid(code, kernel, launch, memory);
  if (launch.recorder != nullptr) return run_in_recorded_order(grid, *launch.recorder);
  BlockRunner runner(grid);
  auto& [x, y, z] = grid.block_index;
  for (z = 0; z < launch.grid.z; ++z) {
    for (y = 0; y < launch.grid.y; ++y) {
      for (x = 0; x < launch.grid.x; ++x) {
        if (!runner.run()) return std::move(grid.outcome);
      }
    }
  }
  return {};
}

}  // namespace reprise::exec
