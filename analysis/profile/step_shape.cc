#include "analysis/profile/step_shape.h"

#include <algorithm>
#include <map>

#include "analysis/profile/steps.h"

namespace reprise::profile {
namespace {

using msg::EffectKind;

// Writes are followed over two steps, or over this many launches: buffers may take turns.
constexpr size_t kLeastLaunchesFollowed = 256;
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

Steps steps_in(std::span<const msg::Span> launches, const msg::StepShape& known) {
  std::vector<LaunchKey> keys;
  keys.reserve(launches.size());
  for (const msg::Span& launch : launches)
    keys.push_back(LaunchKey::of(launch, keys.empty() ? nullptr : &launch - 1));
  std::vector<uint64_t> kernels;
  kernels.reserve(known.positions.size());
  for (const msg::StepPosition& position : known.positions) kernels.push_back(position.kernel);
  return find_steps(keys, kernels);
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

  msg::StepShape shape{.first_launch = launches[steps.starts.back()].number};
  Memory memory(chunk_bytes);
  auto next = effects.begin();
  for (const msg::Span& launch : launches.subspan(steps.starts.back(), steps.length)) {
    for (; next != effects.end() && next->launches <= launch.number; ++next) {
      if (next->kind == EffectKind::kAllocate) {
        memory.allocate(next->address, next->size_bytes);
      } else if (next->kind == EffectKind::kFree) {
        memory.free(next->address);
      } else if (next->launches > followed_from) {
        memory.write(next->address, next->size_bytes, next->kind == EffectKind::kFill);
      }
    }
    shape.positions.push_back({launch.name, memory.allocated_bytes(), memory.written_bytes()});
  }
  return shape;
}

}  // namespace reprise::profile
