// The device that we present: compute capability 9.0, with few multiprocessors so that programs
// which size their grids by that number stay quick.
#pragma once

#include "common/base/types.h"

namespace reprise::cpu {

constexpr int kMaxDevices = 1024;
constexpr int kArch = 90;
constexpr int kMultiprocessors = 4;
constexpr int kWarpSize = 32;
constexpr int kMaxBlockThreads = 1024;
constexpr int kMaxBlockDepth = 64;
constexpr int kMaxGridWidth = 0x7fffffff;
constexpr int kMaxGridHeightAndDepth = 65535;
constexpr int kMultiprocessorThreads = 2048;
constexpr int kMultiprocessorBlocks = 32;
constexpr int kMultiprocessorRegisters = 65536;
constexpr int kBlockSharedBytes = 48 * kKiB;
constexpr int kBlockSharedOptInBytes = 227 * kKiB;
constexpr int kMultiprocessorSharedBytes = 228 * kKiB;
constexpr int kLeastStreamPriority = 0;
constexpr int kGreatestStreamPriority = -5;
constexpr uint64_t kAllocationAlignment = 512;
constexpr uint64_t kGranuleBytes = 2 * kMiB;

}  // namespace reprise::cpu
