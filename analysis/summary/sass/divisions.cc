#include "analysis/summary/sass/divisions.h"

#include <algorithm>

namespace reprise::sass {
namespace {

// Added to a float's bits, it multiplies by 2^32 and takes off two units of the last place.
constexpr uint64_t kScaleAndRoundDown = 0xffffffe;

}  // namespace

// Compilers repeat a step rather than keep its result, and mix the copies.
Term Divisions::stage(Stage reached, Term from, Term divisor) {
  const auto [entry, is_new] = stages_.try_emplace({reached, from});
  if (is_new) entry->second = terms_.obscure({from});
  estimates_[entry->second] = {reached == Stage::kRoundedWithSign ? Stage::kRounded : reached,
                               divisor};
  return entry->second;
}

std::optional<Term> Divisions::divisor_at(Stage reached, Term term) const {
  const auto found = estimates_.find(term);
  if (found == estimates_.end() || found->second.first != reached) return std::nullopt;
  return found->second.second;
}

Term Divisions::rounded_up(Term divisor, bool is_signed) {
  return stage(is_signed ? Stage::kRoundedWithSign : Stage::kRounded, divisor, divisor);
}

std::optional<Term> Divisions::reciprocal(Term rounded) {
  const auto divisor = divisor_at(Stage::kRounded, rounded);
  return divisor ? std::optional(stage(Stage::kReciprocal, rounded, *divisor)) : std::nullopt;
}

std::optional<Term> Divisions::truncated(Term scaled) {
  const auto divisor = divisor_at(Stage::kReciprocal, terms_.plus(scaled, -kScaleAndRoundDown));
  return divisor ? std::optional(stage(Stage::kTruncated, scaled, *divisor)) : std::nullopt;
}

std::optional<Term> Divisions::high_product(Term left, Term right, std::array<Term, 2> addend) {
  if (addend[0] != Terms::kZero) return std::nullopt;
  for (const auto& [inverse, other] : {std::pair(left, right), std::pair(right, left)}) {
    const auto rough = divisor_at(Stage::kTruncated, inverse);
    if (rough && addend[1] == inverse &&
        other == terms_.scale(terms_.multiply(inverse, *rough), -1))
      return stage(Stage::kRefined, inverse, *rough);
    const auto divisor = divisor_at(Stage::kRefined, inverse);
    if (divisor && addend[1] == Terms::kZero) return first_quotient(other, *divisor);
  }
  return std::nullopt;
}

Term Divisions::first_quotient(Term dividend, Term divisor) {
  const std::array quotients{terms_.obscure({dividend, divisor}),
                             terms_.obscure({dividend, divisor}),
                             terms_.operation(Op::kDivide, false, dividend, divisor)};
  const auto left_by = [&](Term quotient) {
    return terms_.subtract(dividend, terms_.multiply(quotient, divisor));
  };
  const std::array remainders{left_by(quotients[0]), left_by(quotients[1]),
                              terms_.operation(Op::kRemainder, false, dividend, divisor)};
  for (const size_t round : {0, 1}) {
    corrections_[terms_.less(false, remainders[round], divisor)] = {
        divisor, terms_.subtract(quotients[round + 1], quotients[round]),
        terms_.subtract(remainders[round + 1], remainders[round])};
  }
  return quotients[0];
}

std::optional<Term> Divisions::corrected(Term condition, Term kept, Term changed) {
  const auto found = corrections_.find(condition);
  if (found == corrections_.end()) return std::nullopt;
  const Correction& correction = found->second;
  if (changed == terms_.plus(kept, 1)) return terms_.add(kept, correction.quotient_step);
  if (changed != terms_.subtract(kept, correction.divisor)) return std::nullopt;
  return terms_.add(kept, correction.remainder_step);
}

Term Divisions::rounded_up_long(Term divisor) {
  long_ = {terms_.obscure({divisor}), divisor};
  return long_->estimate;
}

bool Divisions::comes_from(Term term, Term estimate) {
  std::set<Term> seen;
  for (std::vector<Term> pending{term}; !pending.empty();) {
    const Term next = pending.back();
    pending.pop_back();
    terms_.spend();
    if (next == estimate) return true;
    if (next < estimate || !seen.insert(next).second) continue;
    pending.insert(pending.end(), terms_[next].operands.begin(), terms_[next].operands.end());
  }
  return false;
}

void Divisions::note_long_factor(Term factor) {
  if (long_ && !comes_from(factor, long_->estimate)) long_->factors.insert(factor);
}

// The first remainder is the dividend less a product that all comes from the estimate. An addend
// may hide some of both, so what is left counts only if the estimate was multiplied by its halves.
std::optional<Term> Divisions::dividend_in(Term remainder) {
  if (!long_) return std::nullopt;
  Sum rest = terms_.sum_of(remainder);
  std::erase_if(rest.factors,
                [&](const auto& it) { return comes_from(it.first, long_->estimate); });
  const Term dividend = terms_.term_of(rest);
  std::set<Term>& factors = long_->factors;
  factors.insert(Terms::kZero);
  if (dividend == remainder || factors.size() > 5) return std::nullopt;
  const std::array of_divisor = pairs_.split(long_->divisor);
  for (const Term low : factors) {
    for (const Term high : factors) {
      const std::set known{low, high, of_divisor[0], of_divisor[1], Terms::kZero};
      if (std::ranges::includes(known, factors) && pairs_.join(low, high) == dividend)
        return dividend;
    }
  }
  return std::nullopt;
}

void Divisions::note_long_comparison(std::array<Term, 2> halves, Term right) {
  if (!long_ || right != long_->divisor) return;
  LongDivision& it = *long_;
  const Term left = pairs_.join(halves[0], halves[1]);
  if (!it.dividend) {
    it.dividend = dividend_in(left);
    if (!it.dividend) return;
    it.quotient = pairs_.split(terms_.obscure({left}, 64));
    it.remainder = pairs_.split(terms_.obscure({left}, 64));
  } else if (halves == it.remainder) {
    it.quotient = pairs_.split(terms_.operation(Op::kDivide, false, *it.dividend, right));
    it.remainder = pairs_.split(terms_.operation(Op::kRemainder, false, *it.dividend, right));
  } else {
    return;
  }
  it.condition = terms_.less(false, left, right);
  it.compared = halves;
}

std::optional<Term> Divisions::corrected_long(Term kept, Term changed) {
  if (!long_) return std::nullopt;
  for (const size_t half : {0, 1}) {
    if (kept == long_->compared[half]) return long_->remainder[half];
  }
  if (changed == terms_.plus(kept, 1)) return long_->quotient[0];
  return terms_[changed].kind == Kind::kHigh ? std::optional(long_->quotient[1]) : std::nullopt;
}

Term Divisions::is_negative(Term term) {
  return terms_.less(true, terms_.width(term) == 64 ? pairs_.split(term)[1] : term, Terms::kZero);
}

// The number whose magnitude this is.
std::optional<Term> Divisions::without_sign(Term magnitude) {
  const Definition& it = terms_[magnitude];
  if (it.possible >> (it.bits - 1) == 0) return magnitude;
  if (it.is(Op::kMax) && it.type.is_signed != 0 &&
      it.operands[1] == terms_.scale(it.operands[0], -1))
    return it.operands[0];
  if (it.is(Op::kSelect) && it.operands[1] == terms_.scale(it.operands[2], -1) &&
      it.operands[0] == is_negative(it.operands[2]))
    return it.operands[2];
  return std::nullopt;
}

std::optional<Term> Divisions::with_sign(Term condition, Term negated, Term magnitude) {
  const Definition& it = terms_[magnitude];
  if ((!it.is(Op::kDivide) && !it.is(Op::kRemainder)) || it.type.is_signed != 0 ||
      negated != terms_.scale(magnitude, -1))
    return std::nullopt;
  const auto dividend = without_sign(it.operands[0]);
  const auto divisor = without_sign(it.operands[1]);
  if (!dividend || !divisor) return std::nullopt;
  Term expected = is_negative(*dividend);
  if (it.op == Op::kDivide) expected = terms_.bitwise(Op::kXor, expected, is_negative(*divisor));
  if (expected != condition) return std::nullopt;
  return terms_.operation(it.op, true, *dividend, *divisor);
}

std::optional<Term> Divisions::half_with_sign(Term condition, Term negated, Term magnitude) {
  const Definition& half = terms_[magnitude];
  if (half.kind != Kind::kHigh && half.kind != Kind::kCopy) return std::nullopt;
  const size_t which = half.kind == Kind::kHigh ? 1 : 0;
  const Term whole = half.operands[0];
  const Term opposite = terms_.scale(whole, -1);
  if (terms_.width(whole) != 64 || pairs_.split(opposite)[which] != negated) return std::nullopt;
  const auto known = with_sign(condition, opposite, whole);
  return known ? std::optional(pairs_.split(*known)[which]) : std::nullopt;
}

// Whether the term may be anything, for all that the summary knows, if the divisor is 0.
bool Divisions::is_lost_without(Term term, Term divisor, int depth) {
  const Definition& it = terms_[term];
  const auto is_lost = [&](size_t index) {
    return depth > 0 && is_lost_without(it.operands[index], divisor, depth - 1);
  };
  if (it.is(Op::kDivide) || it.is(Op::kRemainder))
    return it.operands[1] == divisor || without_sign(it.operands[1]) == divisor;
  if (it.is(Op::kSelect)) return is_lost(1) && is_lost(2);
  if (it.kind == Kind::kSum) return it.operands.size() == 1 && it.factors[0] % 2 == 1 && is_lost(0);
  return (it.kind == Kind::kHigh || it.kind == Kind::kCopy) && is_lost(0);
}

Term Divisions::select(Term condition, Term if_true, Term if_false) {
  const Term plain = terms_.select(condition, if_true, if_false);
  const Definition& choice = terms_[plain];
  if (!choice.is(Op::kSelect) || choice.bits != 32) return plain;
  const Term test = choice.operands[0];
  const Term yes = choice.operands[1];
  const Term no = choice.operands[2];
  const Definition& tested = terms_[test];
  if (tested.is(Op::kEqual) && terms_.constant_of(tested.operands[1]) == 0 &&
      (terms_.constant_of(yes) == UINT32_MAX || yes == terms_.complement(tested.operands[0])) &&
      is_lost_without(no, tested.operands[0], 4))
    return no;
  if (long_ && long_->condition == test) return corrected_long(yes, no).value_or(plain);
  if (const auto known = corrected(test, yes, no)) return *known;
  if (const auto known = half_with_sign(test, yes, no)) return *known;
  return with_sign(test, yes, no).value_or(plain);
}

}  // namespace reprise::sass
