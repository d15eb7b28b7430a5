// What a checkpoint would cost at each position of a step. No I/O, and no clock.
//
// Footprints give the bytes. The job's latest checkpoints give the rates, and correct the bytes
// for what footprints cannot see, such as chunks that ranks share.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "common/protocol/job_event.h"

namespace reprise::profile {

// How a checkpoint is taken.
struct Way {
  bool recipes = false;
  msg::Tier tier{};
  bool stores_all = false;
};

// Bytes are summed over ranks. A time is empty until a checkpoint has been measured.
struct Cost {
  uint64_t position = 0;  // In the step of leading().
  uint64_t allocated_bytes = 0;
  uint64_t written_bytes = 0;  // By footprints alone, less the next.
  uint64_t regenerable_bytes = 0;
  uint64_t device_bytes = 0;  // To be stored.
  uint64_t host_bytes = 0;
  std::optional<double> stall_seconds;  // Held, and then waiting for unsaved chunks.
  std::optional<double> save_seconds;
  std::optional<double> restore_seconds;
  double wait_seconds = 0;    // Of the stall.
  double commit_seconds = 0;  // From when the job is first held.
};

class CostModel {
 public:
  // Where the driver saves device memory, all of it is part of the host's image.
  CostModel(uint32_t ranks, bool driver_saves, msg::StepShapes shapes = {},
            std::span<const JobEvent> events = {});

  void note(const JobEvent& event);
  void note(uint32_t rank, msg::StepShape shape);
  [[nodiscard]] const msg::StepShapes& shapes() const { return shapes_; }
  // That of the first rank with the longest step.
  [[nodiscard]] const msg::StepShape& leading() const;
  // Where a rank is after so many launches, and when the leading one is at a position.
  [[nodiscard]] static uint64_t position_after(const msg::StepShape& shape, uint64_t launches);
  [[nodiscard]] uint64_t position_in(const msg::StepShape& shape, uint64_t leading_position) const;

  // Of a cut after this many launches in each rank. Empty while no step is known.
  [[nodiscard]] std::optional<Cost> at(std::span<const uint64_t> launches, Way way = {}) const;
  [[nodiscard]] std::vector<Cost> along_step(Way way) const;
  // In the way of the last checkpoint.
  [[nodiscard]] std::vector<Cost> along_step() const;
  [[nodiscard]] std::optional<double> save_seconds_per_byte(Way way) const;
  // Of a cut with the bytes of the last one, and any that have been allocated since.
  [[nodiscard]] std::optional<Cost> like_last(Way way) const;
  // Lately. Otherwise the tier is taken to be as fast as the others.
  [[nodiscard]] bool has_measured(msg::Tier tier) const;
  // Otherwise a restore is taken to be a snapshot and a save in reverse.
  [[nodiscard]] bool has_measured_restore() const { return restore_seconds_per_byte_.has_value(); }

 private:
  struct Rates;
  struct Measured {
    JobEvent event;
    bool first;
  };

  [[nodiscard]] Rates rates(Way way) const;
  void add_tier_rates(msg::Tier tier, Rates& rates) const;
  [[nodiscard]] Cost price(Cost cost, const Rates& rates) const;

  bool driver_saves_;
  msg::StepShapes shapes_;
  std::deque<Measured> measured_;
  double started_unix_seconds_ = 0;
  std::optional<double> restore_seconds_per_byte_;
};

}  // namespace reprise::profile
