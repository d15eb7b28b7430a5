// Arithmetic on values that are affine in the variables of a closed form. It adds to the form the
// variables and pins that a result needs, and to the scalars its slopes.
#pragma once

#include <map>
#include <vector>

#include "analysis/footprint/closed_form.h"

namespace reprise::expression {

// base + the sum of the terms, modulo 2^64, provided that all the fits hold.
struct Affine {
  using Terms = std::vector<ClosedForm::Term>;  // By variable.
  struct Fit {
    Terms terms;
    Scalars::Id base;
    ClosedForm::Bounds bounds;
    auto operator<=>(const Fit&) const = default;
  };

  Scalars::Id base = Scalars::kZero;
  Terms terms;
  std::vector<Fit> fits;

  [[nodiscard]] bool is_scalar() const { return terms.empty() && fits.empty(); }
};

class AffineAlgebra {
 public:
  // Both must outlive it. No stage may be added to the scalars except through it.
  AffineAlgebra(Scalars& scalars, ClosedForm& form);

  // Says that the form cannot be made. All later results mean nothing.
  Affine fail();
  [[nodiscard]] bool failed() const { return failed_; }
  // After the last line has been made.
  void finish();

  enum class Values : uint8_t { kAll, kSome, kData };
  Affine variable(Scalars::Id first, Scalars::Id last, Values values);
  [[nodiscard]] bool has_data(const Affine& value) const;

  Affine constant(int64_t value) { return {scalars_.constant(value)}; }
  Affine sum(Affine left, const Affine& right);
  Affine difference(const Affine& left, const Affine& right);
  Affine scaled(Affine value, Scalars::Id factor);
  Affine chosen(Scalars::Id condition, const Affine& yes, const Affine& no);
  // The same, with a check that it stays in the interval.
  Affine within(Affine value, Interval interval);
  // The number that the low bits stand for.
  Affine extended(Affine value, Type type);
  // The sum, which is undefined unless no bit is in both.
  Affine disjoint_sum(const Affine& left, const Affine& right);

  struct Parts {
    Affine quotient;
    Affine remainder;
  };
  // Rounds down.
  Parts divide(const Affine& value, Scalars::Id divisor);
  // These are undefined where they take more than a few values.
  Scalars::Id pin_quotient(const Affine& value, Scalars::Id divisor);
  Scalars::Id pin(const Affine& value);
  Scalars::Id is_negative(const Affine& value);

  ClosedForm::Line line(const Affine::Terms& terms, Scalars::Id base);
  std::vector<ClosedForm::Check> checks(std::vector<Affine::Fit> fits);
  // The one after which the value and its fits can be evaluated.
  [[nodiscard]] Scalars::Stage stage_of(const Affine& value) const;

 private:
  Scalars::Id add_pin(ClosedForm::Pin pin, std::vector<Affine::Fit> fits);
  Parts factor(const Affine& value, ClosedForm::Term finest, Scalars::Id divisor);
  Parts divide_by_pin(const Affine& value, Scalars::Id divisor);
  Affine take_multiples(Affine& rest, int64_t divisor, bool termwise);
  Parts divide_anew(const Affine& value, Scalars::Id divisor);
  Affine in_factors(Affine value, bool keep_factored);

  Scalars& scalars_;
  ClosedForm& form_;
  bool failed_ = false;
  std::vector<Scalars::Stage> stages_;  // Of each variable.
  uint64_t data_variables_ = 0;
  std::map<Affine::Terms, uint32_t> sums_;
  using Key = std::tuple<Affine::Terms, Scalars::Id, Scalars::Id>;
  std::map<std::pair<Key, std::vector<Affine::Fit>>, Scalars::Id> quotients_;
  std::map<Key, Parts> divisions_;
};

}  // namespace reprise::expression
