#include "tests/soundness/arguments.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <limits>

namespace reprise::soundness {
namespace {

constexpr uint64_t kFirstVariableZone = 5;
constexpr uint64_t kPageBytes = 4096;

uint64_t zone_of(DeviceAddress address) { return raw(address) >> 44; }

template <typename T>
T random_real(Dice& dice) {
  using Limits = std::numeric_limits<T>;
  return dice.pick<T>({0, 0, 0, -T{0}, 1, 1, -1, T{0.5}, Limits::quiet_NaN(), Limits::infinity(),
                       Limits::denorm_min(), -Limits::denorm_min()});
}

}  // namespace

BoundlessMemory::BoundlessMemory() {
  static const Bytes kContents = [] {
    Dice dice(0);
    return random_contents(dice, kFirstFreeZone * kPageBytes, Contents::kSmallWords);
  }();
  pages_ = kContents;
}

std::optional<exec::MappedRange> BoundlessMemory::find(DeviceAddress address) const {
  return exec::MappedRange{DeviceAddress{raw(address) / kPageBytes * kPageBytes}, kPageBytes,
                           &pages_[zone_of(address) % kFirstFreeZone * kPageBytes]};
}

Subject load_generated(const GeneratedModule& module, const Tampering& tampering) {
  Result<Subject> subject = Subject::load(module.ptx, tampering);
  if (!subject) fmt::print(stderr, "{}\n{}\n", module.ptx, subject.error().text());
  REPRISE_CHECK(subject.ok());
  std::vector<DeviceAddress> addresses(subject->variables().size());
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = zone(kFirstVariableZone + i);
  subject->place_variables(addresses);
  return subject.take();
}

Bytes random_contents(Dice& dice, uint64_t size_bytes, Contents contents) {
  Bytes bytes(round_up(size_bytes, 8));
  for (size_t at = 0; at < bytes.size(); at += 8) {
    const uint64_t words = dice.next() & (contents == Contents::kNoise ? ~0ULL : 0xf0000000f);
    std::memcpy(&bytes[at], &words, 8);
  }
  bytes.resize(size_bytes);
  return bytes;
}

Memory memory_with_variables(Dice& dice, const Subject& subject) {
  Memory memory;
  for (const DeviceRange& range : subject.variable_ranges()) {
    memory.map(range.begin, random_contents(dice, range.size_bytes(), Contents::kSmallWords));
  }
  return memory;
}

LaunchShape random_shape(Dice& dice, const GeneratedKernel& kernel) {
  const unsigned dimensions = dice.percent(95) ? kernel.dimensions : 3;
  LaunchShape shape;
  shape.block[0] = dimensions == 1 ? dice.pick({1, 2, 4, 7, 8, 16, 16, 32, 32, 33, 48, 64, 96})
                                   : dice.pick({1, 3, 4, 8, 16});
  shape.grid[0] = dice.between(1, dimensions == 1 ? 4 : 2);
  for (unsigned axis = 1; axis < dimensions; ++axis) {
    shape.block[axis] = dice.between(1, axis == 1 ? 4 : 2);
    shape.grid[axis] = dice.between(1, 2);
  }
  return shape;
}

uint64_t random_scalar(Dice& dice, Role role, const LaunchShape& shape) {
  const int64_t threads = int64_t{shape.grid[0]} * shape.block[0];
  const int64_t some = dice.between(1, threads);
  const int64_t few = dice.between(1, 8);
  switch (role) {
    case Role::kSize:
      if (dice.percent(8)) return dice.pick<int64_t>({0, 0, 1, -1, -some});
      return dice.pick({threads, threads, some, some, threads - 1, threads + few, threads + some,
                        2 * threads + some});
    case Role::kCount:
      return dice.percent(92) ? few : dice.pick({0, 0, -1, 13});
    case Role::kStride:
      return dice.percent(96) ? dice.pick({1, 1, 2, 3, 4, 7, -1, -1, -2, -3, 0})
                              : dice.pick({1 << 30, INT32_MIN, INT32_MAX, 1 << 16});
    case Role::kOffset: {
      const int64_t edge = int64_t{1} << dice.pick({7, 8, 15, 16, 29, 30, 31, 31, 31, 32, 32, 32});
      return dice.pick<int64_t>({0, few, edge - few, edge - some, edge - threads,
                                 edge - threads + 1, edge - 3 * threads, edge});
    }
    case Role::kFlag:
      return dice.pick({0, 0, 1, 1, 3, 128, 255});
    case Role::kFloat:
      return std::bit_cast<uint32_t>(random_real<float>(dice));
    case Role::kDouble:
      return std::bit_cast<uint64_t>(random_real<double>(dice));
    case Role::kPitch:
      return 16 *
             dice.pick<int64_t>({few, few, -few, (threads + 3) / 4, (threads + 3) / 4 + few, 0});
    case Role::kWideSize:
      return dice.pick<int64_t>(
          {0, few, -few, some, threads, (1LL << 32) + some, (1LL << 31) - some});
    case Role::kPointer:
      break;
  }
  return 0;
}

KernelLaunch random_launch(Dice& dice, const GeneratedKernel& kernel,
                           std::optional<LaunchShape> shape) {
  KernelLaunch launch{kernel.name, shape ? *shape : random_shape(dice, kernel)};
  // Padding keeps its noise.
  launch.arguments = random_contents(dice, kernel.argument_bytes, Contents::kNoise);
  for (const Parameter& parameter : kernel.parameters) {
    set_argument(launch, parameter, random_scalar(dice, parameter.role, launch.shape));
  }
  return launch;
}

std::vector<Parameter> pointers_of(const GeneratedKernel& kernel) {
  std::vector<Parameter> pointers = kernel.parameters;
  std::erase_if(pointers, [](const Parameter& it) { return it.role != Role::kPointer; });
  return pointers;
}

uint64_t argument(const KernelLaunch& launch, const Parameter& parameter) {
  uint64_t value = 0;
  std::memcpy(&value, &launch.arguments[parameter.offset], parameter.size_bytes);
  return value;
}

void set_argument(KernelLaunch& launch, const Parameter& parameter, uint64_t value) {
  std::memcpy(&launch.arguments[parameter.offset], &value, parameter.size_bytes);
}

std::string describe(const KernelLaunch& launch, const GeneratedKernel& kernel) {
  const auto& [grid, block] = launch.shape;
  std::string text = fmt::format("{}<<<({}, {}, {}), ({}, {}, {})>>>", launch.kernel, grid[0],
                                 grid[1], grid[2], block[0], block[1], block[2]);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    text += fmt::format(" a{}={:#x}", i, argument(launch, kernel.parameters[i]));
  }
  return text;
}

std::optional<std::vector<std::vector<Extent>>> probe(const Subject& subject,
                                                      const GeneratedKernel& kernel,
                                                      KernelLaunch launch) {
  const std::vector<Parameter> pointers = pointers_of(kernel);
  for (size_t i = 0; i < pointers.size(); ++i) set_argument(launch, pointers[i], raw(zone(i + 1)));
  exec::Observation seen = subject.run(launch, BoundlessMemory(), {0, kMaxSteps});
  if (seen.outcome.fault == exec::Fault::kCancelled) return std::nullopt;

  seen.written.insert(seen.written.end(), seen.read_first.begin(), seen.read_first.end());
  std::vector<std::vector<Extent>> extents(pointers.size());
  for (const DeviceRange& range : set_of(std::move(seen.written))) {
    const uint64_t number = zone_of(range.begin);
    if (number == 0 || number > pointers.size()) continue;
    const auto begin = static_cast<int64_t>(raw(range.begin) - raw(zone(number)));
    extents[number - 1].push_back({begin, begin + static_cast<int64_t>(range.size_bytes())});
  }
  return extents;
}

}  // namespace reprise::soundness
