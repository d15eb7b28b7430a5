// The kernels that kernels.h describes. A leaf's digest is XXH3-128, for that one input length.

#include "common/device/kernels.h"

namespace reprise {
namespace {

// XXH3's constants: its default secret, as little-endian words, and its accumulators' first values.
__constant__ const uint64_t kSecret[24] = {
    0xbe4ba423396cfeb8, 0x1cad21f72c81017c, 0xdb979083e96dd4de, 0x1f67b3b7a4a44072,
    0x78e5c0cc4ee679cb, 0x2172ffcc7dd05a82, 0x8e2443f7744608b8, 0x4c263a81e69035e0,
    0xcb00c391bb52283c, 0xa32e531b8b65d088, 0x4ef90da297486471, 0xd8acdea946ef1938,
    0x3f349ce33f76faa8, 0x1d4f0bc7c7bbdcf9, 0x3159b4cd4be0518a, 0x647378d9c97e9fc8,
    0xc3ebd33483acc5ea, 0xeb6313faffa081c5, 0x49daf0b751dd0d17, 0x9e68d429265516d3,
    0xfca1477d58be162b, 0xce31d07ad1b8f88f, 0x280416958f3acb45, 0x7e404bbbcafbd7af};
constexpr uint64_t kPrime32 = 0x9e3779b1;
constexpr uint64_t kLowPrime = 0x9e3779b185ebca87;
constexpr uint64_t kHighPrime = 0xc2b2ae3d27d4eb4f;
__constant__ const uint64_t kStart[8] = {
    0xc2b2ae3d,         kLowPrime,  kHighPrime,         0x165667b19e3779f9,
    0x85ebca77c2b2ae63, 0x85ebca77, 0x27d4eb2f165667c5, kPrime32};

constexpr uint32_t kStripeBytes = 64;
constexpr uint32_t kStripesPerRound = 16;
constexpr uint32_t kRounds = kLeafBytes / (kStripeBytes * kStripesPerRound);

// Where in the secret each step takes its key, in bytes.
constexpr uint32_t kScrambleKey = 128;
constexpr uint32_t kLastStripeKey = 121;
constexpr uint32_t kLowMergeKey = 11;
constexpr uint32_t kHighMergeKey = 117;

// XXH3's eight lanes meet only in pairs until the end, so each of a leaf's four threads has one.
struct alignas(16) Pair {
  uint64_t even;
  uint64_t odd;
};

__device__ uint64_t secret_word(uint32_t offset) {
  const uint32_t shift = offset % 8 * 8;
  const uint64_t word = kSecret[offset / 8];
  return shift == 0 ? word : word >> shift | kSecret[offset / 8 + 1] << (64 - shift);
}

__device__ Pair key_at(uint32_t offset, uint32_t pair) {
  return {secret_word(offset + 16 * pair), secret_word(offset + 16 * pair + 8)};
}

// Bytes past the chunk's end count as zero, and are not touched.
__device__ __noinline__ uint64_t load_bytes(HashInput chunk, uint32_t offset) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(chunk.address);
  uint64_t word = 0;
  for (uint32_t i = 0; i < 8 && offset + i < chunk.size_bytes; ++i) {
    word |= uint64_t{bytes[offset + i]} << 8 * i;
  }
  return word;
}

template <bool kWhole>
__device__ Pair load(HashInput chunk, uint32_t offset) {
  if constexpr (kWhole) {
    return *reinterpret_cast<const Pair*>(chunk.address + offset);
  } else {
    return {load_bytes(chunk, offset), load_bytes(chunk, offset + 8)};
  }
}

__device__ uint64_t multiply_halves(uint64_t word) { return (word & 0xffffffff) * (word >> 32); }

__device__ uint64_t scramble(uint64_t lane, uint64_t key) {
  return (lane ^ lane >> 47 ^ key) * kPrime32;
}

template <bool kWhole>
__device__ Pair accumulate(HashInput chunk, uint32_t leaf, uint32_t pair) {
  Pair sum = {kStart[2 * pair], kStart[2 * pair + 1]};
  uint32_t offset = leaf * kLeafBytes + 16 * pair;
#pragma unroll 1
  for (uint32_t round = 0; round < kRounds; ++round) {
    const bool last_round = round == kRounds - 1;
#pragma unroll
    for (uint32_t stripe = 0; stripe < kStripesPerRound; ++stripe, offset += kStripeBytes) {
      const bool last = last_round && stripe == kStripesPerRound - 1;
      const Pair key = last ? key_at(kLastStripeKey, pair) : key_at(8 * stripe, pair);
      const Pair data = load<kWhole>(chunk, offset);
      sum.even += data.odd + multiply_halves(data.even ^ key.even);
      sum.odd += data.even + multiply_halves(data.odd ^ key.odd);
    }
    if (last_round) break;
    const Pair key = key_at(kScrambleKey, pair);
    sum = {scramble(sum.even, key.even), scramble(sum.odd, key.odd)};
  }
  return sum;
}

// Every thread of the warp calls this.
__device__ uint64_t merge(Pair sum, Pair key, uint64_t start) {
  const uint64_t even = sum.even ^ key.even;
  const uint64_t odd = sum.odd ^ key.odd;
  uint64_t word = even * odd ^ __umul64hi(even, odd);
  for (uint32_t step = 1; step < kThreadsPerLeaf; step *= 2) {
    word += __shfl_xor_sync(0xffffffff, word, step);
  }
  word += start;
  word = (word ^ word >> 37) * 0x165667919e3779f9;
  return word ^ word >> 32;
}

}  // namespace

extern "C" __global__ void reprise_hash_leaves(const HashInput* chunks, Pair* digests) {
  const HashInput chunk = chunks[blockIdx.x];
  const uint32_t leaf = threadIdx.x / kThreadsPerLeaf;
  const uint32_t pair = threadIdx.x % kThreadsPerLeaf;
  Pair sum = {};
  if ((leaf + 1) * kLeafBytes <= chunk.size_bytes && chunk.address % alignof(Pair) == 0) {
    sum = accumulate<true>(chunk, leaf, pair);
  } else if (leaf * kLeafBytes < chunk.size_bytes) {
    sum = accumulate<false>(chunk, leaf, pair);
  }
  const Pair digest = {merge(sum, key_at(kLowMergeKey, pair), kLeafBytes * kLowPrime),
                       merge(sum, key_at(kHighMergeKey, pair), ~(kLeafBytes * kHighPrime))};
  if (pair == 0) digests[blockIdx.x * kLeavesPerChunk + leaf] = digest;
}

extern "C" __global__ void reprise_stir(uint32_t* words) {
  words[threadIdx.x] = words[threadIdx.x] * kStirFactor + 1;
}

extern "C" __global__ void reprise_stream(uint4* to, const uint4* from) {
  const size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  to[index] = from[index];
}

extern "C" __global__ void reprise_multiply_add(float* out, float factor) {
  constexpr uint32_t kChains = 8;  // Independent, so that none waits for its last result.
  float sums[kChains];
  for (uint32_t chain = 0; chain < kChains; ++chain) sums[chain] = threadIdx.x + chain;
#pragma unroll 8
  for (uint32_t round = 0; round < kMultiplyAddsPerThread / kChains; ++round) {
    for (float& sum : sums) sum = sum * factor + 1;
  }
  float total = 0;
  for (const float sum : sums) total += sum;
  out[threadIdx.x] = total;
}

extern "C" __global__ void reprise_wild_store(int* address) { *address = 1; }

}  // namespace reprise
