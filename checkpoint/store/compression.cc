#include "checkpoint/store/compression.h"

#include <lz4.h>

namespace reprise {
namespace {

constexpr size_t kSampleBytes = 4 * kKiB;
constexpr size_t kSamples = 4;

// LZ4 is about as fast as a disk on what it can barely shrink, and many times faster on the rest.
// 0 unless it halves them.
size_t halve(ByteView bytes, Bytes& scratch) {
  return LZ4_compress_default(reinterpret_cast<const char*>(bytes.data()),
                              reinterpret_cast<char*>(scratch.data()),
                              static_cast<int>(bytes.size()), static_cast<int>(bytes.size() / 2));
}

}  // namespace

ByteView compress_if_it_pays(ByteView chunk, Bytes& scratch) {
  if (chunk.size() < kSamples * kSampleBytes) return {};
  if (scratch.size() < chunk.size() / 2) scratch.resize(chunk.size() / 2);
  size_t halved = 0;
  for (size_t sample = 0; sample < kSamples; ++sample)
    halved += halve(chunk.subspan(chunk.size() / kSamples * sample, kSampleBytes), scratch) != 0;
  return ByteView(scratch).first(2 * halved >= kSamples ? halve(chunk, scratch) : 0);
}

bool decompress(ByteView block, std::span<std::byte> chunk) {
  const auto size_bytes = static_cast<int>(chunk.size());
  return LZ4_decompress_safe(reinterpret_cast<const char*>(block.data()),
                             reinterpret_cast<char*>(chunk.data()), static_cast<int>(block.size()),
                             size_bytes) == size_bytes;
}

}  // namespace reprise
