#include "analysis/summary/sass/long_products.h"

namespace reprise::sass {
namespace {

constexpr size_t kMaxMiddles = 16;

}  // namespace

Term LongProducts::product(Term left, Term right) {
  const Term first = terms_.widen(left);
  return terms_.multiply(first, terms_.widen(right));
}

Term LongProducts::upper_half(Term left, Term right, bool is_signed) {
  if (terms_.constant_of(left)) std::swap(left, right);
  return terms_.make(
      {.kind = Kind::kHighProduct, .bits = 64, .type = {64, is_signed}, .operands = {left, right}});
}

void LongProducts::note(Term left, Term right) { factors_[product(left, right)] = {left, right}; }

Term LongProducts::carry_of(Term left, Term right, Term addend) {
  const Term sum = terms_.add(product(left, right), addend);
  const Term number = terms_.as_number(terms_.less(false, sum, addend));
  // As a select, it would be taken for the upper half of one.
  const Term carry = terms_.constant_of(number)
                         ? number
                         : terms_.make({.kind = Kind::kCopy, .operands = {number}});
  if (middles_.size() == kMaxMiddles) middles_.pop_back();
  middles_.push_front({{left, right}, addend, carry});
  return carry;
}

// Of (a + 2^32 A)(b + 2^32 B), the middle is aB + Ab, and this is AB.
Term LongProducts::with_carry(Term left, Term right, Term carry) {
  const Term plain = terms_.add(product(left, right), terms_.widen(carry));
  for (const Middle& middle : middles_) {
    const auto other = factors_.find(middle.addend);
    for (unsigned order = 0; other != factors_.end() && order < 8; ++order) {
      const Term high_a = order % 2 == 0 ? left : right;
      const Term high_b = order % 2 == 0 ? right : left;
      if (middle.factors[order / 2 % 2] != high_b || other->second[order / 4] != high_a) continue;
      const Term a = middle.factors[1 - order / 2 % 2];
      const Term b = other->second[1 - order / 4];
      const auto [middle_low, middle_high] =
          pairs_.split(terms_.add(product(a, high_b), middle.addend));
      const Term below = terms_.widen(pairs_.split(product(a, b))[1]);
      const Definition& carried = terms_[carry];
      if (carried.kind != Kind::kHigh ||
          carried.operands[0] != terms_.add(below, terms_.widen(middle_low)))
        continue;
      // The instruction's addend has the rest of the middle, which then cancels.
      const Term rest =
          terms_.add(terms_.widen(middle_high), terms_.widen(middle.carry), kHighUnit);
      const Term first = pairs_.join(a, high_a);
      return terms_.subtract(upper_half(first, pairs_.join(b, high_b), false), rest);
    }
  }
  return plain;
}

Term LongProducts::with_signs(Term term) {
  const Definition& choice = terms_[term];
  if (!choice.is(Op::kSelect) || terms_[choice.operands[2]].kind != Kind::kHighProduct) return term;
  const Definition& whole = terms_[choice.operands[2]];
  const Term number = whole.operands[0];
  const auto factor = terms_.constant_of(whole.operands[1]);
  if (!factor || whole.type.is_signed != 0 ||
      choice.operands[1] != terms_.plus(choice.operands[2], -*factor) ||
      choice.operands[0] != terms_.less(true, pairs_.split(number)[1], Terms::kZero))
    return term;
  const Term with_sign = upper_half(number, whole.operands[1], true);
  return *factor >> 63 != 0 ? terms_.add(with_sign, number) : with_sign;
}

}  // namespace reprise::sass
