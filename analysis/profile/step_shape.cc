#include "analysis/profile/step_shape.h"

#include <algorithm>
#include <map>

#include "analysis/footprint/history.h"
#include "analysis/profile/statistics.h"
#include "analysis/profile/steps.h"

namespace reprise::profile {
namespace {

using msg::EffectKind;

// Writes are followed over two steps, or over this many launches: buffers may take turns.
constexpr size_t kLeastLaunchesFollowed = 256;
// A recipe takes time in proportion to the step's length, so a long step has one at this many
// positions, and at as many before counted calls.
constexpr size_t kMostRecipes = 32;
// An effect comes from memory that the application could have damaged.
constexpr uint64_t kMostAllocationBytes = uint64_t{1} << 42;

// The chunks that the store would find changed.
class Memory {
 public:
  explicit Memory(uint64_t chunk_bytes) : chunk_bytes_(chunk_bytes) {}

  [[nodiscard]] uint64_t allocated_bytes() const { return allocated_bytes_; }
  [[nodiscard]] uint64_t written_bytes() const { return written_bytes_; }

  void allocate(uint64_t address, uint64_t size_bytes) {
    if (size_bytes > kMostAllocationBytes || allocations_.contains(address)) return;
    allocations_[address] = {size_bytes, 0, std::vector<bool>(chunks_in(size_bytes))};
    allocated_bytes_ += size_bytes;
  }

  void free(uint64_t address) {
    const auto gone = allocations_.extract(address);
    if (!gone) return;
    allocated_bytes_ -= gone.mapped().size_bytes;
    written_bytes_ -= gone.mapped().written_bytes;
  }

  // Chunks that hold one value are stored once, so a fill takes back the writes to those it covers.
  void write(uint64_t address, uint64_t size_bytes, bool is_fill) {
    auto found = allocations_.upper_bound(address);
    if (found == allocations_.begin()) return;
    auto& [start, allocation] = *--found;
    const uint64_t begin = address - start;
    if (begin >= allocation.size_bytes) return;
    if (!is_fill && allocation.written_bytes == allocation.size_bytes) return;
    const uint64_t end = begin + std::min(size_bytes, allocation.size_bytes - begin);
    written_bytes_ -= allocation.written_bytes;
    for (uint64_t chunk = begin / chunk_bytes_; chunk < chunks_in(end); ++chunk) {
      const uint64_t low = chunk * chunk_bytes_;
      const uint64_t high = std::min(low + chunk_bytes_, allocation.size_bytes);
      if (allocation.written[chunk] != is_fill || (is_fill && (low < begin || high > end)))
        continue;
      allocation.written[chunk] = !is_fill;
      allocation.written_bytes += is_fill ? low - high : high - low;
    }
    written_bytes_ += allocation.written_bytes;
  }

  [[nodiscard]] std::vector<DeviceRange> allocations() const {
    std::vector<DeviceRange> ranges;
    ranges.reserve(allocations_.size());
    for (const auto& [start, allocation] : allocations_)
      ranges.push_back({DeviceAddress{start}, DeviceAddress{start + allocation.size_bytes}});
    return ranges;
  }

  [[nodiscard]] bool is_written(DeviceRange chunk) const {
    const auto& [start, allocation] = *--allocations_.upper_bound(raw(chunk.begin));
    const uint64_t index = (raw(chunk.begin) - start) / chunk_bytes_;
    return index < allocation.written.size() && allocation.written[index];
  }

 private:
  struct Allocation {
    uint64_t size_bytes;
    uint64_t written_bytes;
    std::vector<bool> written;
  };

  [[nodiscard]] uint64_t chunks_in(uint64_t bytes) const {
    return (bytes + chunk_bytes_ - 1) / chunk_bytes_;
  }

  uint64_t chunk_bytes_;
  std::map<uint64_t, Allocation> allocations_;
  uint64_t allocated_bytes_ = 0;
  uint64_t written_bytes_ = 0;
};

DeviceRange range_of(const msg::MemoryEffect& effect) {
  return {DeviceAddress{effect.address}, DeviceAddress{effect.address + effect.size_bytes}};
}

// Follows effects, and says what a cut would cost after them.
class Follower {
 public:
  // Writes count after `written_from` launches, and recipes begin after `remembered_from`.
  Follower(uint64_t chunk_bytes, uint64_t written_from, uint64_t remembered_from)
      : memory_(chunk_bytes),
        chunk_bytes_(chunk_bytes),
        written_from_(written_from),
        remembered_from_(remembered_from) {}

  void follow(const msg::MemoryEffect& effect) {
    if (effect.kind == EffectKind::kAllocate) {
      memory_.allocate(effect.address, effect.size_bytes);
      freed_.erase(range_of(effect));
    } else if (effect.kind == EffectKind::kFree) {
      memory_.free(effect.address);
      freed_.insert(range_of(effect));
    } else if (effect.kind == EffectKind::kWrite || effect.kind == EffectKind::kFill) {
      if (effect.launches > written_from_)
        memory_.write(effect.address, effect.size_bytes, effect.kind == EffectKind::kFill);
    } else if (effect.launches > remembered_from_) {
      remember(effect);
    }
  }

  [[nodiscard]] msg::StepPosition position(bool with_recipe) const {
    msg::StepPosition position{.allocated_bytes = memory_.allocated_bytes(),
                               .written_bytes = memory_.written_bytes()};
    if (!with_recipe) return position;
    // A pool keeps a freed block as it is, but not through a cut.
    History history = history_;
    history.begin_operation(false);
    for (const DeviceRange& range : freed_.ranges()) history.add({range, History::Use::kMayWrite});
    const Recipe recipe = history.recipe(memory_.allocations(), chunk_bytes_);
    position.recipe_operations = recipe.operations.size();
    for (const DeviceRange& chunk : recipe.chunks)
      position.regenerable_bytes += memory_.is_written(chunk) ? chunk.size_bytes() : 0;
    return position;
  }

 private:
  void remember(const msg::MemoryEffect& effect) {
    const DeviceRange range = range_of(effect);
    if (effect.kind == EffectKind::kUnboundedOperation) history_.clear();
    if (effect.kind == EffectKind::kOperation || effect.kind == EffectKind::kRepeatableOperation)
      history_.begin_operation(effect.kind == EffectKind::kRepeatableOperation);
    if (history_.size() == 0) return;
    if (effect.kind == EffectKind::kRead) history_.add({range, History::Use::kRead});
    if (effect.kind == EffectKind::kMayWrite) history_.add({range, History::Use::kMayWrite});
    if (effect.kind == EffectKind::kMustWrite) history_.add({range, History::Use::kMustWrite});
  }

  Memory memory_;
  History history_;
  RangeSet freed_;
  uint64_t chunk_bytes_;
  uint64_t written_from_;
  uint64_t remembered_from_;
};

uint64_t kept_bytes(const msg::StepPosition& position) {
  return position.written_bytes - std::min(position.written_bytes, position.regenerable_bytes);
}

uint64_t step_nanoseconds(std::span<const msg::Span> launches, const Steps& steps) {
  std::vector<double> lengths;
  for (size_t step = 1; step < steps.starts.size(); ++step)
    lengths.push_back(launches[steps.starts[step]].begin - launches[steps.starts[step - 1]].begin);
  return static_cast<uint64_t>(std::clamp(*median(std::move(lengths)), 0.0, 1e15));
}

Steps steps_in(std::span<const msg::Span> launches, const msg::StepShape& known) {
  std::vector<LaunchKey> keys;
  keys.reserve(launches.size());
  for (const msg::Span& launch : launches)
    keys.push_back(LaunchKey::of(launch, keys.empty() ? nullptr : &launch - 1));
  return find_steps(keys, known.positions);
}

}  // namespace

msg::StepShape shape_of(std::span<const msg::Span> launches,
                        std::span<const msg::MemoryEffect> effects, const msg::StepShape& known,
                        uint64_t chunk_bytes) {
  const Steps steps = steps_in(launches, known);
  if (steps.starts.size() < 2) return {};
  // The first steps are left out where they can be: their kernels may not have been analysed yet.
  const size_t followed = std::clamp<size_t>(kLeastLaunchesFollowed / steps.length, 2,
                                             std::max<size_t>(steps.starts.size() / 2, 2));
  const uint64_t followed_from = launches[*(steps.starts.end() - followed)].number;

  msg::StepShape shape{.first_launch = launches[steps.starts.back()].number,
                       .nanoseconds = step_nanoseconds(launches, steps)};
  Follower follower(chunk_bytes, followed_from, launches[*(steps.starts.end() - 2)].number);
  const size_t stride = (steps.length + kMostRecipes - 1) / kMostRecipes;
  size_t calls_planned = 0;
  auto next = effects.begin();
  for (const msg::Span& launch : launches.subspan(steps.starts.back(), steps.length)) {
    std::optional<msg::StepPosition> before_call;
    for (; next != effects.end() && next->launches <= launch.number; ++next) {
      if (next->kind == EffectKind::kCall && next->launches == launch.number && !before_call)
        before_call = follower.position(calls_planned++ < kMostRecipes);
      follower.follow(*next);
    }
    msg::StepPosition position = follower.position(shape.positions.size() % stride == 0);
    position.kernel = launch.name;
    if (before_call && kept_bytes(*before_call) < kept_bytes(position)) {
      position.regenerable_bytes = position.written_bytes - kept_bytes(*before_call);
      position.recipe_operations = before_call->recipe_operations;
      position.before_call = true;
    }
    shape.positions.push_back(position);
  }
  return shape;
}

}  // namespace reprise::profile
