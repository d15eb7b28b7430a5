// Times LaunchEvaluator::judge, one call at a time. docs/benchmarks.md gives the method.
//
//     latency [--kernels] [--arch ARCH] [RECORDING...]
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>
#include <set>

#include "analysis/footprint/launch_evaluator.h"
#include "bench/latency_mix.h"
#include "bench/latency_recording.h"
#include "bench/tool.h"

namespace reprise::bench {
namespace {

constexpr size_t kRounds = 3000;
constexpr size_t kReplays = 50;
constexpr uint64_t kFirstAddress = 0x7f0000000000;
constexpr uint64_t kSlotBytes = 4 * kGiB;
constexpr uint64_t kSlots = 512;

// What is new about a launch.
enum Novelty : uint8_t { kRepeated, kPointers, kSizes };
constexpr std::array kNovelties{"repeated arguments", "first-seen pointers", "first-seen sizes"};

struct Sample {
  int64_t time_ns;
  Verdict verdict;
};
// By novelty, and then by kernel.
using Samples = std::array<std::map<std::string, std::vector<Sample>>, kNovelties.size()>;

Sample time_verdict(LaunchEvaluator& evaluator, const LaunchShape& shape, ByteView arguments,
                    const AllocationMap& allocations) {
  const Clock::time_point start = Clock::now();
  const Verdict verdict = evaluator.judge(shape, arguments, allocations).verdict;
  return {std::chrono::nanoseconds(Clock::now() - start).count(), verdict};
}

// Gives each buffer an allocation that fits it exactly, among many others.
class Heap {
 public:
  Heap() {
    for (uint64_t slot = 0; slot < kSlots; ++slot) allocate(kMiB);
  }

  Bytes pack(const MixedKernel& kernel, const Call& call) {
    Bytes bytes(kernel.offsets.back() + sizeof(uint64_t));
    for (size_t index = 0; index < kernel.offsets.size(); ++index) {
      const Call::Argument& argument = call.arguments.at(index);
      const uint64_t value = argument.is_buffer ? allocate(argument.value) : argument.value;
      std::memcpy(&bytes[kernel.offsets[index]], &value, sizeof value);
    }
    return bytes;
  }

  AllocationMap map;

 private:
  // Frees the oldest. The order of the slots is scrambled, and no address comes twice.
  uint64_t allocate(uint64_t size_bytes) {
    const uint64_t slot = count_ * 197 % kSlots;
    map.remove(begins_[slot]);
    begins_[slot] = DeviceAddress{kFirstAddress + slot * kSlotBytes + count_++ * 256};
    map.add({begins_[slot], begins_[slot] + size_bytes});
    return raw(begins_[slot]);
  }

  std::array<DeviceAddress, kSlots> begins_{};
  uint64_t count_ = 0;
};

// Each round launches every kernel once, in a new order.
void time_mix(const std::vector<MixedKernel>& mix, Novelty novelty, Samples& samples) {
  struct Subject {
    const MixedKernel* kernel;
    LaunchEvaluator evaluator;
    std::vector<Sample>* samples;
    LaunchShape shape;
    Bytes arguments;
  };
  std::vector<Subject> subjects;
  subjects.reserve(mix.size());
  for (const MixedKernel& kernel : mix) {
    subjects.push_back({&kernel, LaunchEvaluator(kernel.summary), &samples[novelty][kernel.name]});
    subjects.back().samples->reserve(kRounds);
  }
  Heap heap;
  std::vector<Call> calls;
  std::mt19937 random(1);
  const auto size = [&] { return static_cast<int64_t>(16 + random() % 4080); };
  for (size_t round = 0; round <= kRounds; ++round) {
    std::ranges::shuffle(subjects, random);
    if (round == 0 || novelty == kSizes) calls = calls_with({size(), size(), size()});
    for (Subject& subject : subjects) {
      if (round > 0 && novelty == kRepeated) break;
      const Call& call = calls[subject.kernel->call];
      subject.shape = call.shape;
      subject.arguments = heap.pack(*subject.kernel, call);
    }
    for (Subject& subject : subjects) {
      const Sample sample =
          time_verdict(subject.evaluator, subject.shape, subject.arguments, heap.map);
      if (round > 0) subject.samples->push_back(sample);
    }
  }
}

// The shape, and the arguments other than pointers that addresses or guards depend on.
Bytes sizes_of(const KernelSummary& summary, const Recording::Launch& launch) {
  const ByteView shape = std::as_bytes(std::span(&launch.shape, 1));
  Bytes sizes(shape.begin(), shape.end());
  for (const expression::Node& node : summary.nodes) {
    const auto is_here = [&](const KernelSummary::Pointer& pointer) {
      return pointer.symbol.empty() && pointer.argument_offset == node.value;
    };
    if (node.op != expression::Op::kArgument || std::ranges::any_of(summary.pointers, is_here))
      continue;
    for (int byte = 0; byte < node.type.bits / 8; ++byte)
      sizes.push_back(launch.arguments.at(node.value + byte));
  }
  return sizes;
}

// In the program's order and with new evaluators, so a kernel's very first launch is included.
void time_recording(const Recording& recording, Samples& samples) {
  std::vector<LaunchEvaluator> evaluators;
  for (const Recording::Kernel& kernel : recording.kernels) {
    evaluators.emplace_back(kernel.summary);
    for (const auto& [name, range] : kernel.variables) evaluators.back().bind(name, range);
  }
  AllocationMap map;
  std::map<std::pair<size_t, Bytes>, std::set<Bytes>> seen;
  for (const Recording::Launch& launch : recording.launches) {
    const Recording::Kernel& kernel = recording.kernels[launch.kernel];
    for (const DeviceRange range : launch.allocations) {
      if (map.find(range.begin) != range) map.add(range);
    }
    std::set<Bytes>& known = seen[{launch.kernel, sizes_of(kernel.summary, launch)}];
    const Novelty novelty = known.empty()                      ? kSizes
                            : known.contains(launch.arguments) ? kRepeated
                                                               : kPointers;
    known.insert(launch.arguments);
    const Sample sample =
        time_verdict(evaluators[launch.kernel], launch.shape, launch.arguments, map);
    samples[novelty][kernel.name].push_back(sample);
  }
}

void print_row(const std::string& name, std::vector<Sample> samples) {
  if (samples.empty()) return;
  std::ranges::sort(samples, {}, &Sample::time_ns);
  const auto count = static_cast<double>(samples.size());
  const auto at = [&](double share) { return samples[static_cast<size_t>(share * count)].time_ns; };
  const auto percent = [&](auto&& is_counted) {
    return 100 * static_cast<double>(std::ranges::count_if(samples, is_counted)) / count;
  };
  std::printf("%-28s %8zu %8ld %8ld %8ld %9.2f%% %9.2f%% %7.1f%%\n", name.c_str(), samples.size(),
              at(0.5), at(0.9), at(0.999),
              percent([](Sample sample) { return sample.time_ns < 1000; }),
              percent([](Sample sample) { return sample.time_ns < 5000; }),
              percent([](Sample sample) { return sample.verdict == Verdict::kUnknown; }));
}

void print(const char* title, const Samples& samples, bool each_kernel) {
  std::printf("\n%-28s %8s %8s %8s %8s %10s %10s %8s\n", title, "launches", "median", "90%",
              "99.9%", "under 1us", "under 5us", "unknown");
  for (size_t novelty = 0; novelty < samples.size(); ++novelty) {
    std::vector<Sample> all;
    for (const auto& [name, own] : samples[novelty]) all.insert(all.end(), own.begin(), own.end());
    print_row(kNovelties[novelty], all);
    if (!each_kernel) continue;
    for (const auto& [name, own] : samples[novelty]) print_row("  " + name, own);
  }
}

int64_t clock_cost_ns() {
  std::vector<int64_t> times(1001);
  for (int64_t& time : times) {
    const Clock::time_point start = Clock::now();
    time = std::chrono::nanoseconds(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void time_recordings(const std::vector<Recording>& recordings, const std::string& source,
                     bool each_kernel) {
  if (recordings.empty()) return;
  Samples samples;
  size_t kernels = 0;
  for (const Recording& recording : recordings) {
    kernels += recording.kernels.size();
    for (size_t replay = 0; replay < kReplays; ++replay) time_recording(recording, samples);
  }
  print((std::to_string(kernels) + " recorded" + source).c_str(), samples, each_kernel);
}

}  // namespace

Status run(std::span<char*> words) {
  const std::string usage = "use: latency [--kernels] [--arch ARCH] [RECORDING...]";
  bool each_kernel = false;
  std::optional<Target> target;
  std::vector<std::string> folders;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    if (word == "--kernels") {
      each_kernel = true;
    } else if (word == "--arch") {
      target = REPRISE_TRY(Target::parse(++i < words.size() ? words[i] : "", "3"));
    } else if (word.starts_with("-")) {
      return Error{"unknown option " + word, usage};
    } else {
      folders.push_back(word);
    }
  }
  if (target && folders.empty()) return Error{"--arch is for recordings", usage};
  std::vector<Recording> from_ptx;
  std::vector<Recording> from_sass;
  for (const std::string& folder : folders) {
    from_ptx.push_back(REPRISE_TRY(read_recording(folder)));
    if (target) from_sass.push_back(REPRISE_TRY(read_recording(folder, target)));
  }
  std::printf("Times are in ns, and include %ld for reading the clock.\n", clock_cost_ns());
  const std::vector<MixedKernel> mix = REPRISE_TRY(kernel_mix());
  Samples samples;
  for (const Novelty novelty : {kRepeated, kPointers, kSizes}) time_mix(mix, novelty, samples);
  print((std::to_string(mix.size()) + " kernels of our own").c_str(), samples, each_kernel);
  time_recordings(from_ptx, " kernels", each_kernel);
  if (target) time_recordings(from_sass, ", " + target->name(), each_kernel);
  return {};
}

}  // namespace reprise::bench
