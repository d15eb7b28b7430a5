// One rank's figures: those that its interceptor writes to shared memory, and the time stalled.
#pragma once

#include <optional>

#include "common/base/fd.h"
#include "common/base/mapping.h"
#include "common/protocol/job.h"
#include "common/protocol/rank_block.h"

namespace reprise {

class Ledger {
 public:
  static Result<Ledger> create();

  // Of the RankBlock.
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] msg::Progress progress() const;
  // Only while no application exists.
  void go_back_to(const msg::RankImage& image);
  void stall(bool on);
  [[nodiscard]] bool is_stalled() const { return stalled_since_.has_value(); }
  void forget_stall() { stalled_since_.reset(); }
  void add_hashing(uint64_t nanoseconds) { hash_nanoseconds_ += nanoseconds; }
  void add_dumping(uint64_t nanoseconds) { dump_nanoseconds_ += nanoseconds; }

 private:
  [[nodiscard]] RankBlock& block() const { return memory_.as<RankBlock>(); }

  Fd fd_;
  Mapping memory_;
  std::optional<Clock::time_point> stalled_since_;
  std::chrono::nanoseconds stalled_{0};
  uint64_t hash_nanoseconds_ = 0;
  uint64_t dump_nanoseconds_ = 0;
};

}  // namespace reprise
