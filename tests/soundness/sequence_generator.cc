#include "tests/soundness/sequence_generator.h"

#include <fmt/core.h>

#include <algorithm>

namespace reprise::soundness {
namespace {

constexpr int64_t kBufferBytes = 6 * kKiB;
// Room before the place where most launches begin.
constexpr int64_t kLeadBytes = 256;
constexpr int kAttempts = 8;

const GeneratedKernel& kernel_of(const KernelLaunch& launch, const GeneratedModule& module) {
  return *std::ranges::find(module.kernels, launch.kernel, &GeneratedKernel::name);
}

class SequenceBuilder {
 public:
  SequenceBuilder(Dice& dice, Subject& subject, const GeneratedModule& module)
      : dice_(dice), subject_(subject), module_(module), buffers_(dice.between(2, 4)) {}

  Sequence run() {
    Sequence sequence{memory_with_variables(dice_, subject_)};
    for (uint64_t i = 0; i < buffers_; ++i) {
      const Contents contents = dice_.percent(65) ? Contents::kSmallWords : Contents::kNoise;
      sequence.memory.add_allocation(zone(kFirstFreeZone + i),
                                     random_contents(dice_, kBufferBytes, contents));
    }
    memory_ = sequence.memory;
    const size_t streams = dice_.percent(60) ? 1 : dice_.between(2, kStreams);
    for (int64_t count = dice_.between(3, 12); count > 0; --count) {
      Operation operation = dice_.percent(15) ? graph() : Operation{{next()}};
      operation.stream = dice_.below(streams);
      if (const size_t earlier = sequence.operations.size(); earlier > 0 && dice_.percent(60)) {
        operation.awaited = dice_.percent(60) ? earlier - 1 : dice_.below(earlier);
      }
      sequence.operations.push_back(std::move(operation));
    }
    return sequence;
  }

 private:
  DeviceAddress any_buffer() { return zone(kFirstFreeZone + dice_.below(buffers_)); }

  // Often what an earlier operation touched, give or take a word.
  DeviceRange any_range() {
    if (!touched_.empty() && dice_.percent(55)) {
      DeviceRange range = dice_.pick(touched_);
      if (range.size_bytes() > 8 && dice_.percent(40)) {
        dice_.percent(50) ? range.begin = range.begin + 4 : range.end = range.end + -4;
      }
      return range;
    }
    const DeviceAddress buffer = any_buffer();
    if (dice_.percent(30)) return {buffer, buffer + kBufferBytes};
    const DeviceAddress begin = buffer + (dice_.percent(60) ? kLeadBytes : dice_.between(0, 1024));
    return {begin, begin + dice_.between(1, 1024)};
  }

  Work transfer() {
    DeviceRange first = any_range();
    DeviceRange second = any_range();
    const uint64_t size_bytes = std::min(first.size_bytes(), second.size_bytes());
    Work work{Fill{first, dice_.pick({std::byte{0}, std::byte{0}, std::byte{0x5a}})}};
    if (dice_.percent(55) && common({first}, {second}).empty()) {
      first.end = first.begin + size_bytes;
      second.end = second.begin + size_bytes;
      work = Copy{first, second};
      touched_.push_back(second);
    }
    touched_.push_back(first);
    perform(subject_, work, memory_, kMaxSteps);
    return work;
  }

  std::optional<KernelLaunch> fitted_launch() {
    const GeneratedKernel& kernel = module_.kernels[dice_.below(module_.kernels.size())];
    KernelLaunch launch = random_launch(dice_, kernel);
    const auto extents = probe(subject_, kernel, launch);
    if (!extents) return std::nullopt;
    const std::vector<Parameter> pointers = pointers_of(kernel);
    for (size_t i = 0; i < pointers.size(); ++i) {
      const std::vector<Extent>& own = (*extents)[i];
      const int64_t lowest = own.empty() ? 0 : own.front().begin;
      const int64_t start = dice_.percent(70) ? kLeadBytes : dice_.between(0, 1024);
      const bool starts_near = lowest >= -kLeadBytes && lowest < 1024;
      const int64_t offset = (starts_near ? start : start - lowest) & -int64_t{kernel.alignment};
      set_argument(launch, pointers[i], raw(any_buffer() + offset));
    }
    return launch;
  }

  void remember(const ByteSet& bytes) {
    for (const DeviceRange& mapping : memory_.mappings()) {
      const ByteSet inside = without(common(bytes, {mapping}), subject_.constants());
      if (!inside.empty()) touched_.push_back({inside.front().begin, inside.back().end});
    }
  }

  Operation graph() {
    Operation operation;
    for (uint32_t to = 0, nodes = dice_.between(2, 5); to < nodes; ++to) {
      operation.nodes.push_back(next());
      for (uint32_t from = 0; from < to; ++from) {
        if (dice_.percent(from + 1 == to ? 70 : 20)) operation.edges.push_back({from, to});
      }
    }
    return operation;
  }

  // False if it does not complete.
  bool run_launch(const KernelLaunch& launch) {
    Memory after = memory_;
    const exec::Observation seen = subject_.run(launch, after, {0, kMaxSteps});
    if (!seen.outcome.ok()) return false;
    memory_ = std::move(after);
    remember(seen.written);
    const size_t written = touched_.size();
    remember(seen.read_first);
    launches_.push_back(launch);
    // Once more, after fills that would leave wild indices if the second were cut short.
    if (kernel_of(launch, module_).has_loaded_index && touched_.size() > written &&
        dice_.percent(50)) {
      const DeviceRange input = touched_[written + dice_.below(touched_.size() - written)];
      planned_ = {launch, Fill{input}, Fill{input, std::byte{0x5a}}};
    }
    return true;
  }

  Work next() {
    if (!planned_.empty()) {
      Work work = std::move(planned_.back());
      planned_.pop_back();
      const auto* launch = std::get_if<KernelLaunch>(&work);
      if (launch != nullptr ? run_launch(*launch)
                            : perform(subject_, work, memory_, kMaxSteps).outcome.ok())
        return work;
    }
    for (int attempts = dice_.percent(70) ? kAttempts : 0; attempts > 0; --attempts) {
      const bool repeats = !launches_.empty() && dice_.percent(15);
      const std::optional<KernelLaunch> launch = repeats ? dice_.pick(launches_) : fitted_launch();
      // One that is not understood closes the region, and teaches little else.
      if (!launch || (!subject_.judge(*launch, memory_).footprint.bounded && dice_.percent(85)))
        continue;
      if (run_launch(*launch)) return *launch;
    }
    return transfer();
  }

  Dice& dice_;
  Subject& subject_;
  const GeneratedModule& module_;
  uint64_t buffers_;
  Memory memory_;  // After the operations so far.
  std::vector<DeviceRange> touched_;
  std::vector<KernelLaunch> launches_;
  std::vector<Work> planned_;  // The last comes next.
};

std::string text_of(DeviceRange range) {
  return fmt::format("[{:#x}, {:#x})", raw(range.begin), raw(range.end));
}

}  // namespace

Sequence generate_sequence(Dice& dice, Subject& subject, const GeneratedModule& module) {
  return SequenceBuilder(dice, subject, module).run();
}

std::string describe(const Sequence& sequence, const GeneratedModule& module) {
  const Overloaded work{
      [&](const KernelLaunch& it) { return describe(it, kernel_of(it, module)); },
      [](const Copy& it) { return "copy " + text_of(it.from) + " to " + text_of(it.to); },
      [](const Fill& it) { return "fill " + text_of(it.to); }};
  std::string text;
  for (size_t i = 0; i < sequence.operations.size(); ++i) {
    const Operation& operation = sequence.operations[i];
    const std::string wait = operation.awaited ? fmt::format(", after {}", *operation.awaited) : "";
    text += fmt::format("Operation {}, on stream {}{}:\n", i, operation.stream, wait);
    for (const Work& node : operation.nodes) text += "  " + std::visit(work, node) + "\n";
    for (const auto& [from, to] : operation.edges)
      text += fmt::format("  node {} before {}\n", from, to);
  }
  return text;
}

}  // namespace reprise::soundness
