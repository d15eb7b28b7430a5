// Arithmetic on all the threads and iterations of a cell at once.
//
// A Space is a box of integer points. A Form gives each point an affine value plus some unknown
// amount of slack, and always holds the true value. Where a result needs slack that a smaller box
// would not, it carries a wish: how to split the box.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "analysis/footprint/kernel_summary.h"

namespace reprise::expression {

using Wide = __int128;

constexpr size_t kDimensions = 8;
// Keeps sums of slope * extent inside a Wide.
constexpr uint64_t kMaxExtent = uint64_t{1} << 48;

constexpr Wide power_of_two(Wide exponent) { return Wide{1} << exponent; }
constexpr Wide magnitude(Wide value) { return value < 0 ? -value : value; }

struct Interval {
  Wide low = 0;
  Wide high = 0;  // Included.

  static constexpr Interval of(Type type) {
    const Wide low = type.is_signed != 0 ? -power_of_two(type.bits - 1) : 0;
    return {low, low + power_of_two(type.bits) - 1};
  }
  [[nodiscard]] constexpr bool holds(Interval other) const {
    return low <= other.low && other.high <= high;
  }
};

struct Wish {
  enum class Kind : uint8_t {
    kNone,
    kBisect,       // As kCut, but only a guess: it may take many to become exact.
    kCut,          // Part dimension `target` before point `at`.
    kFactor,       // Make two dimensions of it, the inner of extent `at`.
    kOpen,         // Give counter `target` a dimension of extent `at`.
    kOpenLoosely,  // The same, though the loop may end sooner.
  };
  Kind kind = Kind::kNone;
  uint32_t target = 0;
  uint64_t at = 0;

  [[nodiscard]] bool is_precise() const { return kind > Kind::kBisect; }
  // This one, unless the other is of a better sort.
  [[nodiscard]] Wish or_else(const Wish& other) const {
    return is_precise() || (kind == Kind::kBisect && !other.is_precise()) ? *this : other;
  }
};

// origin + the sum of slopes[d] * point[d] + some multiple of grain from 0 to slack.
struct Form {
  Wide origin = 0;
  Wide slack = 0;
  std::array<Wide, kDimensions> slopes{};  // 0 in a dimension of extent 1.
  Wish wish;
  uint64_t grain = 1;  // Divides the slack. It keeps apart the fields of an array of structs.

  static Form between(Interval values, Wish wish) {
    return {values.low, values.high - values.low, {}, values.low == values.high ? Wish{} : wish};
  }
  static Form anything(Wish wish) { return between(Interval::of(Type{}), wish); }

  [[nodiscard]] std::optional<Wide> constant() const;
  // Whether every value is a multiple of `unit`.
  [[nodiscard]] bool is_multiple_of(Wide unit) const;
  // The same modulo 2^64, in numbers small enough to multiply.
  [[nodiscard]] Form wrapped() const;
};

Form operator+(Form left, const Form& right);
Form operator+(Form form, Wide addend);
Form operator*(Form form, Wide factor);
inline Form operator-(const Form& left, const Form& right) { return left + right * -1; }

struct Division {
  Form quotient;
  Form remainder;
};

struct Space {
  // Dimension d has the points 0 to extents[d] - 1.
  std::array<uint64_t, kDimensions> extents{1, 1, 1, 1, 1, 1, 1, 1};

  [[nodiscard]] Interval range(const Form& form) const;
  // How to come closer to a single value.
  [[nodiscard]] Wish narrowing(const Form& form) const;

  // 1, 0, or either.
  [[nodiscard]] Form is_negative(const Form& form) const;
  [[nodiscard]] Form is_zero(const Form& form) const;
  // Rounds down. The divisor is positive.
  [[nodiscard]] Division divide(const Form& form, Wide divisor) const;
  // The number that the low bits stand for.
  [[nodiscard]] Form read_as(const Form& form, Type type) const;
  // Modulo 2^64.
  [[nodiscard]] Form multiply(const Form& left, const Form& right) const;
  // Holds the values of both.
  [[nodiscard]] Form join(const Form& left, const Form& right, Wish wish) const;

 private:
  [[nodiscard]] Wish boundary(const Form& form) const;
  [[nodiscard]] Wish periods(const Form& form, Wide period) const;
};

}  // namespace reprise::expression
