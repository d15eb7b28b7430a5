// Seeded PTX kernels, most of them close to what compilers emit and some far from it.
//
// Accesses are aligned and stay inside variables, and no register or local memory is used before it
// is set. Anything else goes: a kernel may race, overflow or never end.
#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "tests/soundness/dice.h"

namespace reprise::soundness {

// What a kernel or its launch is made with, so that a campaign can show what it covered.
enum class Feature {
  kManyDimensions,
  kThreadGuard,
  kArgumentGuard,
  kFloatGuard,
  kDataGuard,
  kGridStrideLoop,
  kNestedLoop,
  kUnrolledLoop,
  kIrregularLoop,
  kNegativeStride,
  kInterleaved,
  kPitched,
  kDivision,
  kWrapAround,
  kStructPointer,
  kPointerSelect,
  kCall,
  kReadBack,
  kBarrier,
  kScratch,
  kGather,
  kScatter,
  kLoadedAddress,
  kAtomic,
  kVector,
  kAsync,
  kGeneric,
  kSymbol,
  kScheduling,
  kTangledFlow,
  kAliasing,
  kOverflow,
  kRepeated,
  kCount,
};

constexpr size_t kFeatureCount = static_cast<size_t>(Feature::kCount);
using Features = std::bitset<kFeatureCount>;

[[nodiscard]] std::string_view name_of(Feature feature);
inline void mark(Features& features, Feature feature) {
  features.set(static_cast<size_t>(feature));
}

// What an argument is used for, and so which values are of interest.
enum class Role {
  kSize,      // About the number of threads.
  kCount,     // Small.
  kStride,    // Small, of either sign.
  kOffset,    // Small, or near where 32 bits wrap.
  kFlag,      // One byte.
  kFloat,     // 32 bits.
  kDouble,    // 64 bits.
  kPitch,     // 64 bits; a multiple of 16.
  kWideSize,  // 64 bits.
  kPointer,
};

constexpr size_t kScalarRoles = static_cast<size_t>(Role::kPointer);

struct Parameter {
  Role role = Role::kPointer;
  uint32_t offset = 0;
  uint32_t size_bytes = 0;
};

struct GeneratedKernel {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t argument_bytes = 0;
  unsigned dimensions = 1;
  unsigned alignment = 1;  // What its pointers need.
  // It has a loaded index, so the design's one assumption applies to it.
  bool has_loaded_index = false;
  Features features;
};

constexpr uint32_t kMaxBlockThreads = 128;

struct GeneratedModule {
  std::string ptx;
  std::vector<GeneratedKernel> kernels;
};

[[nodiscard]] GeneratedModule generate_module(Dice& dice, unsigned kernels);

// A module of one kernel in which a compiler may neither drop a load nor change the value of one
// that steers an access. So its machine code must touch what the oracle sees its PTX touch.
[[nodiscard]] GeneratedModule generate_for_ptxas(Dice& dice, std::string kernel);

// What each module begins with. The rest of several modules may follow one such header, if their
// kernels' names differ.
[[nodiscard]] std::string module_header();

}  // namespace reprise::soundness
