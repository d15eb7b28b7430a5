// The quick way to survey accesses. Their guards and offsets are rewritten once for the kernel as
// lines: affine in some variables, with slopes that are scalars. A launch then only narrows a box
// of those variables by each guard.
//
// What is not affine over the whole box is made so by a pin, which splits the box until some value,
// such as a thread's number of iterations, is the same throughout each part. It is a scalar there.
//
// Two variables that all the remaining lines use only as one sum without gaps are fused, so a guard
// on `x + u` does not cut along a diagonal.
//
// The walk gives up, and leaves the accesses to cells, wherever it would be less exact than they
// are: when a value wraps around, or a long diagonal remains.
#pragma once

#include <vector>

#include "analysis/footprint/patches.h"
#include "analysis/footprint/scalars.h"

namespace reprise::expression {

// Of accesses that have one guard.
struct ClosedForm {
  static constexpr size_t kMaxVariables = 64;
  // Tests are numbered after the two outcomes of the guard.
  static constexpr uint32_t kFails = 0;
  static constexpr uint32_t kHolds = 1;
  // Values are compared and placed only within this magnitude, where differences cannot wrap.
  static constexpr int64_t kLimit = Geometry::kFar / 2;
  static constexpr int64_t kMaxDivisor = int64_t{1} << 62;

  struct Bounds {
    int64_t low;
    int64_t high;  // Included.
    auto operator<=>(const Bounds&) const = default;
  };
  struct Variable {
    uint32_t index;
    Scalars::Id first;
    Scalars::Id last;
  };
  struct Term {
    uint32_t variable;
    Scalars::Id slope;
    auto operator<=>(const Term&) const = default;
  };
  struct Sum {
    std::vector<Term> terms;
    uint64_t variables = 0;  // A bit for each.
  };
  // A bit for each of the first sums. The others count as members.
  using SumSet = uint64_t;
  // base + one of `sums`, modulo 2^64.
  struct Line {
    uint32_t sum = 0;
    Scalars::Id base = Scalars::kZero;
  };
  // What it belongs to is right only if the line stays within the bounds.
  struct Check {
    Line line;
    Bounds bounds;
  };
  // Gives the input of one stage of the scalars, which is undefined if it cannot be found.
  struct Pin {
    enum class Kind : uint8_t {
      kQuotient,  // Of the line and the divisor, rounded down, if that takes only a few values.
      kDisjoint,  // 0 if the line and the other have no bit in common.
      // No input. The other's variables are fused into `variable`, t. Then t + line.base becomes
      // quotient * divisor + remainder, and t stays at -line.base. Every sum has terms for those
      // two, which are 0 until then.
      kFactor,
    };
    Kind kind = Kind::kQuotient;
    Line line;
    Line other;
    Scalars::Id divisor = Scalars::kOne;
    uint32_t variable = 0;
    uint32_t quotient = 0;  // The remainder is the next variable.
    std::vector<Check> checks;
    std::vector<Variable> opens;  // Those whose bounds are of its stage.
    SumSet uses = 0;              // With those of the later pins.
  };
  struct Test {
    enum class Kind : uint8_t { kShared, kData, kWithin };
    Kind kind = Kind::kData;
    Scalars::Stage stage = 0;  // That must have been reached.
    uint32_t yes = kFails;
    uint32_t no = kFails;
    Line line;        // For kShared only its base, which is the outcome.
    Bounds bounds{};  // For kWithin, the values of the line that give `yes`.
    std::vector<Check> checks;
    SumSet uses = 0;  // With those of the tests and offsets that it leads to.
  };
  struct Target {
    uint32_t access = 0;
    uint32_t size_bytes = 0;
    bool anywhere = false;
    Line offset;
  };

  std::vector<Variable> variables;  // Those that no pin opens.
  uint64_t loose = 0;               // The variables that may not take all their values.
  std::vector<Sum> sums;
  Scalars::Stage first_stage = 0;  // That of the first pin.
  std::vector<Pin> pins;
  std::vector<Test> tests{2};
  uint32_t guard = kFails;
  bool doubts_tests = false;  // It leaves some to data, which makes its patches improvable.
  // Of the targets.
  Scalars::Stage stage = 0;
  std::vector<Check> checks;
  std::vector<Target> targets;

  // Sets the flag of each scalar that it uses.
  void mark_scalars(std::vector<bool>& used) const;
};

// After the scalars have been evaluated. False if it gave up, perhaps after adding some patches.
// Allocates nothing.
[[nodiscard]] bool walk(const ClosedForm& form, Scalars& scalars, Patches& patches);

}  // namespace reprise::expression
