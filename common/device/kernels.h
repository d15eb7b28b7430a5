// Reprise's own kernels, as PTX for cuModuleLoadData, and how they are called.
#pragma once

#include <cstdint>

namespace reprise {

// Ends with a zero byte, and lives as long as the process.
[[nodiscard]] const char* kernels_ptx();

// reprise_wild_store(int* address) stores there, and does nothing else.
inline constexpr const char* kWildStoreKernel = "reprise_wild_store";

// reprise_stir(uint32_t* words) makes each thread's word `word * kStirFactor + 1`.
inline constexpr const char* kStirKernel = "reprise_stir";
inline constexpr uint32_t kStirFactor = 69069;

// reprise_stream(void* to, const void* from) copies, and reprise_multiply_add(float* out, float
// factor) computes, as fast as the device can.
inline constexpr const char* kStreamKernel = "reprise_stream";
inline constexpr uint32_t kStreamBytesPerThread = 16;
inline constexpr const char* kMultiplyAddKernel = "reprise_multiply_add";
inline constexpr uint32_t kMultiplyAddsPerThread = 8192;

// reprise_hash_leaves(const HashInput* chunks, ChunkHash* digests) takes one block of kHashThreads
// for each chunk, and writes the digests of chunk i's leaves from digests[i * kLeavesPerChunk] on.
// hash_of_leaves() in hash.h finishes the tree.
inline constexpr const char* kHashKernel = "reprise_hash_leaves";

inline constexpr uint32_t kChunkBytes = 1 << 20;  // The most that one hash covers.
inline constexpr uint32_t kLeafBytes = 16 << 10;
inline constexpr uint32_t kLeavesPerChunk = kChunkBytes / kLeafBytes;
inline constexpr uint32_t kThreadsPerLeaf = 4;
inline constexpr uint32_t kHashThreads = kLeavesPerChunk * kThreadsPerLeaf;

struct HashInput {
  uint64_t address;
  uint64_t size_bytes;
};

}  // namespace reprise
