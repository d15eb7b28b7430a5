#include "common/protocol/mpi_storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>

namespace reprise::mpi {
namespace {

// From about here malloc gives freed memory back to the kernel.
constexpr size_t kLargeBytes = 128 * kKiB;
constexpr size_t kHugePageBytes = 2 * kMiB;
constexpr size_t kIdleBytes = 256 * kMiB;
constexpr size_t kIdleBlocks = 64;

// Large blocks that are not in use. The oldest are given up first.
class Pool {
 public:
  std::span<std::byte> take(size_t size_bytes) {
    const std::lock_guard lock(mutex_);
    const auto fit = std::find_if(idle_.begin(), idle_.end(), [&](std::span<std::byte> block) {
      return block.size() >= size_bytes && block.size() / 2 <= size_bytes;
    });
    if (fit == idle_.end()) return map(size_bytes);
    const std::span<std::byte> block = *fit;
    idle_.erase(fit);
    idle_bytes_ -= block.size();
    return block;
  }

  void give_back(std::span<std::byte> block) {
    const std::lock_guard lock(mutex_);
    idle_.push_front(block);
    idle_bytes_ += block.size();
    while (idle_bytes_ > kIdleBytes || idle_.size() > kIdleBlocks) {
      munmap(idle_.back().data(), idle_.back().size());
      idle_bytes_ -= idle_.back().size();
      idle_.pop_back();
    }
  }

 private:
  static std::span<std::byte> map(size_t size_bytes) {
    size_bytes = round_up(size_bytes, size_bytes < kHugePageBytes ? kLargeBytes : kHugePageBytes);
    void* memory =
        mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    // MPI's copy between two processes pins each page first.
    madvise(memory, size_bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), size_bytes};
  }

  std::mutex mutex_;
  std::deque<std::span<std::byte>> idle_;
  size_t idle_bytes_ = 0;
};

// Never destroyed: the thread that calls MPI may outlive main.
Pool& pool() {
  static Pool& the_pool = *new Pool;
  return the_pool;
}

}  // namespace

Storage::Storage(size_t size_bytes) : size_bytes_(size_bytes) {
  const size_t needed = size_bytes + kSpareBytes;
  const std::span<std::byte> block =
      needed >= kLargeBytes ? pool().take(needed) : std::span(new std::byte[needed], needed);
  block_ = {block.data(), Release{block.size()}};
  std::memset(block.data() + size_bytes, 0, kSpareBytes);
}

Storage::Storage(ByteView bytes) : Storage(bytes.size()) {
  std::copy(bytes.begin(), bytes.end(), data());
}

void Storage::Release::operator()(std::byte* block) const {
  if (capacity_bytes >= kLargeBytes) return pool().give_back({block, capacity_bytes});
  delete[] block;
}

}  // namespace reprise::mpi
