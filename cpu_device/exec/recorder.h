// The oracle's side of a running launch: it makes the scheduler's choices, and is told of every
// access to device memory.
#pragma once

#include <array>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "cpu_device/exec/code.h"
#include "cpu_device/exec/oracle.h"

namespace reprise::exec {

// A T for each byte of device memory, made on first use.
template <typename T>
class Shadow {
 public:
  static constexpr uint64_t kPageBytes = 512;
  using Page = std::array<T, kPageBytes>;

  // Accesses are aligned, so the bytes of one lie in one page.
  T* at(uint64_t address) {
    const uint64_t number = address / kPageBytes;
    Recent& recent = recent_[(number ^ number >> 8 ^ number >> 31) % recent_.size()];
    if (recent.page == nullptr || recent.number != number) recent = {number, &pages_[number]};
    return &(*recent.page)[address % kPageBytes];
  }
  [[nodiscard]] const std::map<uint64_t, Page>& pages() const { return pages_; }

 private:
  struct Recent {
    uint64_t number = 0;
    Page* page = nullptr;
  };
  std::map<uint64_t, Page> pages_;
  std::array<Recent, 256> recent_{};
};

class Recorder {
 public:
  using BlockIndex = std::array<uint32_t, 3>;

  Recorder(const Launch& launch, const Schedule& schedule);

  [[nodiscard]] std::vector<BlockIndex> block_order() const;
  // Which of the block's warps takes its first turn at this position.
  [[nodiscard]] unsigned warp_at(const BlockIndex& block, unsigned position, unsigned warps) const;
  [[nodiscard]] uint64_t first_tick() const;
  [[nodiscard]] uint32_t multiprocessor_of(const BlockIndex& block) const;
  // After a stop: whether the next block was in flight. It then gets a stop of its own.
  [[nodiscard]] bool admit_block_in_flight();

  // False if the launch must stop instead.
  [[nodiscard]] bool note_access(const BlockIndex& block, unsigned thread, uint64_t address,
                                 Access access);
  [[nodiscard]] bool watches_shared_memory() const { return schedule_.watches_shared_memory; }
  void note_shared_access(const BlockIndex& block, unsigned warp, uint64_t offset, Access access);
  [[nodiscard]] bool note_steps(uint64_t steps);
  void note_stray(Access access);
  void note_barrier(const BlockIndex& block);

  [[nodiscard]] Observation finish(Outcome outcome) const;

 private:
  // What all threads have done to a byte.
  struct Use {
    uint32_t kinds : 6;
    uint32_t user : 26;  // The low bits of the first thread's number in the grid.

    bool operator==(const Use&) const = default;
  };
  // The first write to a byte by the latest block that wrote it.
  struct Write {
    uint32_t block;  // From 1.
    uint32_t barriers : 22;
    uint32_t thread : 10;

    bool operator==(const Write&) const = default;
  };
  // What the warps of a block have done to a byte of shared memory since a barrier.
  struct SharedUse {
    uint32_t block;  // From 1.
    uint32_t barriers;
    uint32_t kinds;
    uint32_t warp;
  };

  [[nodiscard]] uint32_t number_of(const BlockIndex& block) const;
  [[nodiscard]] uint64_t choose(uint64_t topic, uint64_t which) const;
  // False if the next byte may fare otherwise even though it has the same history.
  bool note_written_byte(uint64_t address, Access access, const Write& now, Use& use, Write& write);
  [[nodiscard]] std::vector<DeviceRange> bytes_with(uint32_t kind) const;

  Dim3 grid_;
  uint32_t block_threads_;
  bool is_cooperative_;
  Schedule schedule_;
  uint64_t accesses_ = 0;
  uint64_t steps_ = 0;
  uint32_t latest_block_ = 0;
  uint64_t accesses_in_block_ = 0;
  uint64_t most_in_a_block_ = 0;
  Observation::Stray stray_ = Observation::Stray::kNone;
  std::vector<uint32_t> barriers_;  // How many each block has passed.
  Shadow<Use> uses_;
  // One for each block if blocks take turns, and otherwise one for all.
  std::vector<Shadow<Write>> writes_;
  std::vector<Shadow<SharedUse>> shared_uses_;
  bool may_race_in_shared_memory_ = false;
  // Address, block and thread of writes that follow a Write with no barrier between.
  std::set<std::tuple<uint64_t, uint32_t, uint32_t>> rival_writes_;
};

}  // namespace reprise::exec
