// Seeded sizes and scalar arguments for a generated kernel, and what it touches with them.
#pragma once

#include <optional>

#include "tests/soundness/kernel_generator.h"
#include "tests/soundness/subject.h"

namespace reprise::soundness {

// No launch that is worth checking takes more.
constexpr uint64_t kMaxSteps = 12'000;

// The middle of one of the zones that memory is laid out in. No index of 32 bits reaches from one
// to another. The first few are taken by probes and by the module's variables.
constexpr DeviceAddress zone(uint64_t number) { return DeviceAddress{(2 * number + 1) << 43}; }
constexpr uint64_t kFirstFreeZone = 8;

// Every address is valid, and holds a small word at first. All pages of a zone are the same page.
class BoundlessMemory final : public exec::DeviceMemory {
 public:
  BoundlessMemory();
  [[nodiscard]] std::optional<exec::MappedRange> find(DeviceAddress address) const override;

 private:
  mutable Bytes pages_;
};

// Loads the module and places its variables.
[[nodiscard]] Subject load_generated(const GeneratedModule& module, const Tampering& tampering);

enum class Contents { kSmallWords, kNoise };
[[nodiscard]] Bytes random_contents(Dice& dice, uint64_t size_bytes, Contents contents);
[[nodiscard]] Memory memory_with_variables(Dice& dice, const Subject& subject);

[[nodiscard]] LaunchShape random_shape(Dice& dice, const GeneratedKernel& kernel);
[[nodiscard]] uint64_t random_scalar(Dice& dice, Role role, const LaunchShape& shape);
// Its pointers are null.
[[nodiscard]] KernelLaunch random_launch(Dice& dice, const GeneratedKernel& kernel,
                                         std::optional<LaunchShape> shape = {});

[[nodiscard]] std::vector<Parameter> pointers_of(const GeneratedKernel& kernel);
[[nodiscard]] uint64_t argument(const KernelLaunch& launch, const Parameter& parameter);
void set_argument(KernelLaunch& launch, const Parameter& parameter, uint64_t value);
// Sizes and arguments, for the report of a failure.
[[nodiscard]] std::string describe(const KernelLaunch& launch, const GeneratedKernel& kernel);

// Bytes relative to a pointer.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};

// What the launch touches through each pointer, in order, in boundless memory. Nothing if it does
// not end. Memory can then be laid out to fit, or to just miss.
[[nodiscard]] std::optional<std::vector<std::vector<Extent>>> probe(const Subject& subject,
                                                                    const GeneratedKernel& kernel,
                                                                    KernelLaunch launch);

}  // namespace reprise::soundness
