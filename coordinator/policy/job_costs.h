// What a checkpoint costs a job, along its step and for each tier. No I/O, and no clock.
//
// All times in the policy are seconds as plain numbers, since it computes mostly with their ratios.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace reprise::policy {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// At least every so many checkpoints, one goes to the job directory, has no recipe and stores every
// chunk anew, in case the disk has spoiled one that never changes.
inline constexpr uint64_t kCutsPerAnchor = 100;

// The tiers, from the nearest to the safest. A checkpoint also serves those before its own. A
// failure's *reach* is the first tier that it leaves standing.
enum Level : uint8_t { kLocal, kPartner, kJob };
inline constexpr std::array kLevels{kLocal, kPartner, kJob};
inline constexpr std::array kLevelNames{"local", "partner", "job"};
template <typename T>
using ByLevel = std::array<T, kLevels.size()>;

// The longest that a cut waits for ranks to reach its position. A rank may have just passed it, and
// then another may be a step ahead.
constexpr double aim_patience_seconds(double step_seconds) {
  return step_seconds == 0 ? 0 : 3 * step_seconds + 1;
}

struct CutCost {
  double stall_seconds = 0;
  double commit_seconds = 0;  // From the cut, and so at least the stall.
  double restore_seconds = 0;

  // The job works on for so long before the checkpoint counts.
  [[nodiscard]] double overlap_seconds() const { return commit_seconds - stall_seconds; }
};

// A cut that could be taken.
struct Candidate {
  double wait_seconds = 0;
  ByLevel<CutCost> cost{};
  std::optional<uint64_t> position;  // In the step. Without one, wherever the ranks are.
};

class JobCosts {
 public:
  // Positions are taken to be evenly spaced. `anchor` stores everything in the job directory.
  JobCosts(std::span<const ByLevel<CutCost>> positions, double step_seconds, ByLevel<bool> offered,
           CutCost anchor);

  // The same job, if its cuts could not be moved, or it had no other tier.
  [[nodiscard]] JobCosts cut_anywhere() const;
  [[nodiscard]] JobCosts in_job_directory() const;

  [[nodiscard]] double step_seconds() const { return step_seconds_; }  // 0 if cuts cannot move.
  [[nodiscard]] const ByLevel<bool>& offered() const { return offered_; }
  [[nodiscard]] const CutCost& anchor() const { return anchor_; }
  [[nodiscard]] const ByLevel<CutCost>& anywhere() const { return anywhere_; }
  [[nodiscard]] uint64_t cheapest_position() const { return slots_[cheapest_].position; }

  [[nodiscard]] double least_restore_seconds() const { return least_restore_seconds_; }

  // The cheapest cut in the `length_seconds` that begin `from_seconds` from now, or else the first
  // after them. The job is now `phase_seconds` into its step.
  [[nodiscard]] Candidate cheapest(double phase_seconds, double from_seconds,
                                   double length_seconds) const;
  // What that costs on average.
  [[nodiscard]] const ByLevel<CutCost>& usual(double length_seconds) const;

 private:
  // The cheapest position of one stretch of the step. There are few, so that a decision is quick.
  struct Slot {
    double at_seconds;
    uint64_t position;
    ByLevel<CutCost> cost;
  };

  [[nodiscard]] size_t cheapest_of(size_t first, size_t count) const;

  double step_seconds_;
  ByLevel<bool> offered_;
  CutCost anchor_;
  ByLevel<CutCost> anywhere_{};
  double least_restore_seconds_ = kNever;
  std::vector<Slot> slots_;
  size_t cheapest_ = 0;
  std::vector<ByLevel<CutCost>> usual_;  // By the number of slots to choose from, less one.
};

}  // namespace reprise::policy
