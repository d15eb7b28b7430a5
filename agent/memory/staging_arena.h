// Bounded pinned host memory, in which chunks queue between the device and the disk.
//
// It is pinned a block at a time, ahead of need or when first needed, and then kept. Spaces are
// given back in the order they were taken. One thread may take while another gives back.
#pragma once

#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "agent/memory/device.h"

namespace reprise {

class StagingArena {
 public:
  // There is always room for one block, however low the limit.
  StagingArena(const Device& device, uint64_t limit_bytes);

  // Pins up to this much in the background. Pinning is slower than copying, and the first save
  // would otherwise make the job wait for it.
  void prepare(uint64_t size_bytes);

  // Space for one chunk, or null until some is given back.
  Result<std::byte*> take(size_t size_bytes);
  void give_back_oldest();
  void give_back_all();

 private:
  struct Block {
    PinnedBytes bytes;
    size_t used_bytes = 0;
    size_t spaces = 0;  // Taken and not given back.
  };

  // False if there are `most` blocks already, or if no more can be pinned.
  Result<bool> add_block(size_t most);
  std::byte* take_from_pinned(size_t size_bytes);
  void retire_oldest_block();

  const Device& device_;
  std::mutex pinning_;  // Guards the next two.
  size_t most_blocks_;
  size_t blocks_ = 0;
  std::mutex mutex_;  // Guards what follows.
  std::deque<Block> busy_;
  std::vector<PinnedBytes> idle_;
  std::jthread preparer_;
};

}  // namespace reprise
