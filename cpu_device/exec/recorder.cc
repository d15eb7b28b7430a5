#include "cpu_device/exec/recorder.h"

#include <algorithm>

namespace reprise::exec {
namespace {

enum Kind : uint32_t {
  kReadFirst = 1,
  kWritten = 2,
  kLoaded = 4,
  kStored = 8,
  kAtomic = 16,
  kBySeveral = 32,
};

enum Topic : uint64_t { kBlockOrder, kWarpOrder, kClock, kMultiprocessor, kProgress };

constexpr uint32_t kMultiprocessors = 16;
// Later barriers of a block are not credited.
constexpr uint32_t kMaxBarriers = (1U << 22) - 1;
constexpr uint32_t kUserMask = (1U << 26) - 1;

// The finaliser of SplitMix64.
uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

uint64_t volume(Dim3 size) { return uint64_t{size.x} * size.y * size.z; }

uint32_t kinds_of(Access access) {
  if (access.is_atomic) return kAtomic | kWritten;
  return access.is_write ? kStored | kWritten : kLoaded;
}

bool may_race(uint32_t kinds) {
  constexpr uint32_t kMixed = kAtomic | kLoaded;
  return (kinds & kBySeveral) != 0 && ((kinds & kStored) != 0 || (kinds & kMixed) == kMixed);
}

}  // namespace

Recorder::Recorder(const Launch& launch, const Schedule& schedule)
    : grid_(launch.grid),
      block_threads_(volume(launch.block)),
      is_cooperative_(launch.is_cooperative),
      schedule_(schedule) {
  const uint64_t blocks =
      schedule.only_blocks.empty() ? volume(grid_) : schedule.only_blocks.size();
  REPRISE_CHECK(blocks < UINT32_MAX && block_threads_ <= 1024);
  REPRISE_CHECK(schedule.only_blocks.empty() || !is_cooperative_);
  barriers_.resize(blocks);
  writes_.resize(is_cooperative_ ? blocks : 1);
  if (schedule.watches_shared_memory) shared_uses_.resize(writes_.size());
}

uint32_t Recorder::number_of(const BlockIndex& block) const {
  const std::vector<BlockIndex>& sample = schedule_.only_blocks;
  if (!sample.empty()) return std::ranges::find(sample, block) - sample.begin();
  return block[0] + grid_.x * (block[1] + grid_.y * block[2]);
}

uint64_t Recorder::choose(uint64_t topic, uint64_t which) const {
  if (schedule_.seed == 0) return 0;
  return scramble(scramble(scramble(schedule_.seed) + topic) + which);
}

std::vector<Recorder::BlockIndex> Recorder::block_order() const {
  if (!schedule_.only_blocks.empty()) return schedule_.only_blocks;
  std::vector<BlockIndex> order;
  order.reserve(barriers_.size());
  for (uint32_t i = 0; i < barriers_.size(); ++i) {
    order.push_back({i % grid_.x, i / grid_.x % grid_.y, i / grid_.x / grid_.y});
    std::swap(order[i], order[i - choose(kBlockOrder, i) % (i + 1)]);
  }
  return order;
}

unsigned Recorder::warp_at(const BlockIndex& block, unsigned position, unsigned warps) const {
  const uint64_t choice = choose(kWarpOrder, number_of(block));
  return (choice / 2 + (choice % 2 == 0 ? position : warps - position)) % warps;
}

uint64_t Recorder::first_tick() const { return choose(kClock, 0) >> 16; }

uint32_t Recorder::multiprocessor_of(const BlockIndex& block) const {
  return choose(kMultiprocessor, number_of(block)) % kMultiprocessors;
}

bool Recorder::admit_block_in_flight() {
  if (accesses_ != schedule_.stop_after_accesses || schedule_.blocks_in_flight == 0) return false;
  const uint64_t progress = choose(kProgress, schedule_.blocks_in_flight--);
  schedule_.stop_after_accesses += progress % (most_in_a_block_ + 1);
  return true;
}

bool Recorder::note_written_byte(uint64_t address, Access access, const Write& now, Use& use,
                                 Write& write) {
  const bool reads = !access.is_write || access.is_atomic;
  if (write.block != now.block) {
    if (reads) use.kinds |= kReadFirst;
    if (access.is_write) write = now;
    return true;
  }
  if (write.thread == now.thread || write.barriers < now.barriers || (use.kinds & kReadFirst) != 0)
    return true;
  const std::tuple rival{address, now.block, uint32_t{now.thread}};
  if (!reads) {
    rival_writes_.insert(rival);
  } else if (!rival_writes_.contains(rival)) {
    use.kinds |= kReadFirst;
  }
  return false;
}

bool Recorder::note_access(const BlockIndex& block, unsigned thread, uint64_t address,
                           Access access) {
  if (accesses_ == schedule_.stop_after_accesses || !note_steps(1)) return false;
  ++accesses_;
  const uint32_t number = number_of(block);
  if (number != latest_block_) {
    accesses_in_block_ = 0;
    if (!is_cooperative_) rival_writes_.clear();
  }
  latest_block_ = number;
  most_in_a_block_ = std::max(most_in_a_block_, ++accesses_in_block_);

  const Write now{number + 1, std::min(barriers_[number], kMaxBarriers), thread};
  const uint32_t user = (number * block_threads_ + thread) & kUserMask;
  Use* const uses = uses_.at(address);
  Write* writes = nullptr;
  // The bytes of an access mostly have one history, and are then dealt with together.
  for (unsigned first = 0, end = 0; first < access.size_bytes; first = end) {
    const Use old_use = uses[first];
    Use use = old_use;
    if (use.kinds == 0) use.user = user;
    use.kinds |= kinds_of(access) | (use.user != user ? kBySeveral : 0U);
    if ((use.kinds & kWritten) == 0) {
      use.kinds |= kReadFirst;
      while (end < access.size_bytes && uses[end] == old_use) uses[end++] = use;
      continue;
    }
    if (writes == nullptr) writes = writes_[is_cooperative_ ? number : 0].at(address);
    const Write old_write = writes[first];
    Write write = old_write;
    const bool spreads = note_written_byte(address + first, access, now, use, write);
    do {
      uses[end] = use;
      writes[end++] = write;
    } while (spreads && end < access.size_bytes && uses[end] == old_use &&
             writes[end] == old_write);
  }
  return true;
}

void Recorder::note_shared_access(const BlockIndex& block, unsigned warp, uint64_t offset,
                                  Access access) {
  const uint32_t number = number_of(block);
  SharedUse* const uses = shared_uses_[is_cooperative_ ? number : 0].at(offset);
  for (SharedUse& use : std::span(uses, access.size_bytes)) {
    const bool is_unset = use.block != number + 1;
    if (is_unset || use.barriers != barriers_[number])
      use = {number + 1, barriers_[number], 0, warp};
    use.kinds |= kinds_of(access) | (use.warp != warp ? kBySeveral : 0U);
    may_race_in_shared_memory_ |= may_race(use.kinds) || (is_unset && (use.kinds & kStored) == 0);
  }
}

bool Recorder::note_steps(uint64_t steps) { return (steps_ += steps) <= schedule_.max_steps; }

void Recorder::note_stray(Access access) {
  stray_ = access.is_write ? Observation::Stray::kWrite : Observation::Stray::kRead;
}

void Recorder::note_barrier(const BlockIndex& block) { ++barriers_[number_of(block)]; }

std::vector<DeviceRange> Recorder::bytes_with(uint32_t kind) const {
  std::vector<DeviceRange> ranges;
  for (const auto& [number, page] : uses_.pages()) {
    for (size_t i = 0; i < page.size(); ++i) {
      if ((page[i].kinds & kind) == 0) continue;
      const DeviceAddress address{number * page.size() + i};
      if (ranges.empty() || ranges.back().end != address) ranges.push_back({address});
      ranges.back().end = address + 1;
    }
  }
  return ranges;
}

Observation Recorder::finish(Outcome outcome) const {
  Observation seen{std::move(outcome), bytes_with(kReadFirst), bytes_with(kWritten), accesses_,
                   steps_};
  seen.may_race = may_race_in_shared_memory_;
  for (const auto& [number, page] : uses_.pages()) {
    seen.may_race |= std::ranges::any_of(page, [](Use use) { return may_race(use.kinds); });
  }
  seen.stray = stray_;
  return seen;
}

}  // namespace reprise::exec
