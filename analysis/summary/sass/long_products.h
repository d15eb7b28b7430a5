// Recognises the upper half of the product of two 64-bit numbers, which is made of four products
// of halves. It is how compilers divide such a number by a constant. Each rewrite is exact.
#pragma once

#include "analysis/summary/sass/pairs.h"

namespace reprise::sass {

class LongProducts {
 public:
  LongProducts(Terms& terms, Pairs& pairs) : terms_(terms), pairs_(pairs) {}

  // These are all of unsigned halves. A product to which nothing is added:
  void note(Term left, Term right);
  // What left * right + addend carries out of 64 bits, as a number.
  Term carry_of(Term left, Term right, Term addend);
  // left * right + carry, in 64 bits.
  Term with_carry(Term left, Term right, Term carry);

  // The term itself, or the product with signs that it is.
  Term with_signs(Term term);

 private:
  struct Middle {
    std::array<Term, 2> factors;
    Term addend;
    Term carry;
  };

  Term product(Term left, Term right);
  Term upper_half(Term left, Term right, bool is_signed);

  Terms& terms_;
  Pairs& pairs_;
  std::map<Term, std::array<Term, 2>> factors_;
  std::deque<Middle> middles_;  // The latest.
};

}  // namespace reprise::sass
