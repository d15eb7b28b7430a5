// Recognises integer division, for which a GPU has no instruction. The compiler estimates the
// reciprocal in floating point, refines it, multiplies, and then twice adds one to the quotient if
// the remainder is too large. Only the result of all those steps is taken for the quotient.
//
// Each step of the 32-bit sequence is checked. The 64-bit one is a routine of the compiler's own,
// whose estimate is taken on trust. The all-ones that the compiler gives for a divisor of zero is
// left out, since the summary takes any such result to be anything.
#pragma once

#include <set>

#include "analysis/summary/sass/pairs.h"

namespace reprise::sass {

class Divisions {
 public:
  Divisions(Terms& terms, Pairs& pairs) : terms_(terms), pairs_(pairs) {}

  // The steps of the estimate, in order. Each gives nothing unless its operand is the one before.
  Term rounded_up(Term divisor, bool is_signed);
  std::optional<Term> reciprocal(Term rounded);
  std::optional<Term> truncated(Term scaled);
  // The upper half of left * right + addend, which also is the step that gives the first quotient.
  std::optional<Term> high_product(Term left, Term right, std::array<Term, 2> addend);

  // For the 64-bit routine: its conversion of the divisor, each factor of a wide product, and each
  // unsigned comparison.
  Term rounded_up_long(Term divisor);
  void note_long_factor(Term factor);
  void note_long_comparison(std::array<Term, 2> halves, Term right);

  // As Terms::select.
  Term select(Term condition, Term if_true, Term if_false);

 private:
  enum class Stage : uint8_t { kRounded, kRoundedWithSign, kReciprocal, kTruncated, kRefined };
  // One correction, which is made unless its condition holds.
  struct Correction {
    Term divisor;
    Term quotient_step;
    Term remainder_step;
  };
  struct LongDivision {
    Term estimate;
    Term divisor;
    std::set<Term> factors;  // That do not come from the estimate.
    std::optional<Term> dividend;
    std::optional<Term> condition;
    std::array<Term, 2> compared{};
    std::array<Term, 2> quotient{};
    std::array<Term, 2> remainder{};
  };

  Term stage(Stage reached, Term from, Term divisor);
  [[nodiscard]] std::optional<Term> divisor_at(Stage reached, Term term) const;
  Term first_quotient(Term dividend, Term divisor);
  bool comes_from(Term term, Term estimate);
  std::optional<Term> dividend_in(Term remainder);
  std::optional<Term> corrected(Term condition, Term kept, Term changed);
  std::optional<Term> corrected_long(Term kept, Term changed);
  Term is_negative(Term term);
  std::optional<Term> with_sign(Term condition, Term negated, Term magnitude);
  std::optional<Term> half_with_sign(Term condition, Term negated, Term magnitude);
  std::optional<Term> without_sign(Term magnitude);
  bool is_lost_without(Term term, Term divisor, int depth);

  Terms& terms_;
  Pairs& pairs_;
  std::map<std::pair<Stage, Term>, Term> stages_;     // By what each is made from.
  std::map<Term, std::pair<Stage, Term>> estimates_;  // With their divisors.
  std::map<Term, Correction> corrections_;            // By their conditions.
  std::optional<LongDivision> long_;
};

}  // namespace reprise::sass
