// Bookkeeping for a run of operations, in issue order, that can be replayed. On several streams,
// StreamOrder must find no race among them.
//
// The caller makes the copies, keeps the log and waits for the device. For each operation:
//
//     const Region::Plan& plan = region.plan(footprint);
//     if (plan.close_first) { /* wait until the region's work is good */ region.clear(); }
//     if (plan.protectable) { /* copy plan.copy_aside */ region.add(footprint, plan); }
//
// Guarantee: let every operation run in any part, later ones on what earlier ones left. Putting
// the copies back, latest first, and replaying then gives the result of an undisturbed run.
// Nothing else may write or free the memory meanwhile. Not thread-safe.
#pragma once

#include <vector>

#include "analysis/footprint/footprint.h"
#include "analysis/footprint/range_set.h"

namespace reprise {

class Region {
 public:
  struct Plan {
    // The region must close before the operation; the rest of the plan is for a fresh one.
    // Never set for an empty region.
    bool close_first = false;
    // False when the operation is unbounded or its copies exceed the budget. It must not be
    // added, and must be known to be good before any later operation is.
    bool protectable = true;
    // To copy before the operation runs. Disjoint, and each inside one allocation.
    std::vector<DeviceRange> copy_aside;
    uint64_t copy_bytes = 0;
    // Bytes that it may write and that need no copy.
    uint64_t skipped_bytes = 0;
  };

  // `close_cost_bytes` is how much can be copied in the time that closing takes.
  Region(uint64_t undo_budget_bytes, uint64_t close_cost_bytes)
      : undo_budget_bytes_(undo_budget_bytes), close_cost_bytes_(close_cost_bytes) {}

  // Leaves the region as it is. The result is valid until the next plan(), across clear().
  const Plan& plan(const Footprint& footprint);
  void add(const Footprint& footprint, const Plan& plan);
  void clear();

  [[nodiscard]] bool empty() const { return operations_ == 0; }
  [[nodiscard]] uint64_t operations() const { return operations_; }
  [[nodiscard]] uint64_t copied_bytes() const { return copied_bytes_; }

 private:
  struct History {
    RangeSet inputs;   // May have been read before they were settled.
    RangeSet settled;  // Copied aside or certainly written: a replay owes nothing to them.
    RangeSet written;  // May have been written.
  };

  void plan_after(const History& history, const Footprint& footprint, Plan& plan);
  [[nodiscard]] bool trusts_unproven_data(const Footprint& footprint) const;

  uint64_t undo_budget_bytes_;
  uint64_t close_cost_bytes_;
  uint64_t operations_ = 0;
  uint64_t copied_bytes_ = 0;
  History history_;
  Plan staying_;
  Plan fresh_;
  // Scratch.
  RangeSet to_copy_;
  RangeSet at_risk_;
};

}  // namespace reprise
