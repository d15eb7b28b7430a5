// Works out a launch's geometry: its accesses relative to its pointers.
//
// The launch is split into cells until guards are decided and offsets are affine in each, which
// makes most geometries exact. The work is bounded; what is left undecided widens the may-sets and
// adds nothing to must-write.
#pragma once

#include <vector>

#include "analysis/footprint/cell.h"
#include "analysis/footprint/lattice.h"

namespace reprise {

struct Geometry {
  // Offsets of this magnitude stand for any that is larger.
  static constexpr int64_t kFar = int64_t{1} << 60;

  struct Reach {
    uint32_t pointer = 0;
    uint32_t traits = 0;  // Of KernelSummary::Access.
    int64_t begin = 0;
    int64_t end = 0;
  };
  struct Certain {
    uint32_t pointer = 0;
    int64_t begin = 0;
    int64_t run_bytes = 0;
    expression::Lattice::Stride rows;
  };

  std::vector<Reach> reaches;
  std::vector<Certain> certain_writes;
  // A thorough survey might give shorter reaches.
  bool improvable = false;
};

class Surveyor {
 public:
  enum class Effort { kQuick, kThorough };

  // The summary must outlive it.
  explicit Surveyor(const KernelSummary& summary);

  void survey(const LaunchShape& shape, ByteView arguments, Effort effort, Geometry& geometry);

 private:
  // Accesses that are evaluated over the same cells.
  struct Group {
    expression::NodeId guard = 0;
    uint64_t variables = 0;
    std::vector<KernelSummary::Access> accesses;
  };
  // A cell in which the guard may hold. It has an entry of offsets_ for each access.
  struct Piece {
    expression::Cell cell;
    expression::Wish wish;
    bool replaced = false;
  };

  void explore(const Group& group);
  void keep(const Group& group, const expression::Cell& cell, const expression::Wish& wish);
  [[nodiscard]] expression::Wish wish_of(const Group& group);
  [[nodiscard]] size_t outermost(const Group& group, size_t access, bool upper) const;
  void tighten(const Group& group, size_t access, bool upper);
  void add_reaches(const Group& group, Geometry& geometry) const;
  void add_certain_writes(uint32_t pointer, Geometry& geometry) const;

  expression::CellEvaluator evaluator_;
  std::vector<Group> groups_;
  // The rest is scratch, kept for its memory.
  int splits_left_ = 0;
  std::vector<expression::Cell> pending_;
  std::vector<Piece> pieces_;
  std::vector<expression::Interval> offsets_;
  std::vector<std::vector<expression::Lattice>> written_;  // For each pointer.
};

}  // namespace reprise
