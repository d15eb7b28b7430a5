#include "analysis/profile/steps.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>

namespace reprise::profile {
namespace {

// A kernel that comes once in a step marks it. If none does, some longer run of launches does.
constexpr size_t kMarkLengths[] = {1, 2, 4, 16, 128};
// The search is in the longest stretch that has no break, and in no more than this of it.
constexpr size_t kMostSearched = 1 << 17;
constexpr size_t kMostChanges = 1 << 16;
// Of a sequence, the share that steps must cover; and that at which sizes are taken to tell them.
constexpr double kLeastShare = 0.25;
constexpr double kGoodShare = 0.6;
// A shorter step is preferred if it covers this much of what the best does.
constexpr double kAsGood = 0.97;

constexpr uint64_t kModulus = (uint64_t{1} << 61) - 1;
constexpr uint64_t kBase = 0x1d2f3a9c5b7e4183 % kModulus;

uint64_t times(uint64_t left, uint64_t right) {
  const unsigned __int128 product = static_cast<unsigned __int128>(left) * right;
  const uint64_t sum = static_cast<uint64_t>(product >> 61) + (product & kModulus);
  return sum >= kModulus ? sum - kModulus : sum;
}

// Hashes any run of launches in constant time.
class Sequence {
 public:
  Sequence(std::span<const LaunchKey> launches, bool by_shape) {
    prefixes_.reserve(launches.size() + 1);
    for (const LaunchKey& launch : launches) {
      const uint64_t key = launch.kernel + (by_shape ? launch.shape * 0x9e3779b97f4a7c15 : 0);
      prefixes_.push_back((times(prefixes_.back(), kBase) + key % kModulus) % kModulus);
    }
    while (powers_.size() <= std::min(launches.size(), kMostSearched))
      powers_.push_back(times(powers_.back(), kBase));
  }

  [[nodiscard]] uint64_t hash(size_t start, size_t length) const {
    const uint64_t before = times(prefixes_[start], powers_[length]);
    return (prefixes_[start + length] + kModulus - before) % kModulus;
  }

 private:
  std::vector<uint64_t> prefixes_{0};
  std::vector<uint64_t> powers_{1};
};

struct Stretch {
  size_t begin = 0;
  size_t end = 0;
};

std::vector<Stretch> stretches_of(std::span<const LaunchKey> launches) {
  std::vector<Stretch> stretches;
  for (size_t index = 0; index < launches.size(); ++index) {
    if (index == 0 || !launches[index].follows) stretches.push_back({index});
    stretches.back().end = index + 1;
  }
  return stretches;
}

struct Cycle {
  size_t start = 0;
  size_t length = 0;
  size_t covered = 0;
};

// What lies between two occurrences of a mark is a cycle if the same follows at once.
void add_cycles(const Sequence& sequence, Stretch within, size_t mark_length,
                std::vector<Cycle>& cycles) {
  struct Mark {
    size_t last = 0;
    size_t covered_to = 0;
  };
  std::unordered_map<uint64_t, Mark> marks;
  std::unordered_map<uint64_t, Cycle> found;  // By mark and contents.
  for (size_t at = within.begin; at + mark_length <= within.end; ++at) {
    const auto [entry, is_new] = marks.try_emplace(sequence.hash(at, mark_length), Mark{at});
    Mark& mark = entry->second;
    const size_t start = std::exchange(mark.last, at);
    const size_t length = at - start;
    if (is_new || at + length > within.end || found.size() == kMostChanges) continue;
    const uint64_t contents = sequence.hash(start, length);
    if (contents != sequence.hash(at, length)) continue;
    Cycle& cycle = found.try_emplace(contents + entry->first, start, length).first->second;
    cycle.covered += at + length - std::max(start, mark.covered_to);
    mark.covered_to = at + length;
  }
  for (const auto& [key, cycle] : found) cycles.push_back(cycle);
}

Cycle best_cycle(const Sequence& sequence, Stretch within) {
  std::vector<Cycle> cycles;
  for (const size_t length : kMarkLengths) add_cycles(sequence, within, length, cycles);
  if (cycles.empty()) return {};
  const size_t most = std::ranges::max(cycles, {}, &Cycle::covered).covered;
  std::erase_if(cycles, [&](const Cycle& it) { return it.covered < kAsGood * most; });
  return std::ranges::min(cycles, {},
                          [](const Cycle& it) { return std::pair(it.length, it.start); });
}

std::vector<size_t> occurrences(const Sequence& sequence, const std::vector<Stretch>& stretches,
                                size_t start, size_t length) {
  const uint64_t step = sequence.hash(start, length);
  std::vector<size_t> starts;
  for (const auto [begin, end] : stretches) {
    for (size_t at = begin; at + length <= end;) {
      const bool found = sequence.hash(at, length) == step;
      if (found) starts.push_back(at);
      at += found ? length : 1;
    }
  }
  return starts;
}

// Moves back from where the cycle first occurs, for as long as the launches before repeat it.
size_t first_repeat(std::span<const LaunchKey> launches, const Sequence& sequence, size_t start,
                    size_t length) {
  while (start > 0 && launches[start].follows &&
         sequence.hash(start - 1, 1) == sequence.hash(start - 1 + length, 1))
    --start;
  return start;
}

std::optional<size_t> known_start(std::span<const LaunchKey> launches, const Cycle& cycle,
                                  std::span<const uint64_t> known) {
  if (known.size() != cycle.length) return std::nullopt;
  std::vector<uint64_t> twice;
  for (const LaunchKey& launch : launches.subspan(cycle.start, 2 * cycle.length))
    twice.push_back(launch.kernel);
  const auto found = std::search(twice.begin(), twice.end(),
                                 std::boyer_moore_searcher(known.begin(), known.end()));
  if (found == twice.end()) return std::nullopt;
  return cycle.start + (found - twice.begin());
}

Steps find_by(std::span<const LaunchKey> launches, std::span<const uint64_t> known, bool by_shape,
              double least_share) {
  const std::vector<Stretch> stretches = stretches_of(launches);
  Stretch searched = std::ranges::max(stretches, {}, [](Stretch it) { return it.end - it.begin; });
  searched.begin = std::max(searched.begin + kMostSearched, searched.end) - kMostSearched;
  const Sequence sequence(launches, by_shape);
  const Cycle cycle = best_cycle(sequence, searched);
  if (cycle.length == 0 || cycle.covered < least_share * (searched.end - searched.begin)) return {};
  std::optional<size_t> start = known_start(launches, cycle, known);
  if (!start) {
    const size_t first = occurrences(sequence, stretches, cycle.start, cycle.length).front();
    start = first_repeat(launches, sequence, first, cycle.length);
  }
  return {cycle.length, occurrences(sequence, stretches, *start, cycle.length)};
}

}  // namespace

Steps find_steps(std::span<const LaunchKey> launches, std::span<const msg::StepPosition> known) {
  if (launches.empty()) return {};
  std::vector<uint64_t> kernels(known.size());
  std::ranges::transform(known, kernels.begin(), &msg::StepPosition::kernel);
  Steps steps = find_by(launches, kernels, true, kGoodShare);
  return steps.length != 0 ? steps : find_by(launches, kernels, false, kLeastShare);
}

}  // namespace reprise::profile
