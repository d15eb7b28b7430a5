// What the test programs share. Like most programs, they exit on any error.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

// Success is 0 in CUDA, NCCL and MPI alike.
#define CHECK(call)                                                  \
  do {                                                               \
    if (const int code = static_cast<int>(call); code != 0) {        \
      std::fprintf(stderr, "%s failed with code %d\n", #call, code); \
      std::exit(1);                                                  \
    }                                                                \
  } while (false)

// `count` words that differ from each other and from those of any other seed.
inline uint32_t* device_words(size_t count, uint32_t seed) {
  std::vector<uint32_t> words(count);
  for (size_t i = 0; i < count; ++i) words[i] = (i + 1) * 2654435761U + seed * 40503U;
  uint32_t* data = nullptr;
  CHECK(cudaMalloc(&data, count * sizeof *data));
  CHECK(cudaMemcpy(data, words.data(), count * sizeof *data, cudaMemcpyHostToDevice));
  return data;
}

inline uint32_t checksum(const uint32_t* data, size_t count) {
  std::vector<uint32_t> words(count);
  CHECK(cudaMemcpy(words.data(), data, count * sizeof *data, cudaMemcpyDeviceToHost));
  uint32_t sum = 0;
  for (const uint32_t word : words) {
    sum = (sum ^ word) * 0x85ebca6bU;
    sum ^= sum >> 15;  // A linear sum would cancel an error that all the words share.
  }
  return sum;
}
