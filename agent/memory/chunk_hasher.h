// Hashes chunks of one device's memory: with our kernel, or on the host through a buffer that stays
// in the cache. Both give the same hashes. The first large request measures which is faster.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "agent/memory/device.h"
#include "agent/memory/device_memory.h"
#include "common/device/kernels.h"

namespace reprise {

class ChunkHasher {
 public:
  explicit ChunkHasher(const Device& device) : device_(device) {}
  ChunkHasher(const ChunkHasher&) = delete;
  ~ChunkHasher();

  // `chunks` are at the agent's addresses. For one thread at a time.
  Result<std::vector<msg::ChunkHash>> hash(std::span<const HashInput> chunks, HashMethod method);

 private:
  using Chunks = std::span<const HashInput>;

  // What one host thread works with. On a shared stream their copies would take turns.
  struct Lane {
    PinnedBytes buffer;
    CUstream stream = nullptr;
  };

  Status add_lane();
  Result<HashMethod> choose(Chunks chunks);
  Result<HashMethod> race(Chunks sample);
  Status on_host(Chunks chunks, msg::ChunkHash* hashes);
  Status on_device(Chunks chunks, msg::ChunkHash* hashes);
  Status load_kernel();

  const Device& device_;
  std::optional<HashMethod> faster_;
  std::vector<Lane> lanes_;
  CUmodule module_ = nullptr;
  CUfunction kernel_ = nullptr;
  CUdeviceptr scratch_ = 0;  // A batch's digests, then its inputs.
};

}  // namespace reprise
