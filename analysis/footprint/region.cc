#include "analysis/footprint/region.h"

#include <utility>

#include "common/base/result.h"

namespace reprise {

// A byte that is not settled needs a copy before it is written if a replay would read its old
// value, or if a run on garbage could write it while the replay does not. Any other write is one
// that the replay makes again before anything reads the byte.
void Region::plan_after(const History& history, const Footprint& footprint, Plan& plan) {
  plan.copy_aside.clear();
  plan.copy_bytes = 0;
  plan.skipped_bytes = 0;
  to_copy_.clear();
  const auto copy = [&](DeviceRange range) {
    const size_t known = plan.copy_aside.size();
    to_copy_.for_each_outside(range, [&](DeviceRange part) {
      plan.copy_aside.push_back(part);
      plan.copy_bytes += part.size_bytes();
    });
    if (plan.copy_aside.size() != known) to_copy_.insert(range);
  };
  // As a set, since a graph has thousands of boxes. Most operations never need it.
  bool risk_known = false;
  const auto find_risk = [&] {
    if (std::exchange(risk_known, true)) return;
    at_risk_.clear();
    for (const Box& box : footprint.may_write_unsteadily) at_risk_.insert(box.hull());
    if (footprint.spares_its_inputs) return;
    for (const Box& box : footprint.may_read_first) at_risk_.insert(box.hull());
  };
  uint64_t written_bytes = 0;
  footprint.for_each_written_hull([&](DeviceRange hull) {
    written_bytes += hull.size_bytes();
    history.settled.for_each_outside(hull, [&](DeviceRange exposed) {
      find_risk();
      at_risk_.for_each_inside(exposed, copy);
      history.inputs.for_each_inside(exposed, copy);
    });
  });
  plan.skipped_bytes = written_bytes - plan.copy_bytes;
}

// An index is trusted to stay in its allocation only if the application really computed it. What
// a cut-short operation leaves in its place could send a write anywhere.
bool Region::trusts_unproven_data(const Footprint& footprint) const {
  return std::any_of(footprint.trusted_reads.begin(), footprint.trusted_reads.end(),
                     [&](const Box& box) { return history_.written.overlaps(box.hull()); });
}

const Region::Plan& Region::plan(const Footprint& footprint) {
  if (footprint.bounded) {
    plan_after(history_, footprint, staying_);
    const bool can_stay = staying_.copy_bytes <= undo_budget_bytes_ - copied_bytes_ &&
                          !trusts_unproven_data(footprint);
    if (can_stay && staying_.copy_bytes <= close_cost_bytes_) return staying_;
    plan_after(History{}, footprint, fresh_);
    // Closing saves only the copies that a fresh region would not make too.
    if (can_stay && staying_.copy_bytes - close_cost_bytes_ <= fresh_.copy_bytes) return staying_;
  }
  if (!footprint.bounded || fresh_.copy_bytes > undo_budget_bytes_) {
    fresh_.copy_aside.clear();
    fresh_.copy_bytes = 0;
    fresh_.skipped_bytes = 0;
    fresh_.protectable = false;
  } else {
    fresh_.protectable = true;
  }
  fresh_.close_first = !empty();
  return fresh_;
}

void Region::add(const Footprint& footprint, const Plan& plan) {
  REPRISE_CHECK(plan.protectable && (empty() || !plan.close_first));
  for (const DeviceRange& range : plan.copy_aside) history_.settled.insert(range);
  for (const Box& box : footprint.may_read_first) {
    history_.settled.for_each_outside(box.hull(),
                                      [&](DeviceRange input) { history_.inputs.insert(input); });
  }
  for (const Box& box : footprint.must_write) {
    // Settling row by row would cost a launch time in proportion to its size.
    if (box.hull().size_bytes() == box.run_bytes) history_.settled.insert(box.hull());
  }
  footprint.for_each_written_hull([&](DeviceRange hull) { history_.written.insert(hull); });
  copied_bytes_ += plan.copy_bytes;
  ++operations_;
}

void Region::clear() {
  history_.inputs.clear();
  history_.settled.clear();
  history_.written.clear();
  operations_ = 0;
  copied_bytes_ = 0;
}

}  // namespace reprise
