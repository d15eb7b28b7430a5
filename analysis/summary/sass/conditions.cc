// The part of Terms that makes and takes conditions.

#include <bit>

#include "analysis/summary/sass/terms.h"

namespace reprise::sass {
namespace {

constexpr uint64_t kShortUnit = 1 << 16;

}  // namespace

std::optional<Term> Terms::opposed(Term condition) const {
  const Definition& it = definitions_[condition];
  return it.is(Op::kXor) && it.operands[1] == kTrue ? std::optional(it.operands[0]) : std::nullopt;
}

Term Terms::logical(Op op, Term left, Term right) {
  if (left <= kTrue || (right > kTrue && left > right)) std::swap(left, right);
  if (op == Op::kXor) {
    if (right == kFalse) return left;
    if (left == right) return kFalse;
    if (const auto inner = right == kTrue ? opposed(left) : std::nullopt) return *inner;
    return plain(op, ir::kPredicate, {left, right}, 1);
  }
  const Term decides = op == Op::kAnd ? kFalse : kTrue;
  if (right == decides || opposed(right) == left || opposed(left) == right) return decides;
  if (right <= kTrue || left == right) return left;
  return plain(op, ir::kPredicate, {left, right}, 1);
}

bool Terms::implies(Term premise, Term condition, int depth) {
  if (premise == condition || premise == kFalse || condition == kTrue) return true;
  if (depth == 0) return false;
  spend();
  // A conjunction or disjunction of two, also where it is the opposite of the other kind.
  const auto parts = [&](Term term, Op op) -> std::optional<std::array<Term, 2>> {
    const auto inner = opposed(term);
    const Definition& it = definitions_[inner.value_or(term)];
    if (!it.is(!inner ? op : op == Op::kAnd ? Op::kOr : Op::kAnd)) return std::nullopt;
    if (!inner) return std::array{it.operands[0], it.operands[1]};
    return std::array{opposite(it.operands[0]), opposite(it.operands[1])};
  };
  const auto from = [&](Term it) { return implies(it, condition, depth - 1); };
  const auto to = [&](Term it) { return implies(premise, it, depth - 1); };
  if (const auto all = parts(condition, Op::kAnd)) return to((*all)[0]) && to((*all)[1]);
  if (const auto all = parts(premise, Op::kAnd); all && (from((*all)[0]) || from((*all)[1])))
    return true;
  const auto any = parts(condition, Op::kOr);
  return any && (to((*any)[0]) || to((*any)[1]));
}

Term Terms::given(Term term, Term condition) {
  if (condition == kTrue) return term;
  const Definition& it = definitions_[term];
  // A select between conditions may have become one of these.
  for (size_t side = 0; it.bits == 1 && (it.is(Op::kAnd) || it.is(Op::kOr)) && side < 2; ++side) {
    const Term one = it.operands[side];
    if (condition == (it.op == Op::kAnd ? one : opposite(one))) return it.operands[1 - side];
  }
  while (definitions_[term].is(Op::kSelect)) {
    const std::vector<Term>& operands = definitions_[term].operands;
    if (implies(condition, operands[0])) {
      term = operands[1];
    } else if (implies(condition, opposite(operands[0]))) {
      term = operands[2];
    } else {
      break;
    }
  }
  return term;
}

Term Terms::select(Term condition, Term if_true, Term if_false) {
  if (condition <= kTrue) return condition == kTrue ? if_true : if_false;
  if (const auto inner = opposed(condition)) return select(*inner, if_false, if_true);
  // A program may not use a register on a path that has not set it.
  if (if_true == kUnset) return if_false;
  if (if_false == kUnset) return if_true;
  if_true = given(if_true, condition);
  if_false = given(if_false, opposite(condition));
  if (if_true == if_false) return if_true;
  const uint8_t bits = width(if_true);
  if (bits == 1) {
    if (if_true == kFalse) return both(opposite(condition), if_false);
    if (if_false == kFalse || if_false == condition) return both(condition, if_true);
    if (if_true == kTrue || if_true == condition) return either(condition, if_false);
    if (if_false == kTrue) return either(opposite(condition), if_true);
  }
  // A short value shares its register with whatever was in the upper half before.
  const Definition& yes = definitions_[if_true];
  const Definition& no = definitions_[if_false];
  if (bits == 32 && yes.kind == Kind::kSum && no.kind == Kind::kSum && !yes.operands.empty() &&
      yes.operands == no.operands && yes.factors == no.factors &&
      yes.factors == std::vector<uint64_t>{kShortUnit} && (yes.value | no.value) < kShortUnit) {
    const Term value = constant(yes.value);
    return add(plus(if_true, -yes.value), select(condition, value, constant(no.value)));
  }
  return plain(Op::kSelect, {}, {condition, if_true, if_false}, bits);
}

Term Terms::less(bool is_signed, Term left, Term right) {
  const Definition& it = definitions_[left];
  if (left == right) return kFalse;
  if (is_signed && constant_of(left) == ones(it.bits))
    return opposite(less(true, right, constant(0, it.bits)));
  if (constant_of(right) == 0) {
    if (!is_signed || it.possible >> (it.bits - 1) == 0) return kFalse;
    if (it.has_flags && it.kind != Kind::kPhi) {
      if (const auto known = flag(left, 31)) return *known;
    }
    if (it.kind == Kind::kHigh) return less(true, it.operands[0], constant(0, 64));
    if (it.is(Op::kXor)) {
      const Term first = less(true, it.operands[0], right);
      return logical(Op::kXor, first, less(true, it.operands[1], right));
    }
  }
  return operation(Op::kLess, is_signed, left, right);
}

Term Terms::equal(Term left, Term right) {
  if (left == right) return kTrue;
  if (constant_of(left) || (!constant_of(right) && left > right)) std::swap(left, right);
  const Definition& it = definitions_[left];
  if (const auto value = constant_of(right)) {
    if ((*value & ~it.possible) != 0) return kFalse;
    // A bool is tested as a byte or a short.
    const bool is_short =
        it.is(Op::kExtend) || (it.is(Op::kAnd) && constant_of(it.operands[1]) == UINT8_MAX);
    if (*value == 0 && it.has_flags && is_short) {
      Term any = kFalse;
      for (unsigned place = 0; place < (it.is(Op::kAnd) ? 8U : it.type.bits); ++place)
        any = either(any, bit(it.operands[0], place));
      return opposite(any);
    }
    const auto known = it.has_flags && std::has_single_bit(it.possible)
                           ? flag(left, std::countr_zero(it.possible))
                           : std::nullopt;
    if (known) return *value != 0 ? *known : opposite(*known);
  }
  return operation(Op::kEqual, false, left, right);
}

Term Terms::as_number(Term condition) {
  const Definition& it = definitions_[condition];
  const bool is_carry = it.kind == Kind::kCopy && width(it.operands[0]) == 32;
  return is_carry ? it.operands[0] : select(condition, constant(1), kZero);
}

// Where no two addends have a bit in common, each bit comes from one.
std::optional<Term> Terms::flag_in_sum(const Definition& sum, unsigned place) {
  if (sum.operands.size() == 1 && sum.value == UINT32_MAX && sum.factors[0] == UINT32_MAX)
    return opposite(bit(sum.operands[0], place));
  uint64_t taken = sum.value;
  std::optional<std::pair<Term, unsigned>> source;
  for (size_t index = 0; index < sum.operands.size(); ++index) {
    const uint64_t possible = definitions_[sum.operands[index]].possible;
    const uint64_t factor = sum.factors[index];
    const uint64_t part = possible * factor & UINT32_MAX;
    const bool is_one_bit = std::has_single_bit(possible);
    if ((!is_one_bit && !std::has_single_bit(factor)) || (taken & part) != 0) return std::nullopt;
    taken |= part;
    if ((part >> place & 1) == 0) continue;
    source = {sum.operands[index],
              is_one_bit ? std::countr_zero(possible) : place - std::countr_zero(factor)};
  }
  return source ? bit(source->first, source->second) : constant(sum.value >> place, 1);
}

// Compilers pack conditions into registers when they run out of predicates.
std::optional<Term> Terms::flag(Term term, unsigned place) {
  const Definition& it = definitions_[term];
  const auto of = [&](size_t index) { return bit(it.operands[index], place); };
  if (it.kind == Kind::kSum) return flag_in_sum(it, place);
  if (const Phi* whole = phi_of(term)) {
    Phi one = *whole;
    one.input = [this, whole, place](size_t way) {
      const Term input = whole->input(way);
      return input == kUnset ? kUnset : bit(input, place);
    };
    return phi(std::move(one), 1);
  }
  if (it.is(Op::kAnd) || it.is(Op::kOr) || it.is(Op::kXor) || it.is(Op::kSelect)) {
    const Term last = of(it.operands.size() - 1);
    return it.is(Op::kSelect) ? select(it.operands[0], of(1), last) : logical(it.op, of(0), last);
  }
  if (it.is(Op::kExtend)) return bit(it.operands[0], std::min(place, it.type.bits - 1U));
  const auto places = it.is(Op::kShiftRight) ? constant_of(it.operands[1]) : std::nullopt;
  if (places) return bit(it.operands[0], std::min<uint64_t>(place + *places, 31));
  return std::nullopt;
}

Term Terms::bit(Term term, unsigned place) {
  const Definition& it = definitions_[term];
  if ((it.possible >> place & 1) == 0) return kFalse;
  if (constant_of(term)) return kTrue;
  if (const auto known = bits_.find({term, place}); known != bits_.end()) return known->second;
  spend();
  std::optional<Term> result = it.has_flags ? flag(term, place) : std::nullopt;
  if (!result) {
    const Term alone = bitwise(Op::kAnd, term, constant(uint64_t{1} << place));
    result = opposite(operation(Op::kEqual, false, alone, kZero));
  }
  return bits_[{term, place}] = *result;
}

}  // namespace reprise::sass
