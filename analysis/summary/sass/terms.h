// The values of one kernel's registers, as terms over its arguments, its threads, what it loads and
// what arrives where paths meet. Equal terms get equal numbers, operands come before their users,
// and sums are multiplied out, so that code which a compiler has rearranged still compares equal.
//
// A term has 1, 32 or 64 bits, and says nothing of any above them. Every rewrite here is exact,
// for a program that uses no register which it has not set.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <unordered_map>

#include "analysis/summary/ir.h"

namespace reprise::sass {

using ir::Op;
using ir::Type;
using Term = uint32_t;

constexpr Type kUnsigned32{32, 0};
constexpr Type kSigned32{32, 1};
constexpr uint64_t kHighUnit = uint64_t{1} << 32;

constexpr uint64_t ones(unsigned bits) {
  return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1;
}

// A constant plus multiples of terms that are no sums.
struct Sum {
  uint8_t bits = 32;
  uint64_t constant = 0;
  std::map<Term, uint64_t> factors;  // None is 0.

  void add(Term term, uint64_t factor);
  void add(const Sum& other, uint64_t factor);
  [[nodiscard]] uint64_t factor_of(Term term) const;
};

struct Definition {
  enum class Kind : uint8_t {
    kSum,          // `value` plus each operand times its factor.
    kOperation,    // Of the IR. Without operands, a leaf with this `value`.
    kCopy,         // As many bits of the operand as this has.
    kHigh,         // The upper half of the operand.
    kHighProduct,  // The upper half of the 128 bits of the operands' product.
    kObscure,      // From its operands, in some way that `value` tells from all others.
    kVaries,       // May differ from run to run, or was never set.
    kResult,       // Of the step that is its home.
    kPhi,          // Number `value`.
    kVariable,     // The address of the IR's variable number `value`.
    kWindow,       // The generic address where the ir::Space `value` begins.
    kConstant,     // Loaded from the IR's variable number `value`.
  };

  Kind kind = Kind::kSum;
  uint8_t bits = 32;
  Op op = Op::kConstant;
  Type type;
  uint64_t value = 0;
  std::vector<Term> operands;
  std::vector<uint64_t> factors;

  // These follow from the above.
  uint32_t home = 0;        // The first step after which it is known.
  uint64_t possible = 0;    // The bits that may be set.
  bool is_uniform = false;  // The same in all threads of a block.
  bool has_flags = false;   // Some of its bits stand for conditions.
  uint16_t depth = 0;

  [[nodiscard]] bool is(Op wanted) const { return kind == Kind::kOperation && op == wanted; }
};
using Kind = Definition::Kind;

// A value that depends on the way by which a block was reached.
struct Phi {
  uint32_t block = 0;
  uint32_t home = 0;
  size_t first_ways = 0;  // Those that do not come round a loop. They are numbered first.
  bool is_in_loop_header = false;
  // For a way round a loop, it may be called only when the whole kernel has been followed.
  std::function<Term(size_t way)> input;
};

class Terms {
 public:
  static constexpr Term kFalse = 0;
  static constexpr Term kTrue = 1;
  static constexpr Term kZero = 2;
  static constexpr Term kUnset = 3;

  Terms();

  // Valid for as long as this object.
  const Definition& operator[](Term term) const { return definitions_[term]; }
  [[nodiscard]] Term size() const { return definitions_.size(); }
  [[nodiscard]] std::optional<uint64_t> constant_of(Term term) const;
  [[nodiscard]] const Phi* phi_of(Term term) const;
  // Throws NotUnderstood once the budget is spent.
  void spend(size_t work = 1);

  Term make(Definition definition);
  Term constant(uint64_t value, uint8_t bits = 32);
  Term leaf(Op op, uint64_t value, uint8_t bits = 32);
  Term argument(uint64_t offset, Type type);
  Term obscure(std::vector<Term> sources, uint8_t bits = 32);
  Term result(uint32_t step, uint8_t bits);
  Term phi(Phi phi, uint8_t bits);

  [[nodiscard]] Sum sum_of(Term term) const;
  Term term_of(const Sum& sum);
  Term add(Term left, Term right, uint64_t right_factor = 1);
  Term subtract(Term left, Term right) { return add(left, right, -1); }
  Term plus(Term term, uint64_t value) { return add(term, constant(value, width(term))); }
  Term scale(Term term, uint64_t factor) { return add(constant(0, width(term)), term, factor); }
  Term multiply(Term left, Term right);
  Term complement(Term term);
  // Of `bits` bits, from as many of the operand's as `type` says.
  Term extend(Term term, Type type, uint8_t bits);
  Term widen(Term term, bool is_signed = false) { return extend(term, {32, is_signed}, 64); }
  // kAnd, kOr or kXor, of predicates too.
  Term bitwise(Op op, Term left, Term right);
  Term shift_left(Term term, Term places);
  Term shift_right(Term term, Term places, bool is_signed);
  Term sign_of(Term term) { return shift_right(term, constant(31), true); }
  // Any other operation of the IR on two operands of one width.
  Term operation(Op op, bool is_signed, Term left, Term right);
  Term select(Term condition, Term if_true, Term if_false);

  Term less(bool is_signed, Term left, Term right);
  Term equal(Term left, Term right);
  Term opposite(Term condition) { return bitwise(Op::kXor, condition, kTrue); }
  Term both(Term left, Term right) { return bitwise(Op::kAnd, left, right); }
  Term either(Term left, Term right) { return bitwise(Op::kOr, left, right); }
  // Whether the bit is set.
  Term bit(Term term, unsigned place);
  // 1 or 0, in 32 bits.
  Term as_number(Term condition);
  // True only if it is so.
  bool implies(Term premise, Term condition, int depth = 4);
  // Equal to the term wherever the condition holds.
  Term given(Term term, Term condition);

  [[nodiscard]] uint8_t width(Term term) const { return definitions_[term].bits; }

 private:
  struct Identity {
    const std::deque<Definition>* definitions;
    size_t operator()(Term term) const;
    bool operator()(Term left, Term right) const;
  };

  void derive(Definition& definition) const;
  [[nodiscard]] uint64_t possible_bits(const Definition& definition) const;
  Term plain(Op op, Type type, std::vector<Term> operands, uint8_t bits);
  Term logical(Op op, Term left, Term right);
  std::optional<Term> flag(Term term, unsigned place);
  std::optional<Term> flag_in_sum(const Definition& sum, unsigned place);
  [[nodiscard]] std::optional<Term> opposed(Term condition) const;

  std::deque<Definition> definitions_;
  std::unordered_map<Term, Term, Identity, Identity> known_;
  std::deque<Phi> phis_;
  std::map<std::pair<Term, unsigned>, Term> bits_;
  size_t work_ = 0;
};

}  // namespace reprise::sass
