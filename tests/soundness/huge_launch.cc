#include "tests/soundness/huge_launch.h"

#include <algorithm>

namespace reprise::soundness {
namespace {

constexpr uint64_t kHalfZoneBytes = uint64_t{1} << 43;
constexpr uint32_t kMaxGridHeight = 65535;

LaunchShape huge_shape(Dice& dice, const GeneratedKernel& kernel) {
  LaunchShape shape = random_shape(dice, kernel);
  const int64_t threads = int64_t{1} << dice.pick({16, 20, 24, 28, 29, 30, 31, 31, 32, 33});
  const int64_t blocks = dice.percent(60) ? threads / shape.block[0] + dice.between(-1, 2)
                                          : dice.between(2, threads / shape.block[0]);
  shape.grid[0] = std::min<int64_t>(blocks, INT32_MAX);
  if (kernel.dimensions > 1 && dice.percent(60)) {
    shape.grid[0] = dice.between(1, 1 << 14);
    shape.grid[1] = dice.between(1, kMaxGridHeight);
  }
  return shape;
}

// In pairs of neighbours, which are the likeliest to touch each other's bytes.
exec::Schedule sample_of(Dice& dice, const LaunchShape& shape, uint32_t size) {
  exec::Schedule sample{dice.next(), kMaxSteps};
  const auto& [grid, block] = shape;
  const auto along = [&](size_t axis) {
    return dice.pick({0U, grid[axis] - 1, static_cast<uint32_t>(dice.below(grid[axis]))});
  };
  for (int pairs = 0; pairs < 3; ++pairs) {
    const uint64_t edge = uint64_t{1} << dice.between(27, 32);
    const uint64_t thread = dice.pick<uint64_t>(
        {size, edge, uint64_t{along(0)} * block[0], uint64_t{along(0)} * block[0]});
    std::array index{static_cast<uint32_t>(std::min<uint64_t>(thread / block[0], grid[0] - 1)),
                     along(1), along(2)};
    for (int twice = 0; twice < 2; ++twice, index[0] -= index[0] > 0 ? 1 : 0) {
      if (std::ranges::count(sample.only_blocks, index) == 0) sample.only_blocks.push_back(index);
    }
  }
  return sample;
}

// The first byte of the set that is in no box. The boxes may have too many rows to list.
ByteSet first_uncovered(const ByteSet& set, const std::vector<Box>& boxes) {
  for (const DeviceRange& range : set) {
    for (DeviceAddress at = range.begin; at < range.end;) {
      uint64_t covered_bytes = 0;
      for (const Box& box : boxes) {
        if (at < box.begin || box.hull().end <= at) continue;
        const uint64_t offset = raw(at) - raw(box.begin);
        const uint64_t in_row = box.rows > 1 ? offset % box.pitch_bytes : offset;
        if (in_row < box.run_bytes) covered_bytes = std::max(covered_bytes, box.run_bytes - in_row);
      }
      if (covered_bytes == 0) return {{at, at + 1}};
      at = at + covered_bytes;
    }
  }
  return {};
}

}  // namespace

HugeLaunch generate_huge_launch(Dice& dice, const GeneratedKernel& kernel) {
  HugeLaunch huge{random_launch(dice, kernel, huge_shape(dice, kernel))};
  uint32_t size = 0;
  uint64_t zones = 0;
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.role == Role::kSize) size = argument(huge.launch, parameter);
    if (parameter.role == Role::kCount && dice.percent(25)) {
      set_argument(huge.launch, parameter, dice.between(1, int64_t{1} << dice.between(4, 31)));
    }
    if (parameter.role == Role::kPitch && kernel.has_loaded_index) {
      set_argument(huge.launch, parameter, 16 * dice.between(-8, 32));  // To stay in the zone.
    }
    if (parameter.role != Role::kPointer) continue;
    if (zones == 0 || dice.percent(75)) ++zones;
    set_argument(huge.launch, parameter,
                 raw(zone(zones)) + kernel.alignment * dice.pick<uint64_t>({0, 0, 1, 2, 1U << 30}));
  }
  for (uint64_t number = 1; number <= zones; ++number) {
    // Where the allocation fills its zone, a loaded index stays inside.
    const auto reach = [&] {
      return kernel.has_loaded_index || dice.percent(75) ? kHalfZoneBytes
                                                         : uint64_t{1} << dice.between(30, 36);
    };
    huge.allocations.add({zone(number) + (0 - reach()), zone(number) + reach()});
  }
  huge.sample = sample_of(dice, huge.launch.shape, size);
  return huge;
}

Findings check_sample(Subject& subject, const HugeLaunch& huge) {
  const Judgement judgement = subject.judge(huge.launch, huge.allocations);
  const Footprint& footprint = judgement.footprint;
  Findings findings{judgement.verdict, judgement.reason()};
  if (!footprint.bounded) return findings;
  findings.undisturbed = subject.run(huge.launch, BoundlessMemory(), huge.sample);
  const exec::Observation& seen = findings.undisturbed;
  const auto expect_none = [&](const ByteSet& bytes, Rule rule, const std::string& what) {
    if (!bytes.empty()) findings.violations.push_back({rule, what + ": " + describe(bytes)});
  };
  expect_none(
      first_uncovered(without(seen.read_first, subject.constants()), footprint.may_read_first),
      Rule::kReadsCovered, "read first, and not in may_read_first");
  expect_none(first_uncovered(seen.written, footprint.may_write), Rule::kWritesCovered,
              "written, and not in may_write");
  if (judgement.verdict == Verdict::kIdempotent || footprint.spares_its_inputs) {
    expect_none(common(seen.read_first, seen.written), Rule::kIdempotent,
                "both read first and written");
  }
  return findings;
}

}  // namespace reprise::soundness
