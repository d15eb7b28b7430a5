// A device with its primary context current, and some words in its memory whose values are known.
#pragma once

#include <cstdint>
#include <vector>

#include "common/device/driver.h"

// Returns from the enclosing function, naming the call, unless it succeeds.
#define REPRISE_CALL(driver, function, ...) \
  REPRISE_TRY((driver).check((driver).function(__VA_ARGS__), #function))

namespace reprise::probe {

inline constexpr size_t kWords = 256;
inline constexpr size_t kWordsBytes = kWords * sizeof(uint32_t);

// What the words hold after this many steps.
std::vector<uint32_t> words_after(uint32_t steps);

struct Gpu {
  // The ordinal is taken modulo the number of devices.
  static Result<Gpu> open(int ordinal = 0);

  Status fill(CUdeviceptr words) const;
  Status step(CUdeviceptr words, CUstream stream = nullptr) const;
  Status expect(CUdeviceptr words, uint32_t steps) const;
  // Checkpoints this process and restores it. Gives the seconds that took.
  Result<double> cycle() const;

  Driver driver;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
};

}  // namespace reprise::probe
