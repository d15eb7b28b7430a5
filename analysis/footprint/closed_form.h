// The quick way to survey accesses whose guards and offsets are affine in the thread indices and
// loop counters. What the slopes are is worked out once for the kernel, so a launch only narrows a
// box of those variables by each guard.
//
// It gives up, and leaves the accesses to cells, wherever it would be less exact than they are:
// when a value wraps around, or a guard cuts the box along a diagonal.
#pragma once

#include <vector>

#include "analysis/footprint/patches.h"
#include "analysis/footprint/scalars.h"

namespace reprise::expression {

class ClosedForms {
 public:
  using Id = uint32_t;

  // The scalars must outlive it.
  explicit ClosedForms(const Scalars& scalars) : scalars_(scalars) {}

  // After the scalars have been evaluated.
  void start_launch();
  // False if it gave up, perhaps after adding some patches. Allocates nothing.
  [[nodiscard]] bool survey(Id id, Patches& patches);

 private:
  friend class ClosedFormCompiler;

  static constexpr size_t kMaxVariables = 64;
  // Tests are numbered after the two outcomes of a guard.
  static constexpr uint32_t kFails = 0;
  static constexpr uint32_t kHolds = 1;
  // Values are compared and placed only within this magnitude, where differences cannot wrap.
  static constexpr int64_t kLimit = Geometry::kFar / 2;

  struct Variable {
    Scalars::Id first;
    Scalars::Id last;
  };
  struct Bounds {
    int64_t low;
    int64_t high;  // Included.
  };
  struct Term {
    uint32_t variable;
    Scalars::Id slope;
    auto operator<=>(const Term&) const = default;
  };
  // base + the sum of the terms, modulo 2^64. Lines with equal terms have the same `first_term`.
  struct Line {
    uint32_t first_term = 0;
    uint32_t term_count = 0;
    Scalars::Id base = Scalars::kZero;
    uint64_t variables = 0;  // A bit for each.
  };
  // The form is right only if the line stays within the bounds.
  struct Check {
    Line line;
    Bounds bounds;
  };
  struct Test {
    enum class Kind : uint8_t { kShared, kData, kWithin };
    Kind kind = Kind::kData;
    uint32_t yes = kFails;
    uint32_t no = kFails;
    Line line;        // For kShared only its base, which is the outcome.
    Bounds bounds{};  // For kWithin, the values of the line that give `yes`.
    std::vector<Check> checks;
  };
  struct Target {
    uint32_t access = 0;
    uint32_t size_bytes = 0;
    bool anywhere = false;
    Line offset;
  };
  struct Group {
    uint32_t guard = kFails;
    std::vector<Check> checks;
    std::vector<Target> targets;
  };

  [[nodiscard]] std::span<const Term> terms_of(const Line& line) const {
    return {terms_.data() + line.first_term, line.term_count};
  }
  [[nodiscard]] std::optional<Interval> spread(const Line& line) const;
  [[nodiscard]] bool pass(std::span<const Check> checks) const;
  bool follow(uint32_t next, bool exact);
  bool decide(const Test& test, bool exact);
  bool cut(const Test& test, Bounds values, bool exact);
  bool add_patches(bool exact);

  const Scalars& scalars_;
  std::vector<Variable> variables_;
  uint64_t loose_ = 0;  // The variables that may not take all their values.
  std::vector<Term> terms_;
  std::vector<Test> tests_{2};
  std::vector<Group> groups_;
  // The rest is scratch.
  std::array<Bounds, kMaxVariables> box_{};
  uint64_t unbounded_ = 0;  // The variables whose values are not known in this launch.
  const Group* group_ = nullptr;
  Patches* patches_ = nullptr;
  int steps_left_ = 0;
};

}  // namespace reprise::expression
