// Finds the patches of a launch: its accesses relative to its pointers.
//
// Accesses with a closed form take it. For the others, the launch is split into cells until guards
// are decided and offsets are affine in each, which makes most patches exact. The work is bounded;
// what is left undecided widens the may-sets and adds nothing to must-write. Nothing is allocated
// after construction.
#pragma once

#include <vector>

#include "analysis/footprint/cell.h"
#include "analysis/footprint/closed_form.h"
#include "analysis/footprint/patches.h"

namespace reprise {

class Surveyor {
 public:
  // What a thorough survey tries to show of the bytes that are accessed through one pointer.
  struct Goal {
    static constexpr expression::Interval kAnywhere{-expression::power_of_two(65),
                                                    expression::power_of_two(65)};
    static constexpr expression::Interval kNowhere{1, 0};

    expression::Interval reads = kAnywhere;
    expression::Interval writes = kAnywhere;
    // Only that the patches are as exact as a little work makes them.
    bool exactness = false;
  };

  // The summary must outlive it.
  explicit Surveyor(const KernelSummary& summary);

  // `arguments` must hold every kArgument. With a goal for each pointer, cells that miss theirs are
  // also split by guesswork.
  void survey(const LaunchShape& shape, ByteView arguments, std::span<const Goal> goals,
              Patches& patches);

 private:
  // Accesses that are evaluated over the same cells.
  struct Group {
    expression::NodeId guard = 0;
    uint64_t variables = 0;
    std::vector<uint32_t> accesses;
    std::optional<expression::ClosedForm> closed_form;
  };

  void explore(const Group& group, Patches& patches);
  [[nodiscard]] bool can_grant(const expression::Cell& cell, const expression::Wish& wish) const;
  [[nodiscard]] expression::Wish precise_wish(const Group& group);
  [[nodiscard]] expression::Form offset_in(const expression::Cell& cell,
                                           const KernelSummary::Access& access);
  [[nodiscard]] expression::Wish guess(const Group& group, const expression::Cell& cell);
  void keep(const Group& group, const expression::Cell& cell, Patches& patches);

  std::span<const KernelSummary::Access> accesses_;
  expression::Scalars scalars_;
  expression::CellEvaluator evaluator_;
  std::vector<Group> groups_;
  // The rest is scratch.
  std::span<const Goal> goals_;
  int splits_left_ = 0;
  int guessing_left_ = 0;
  std::vector<expression::Cell> pending_;
};

}  // namespace reprise
