#include "analysis/summary/sass/terms.h"

#include <algorithm>
#include <bit>

#include "analysis/footprint/scalars.h"

namespace reprise::sass {
namespace {

constexpr size_t kMaxWork = 4'000'000;
constexpr size_t kMaxAddends = 32;
// Bounds all recursion over terms. The summary follows far fewer levels.
constexpr uint16_t kMaxDepth = 400;

// What every GPU limits a launch's sizes to.
uint64_t possible_bits_of_leaf(Op op, uint64_t which) {
  using namespace expression;
  if (op == Op::kShape) return which < kGridSize ? 2047 : which == kGridSize ? INT32_MAX : 65535;
  if (which < kBlockInGrid) return 1023;
  return which == kBlockInGrid ? INT32_MAX : which < kThreadInGrid ? 65535 : UINT32_MAX;
}

}  // namespace

void Sum::add(Term term, uint64_t factor) {
  const auto entry = factors.try_emplace(term).first;
  entry->second = (entry->second + factor) & ones(bits);
  if (entry->second == 0) factors.erase(entry);
}

void Sum::add(const Sum& other, uint64_t factor) {
  constant = (constant + other.constant * factor) & ones(bits);
  for (const auto& [term, times] : other.factors) add(term, times * factor);
}

uint64_t Sum::factor_of(Term term) const {
  const auto found = factors.find(term);
  return found == factors.end() ? 0 : found->second;
}

size_t Terms::Identity::operator()(Term term) const {
  const Definition& it = (*definitions)[term];
  size_t hash = it.value * 31 + static_cast<size_t>(it.kind) * 64 + static_cast<size_t>(it.op);
  for (const Term operand : it.operands) hash = hash * 1'000'003 + operand;
  for (const uint64_t factor : it.factors) hash = hash * 1'000'003 + factor;
  return hash;
}

bool Terms::Identity::operator()(Term left, Term right) const {
  const auto fields = [&](Term term) {
    const Definition& it = (*definitions)[term];
    return std::tie(it.kind, it.bits, it.op, it.type, it.value, it.operands, it.factors);
  };
  return fields(left) == fields(right);
}

Terms::Terms() : known_(0, Identity{&definitions_}, Identity{&definitions_}) {
  REPRISE_CHECK(constant(0, 1) == kFalse && constant(1, 1) == kTrue && constant(0) == kZero &&
                make({Kind::kVaries}) == kUnset);
}

void Terms::spend(size_t work) {
  work_ += work;
  if (work_ > kMaxWork) throw ir::NotUnderstood{"it is too complex"};
}

std::optional<uint64_t> Terms::constant_of(Term term) const {
  const Definition& it = definitions_[term];
  return it.kind == Kind::kSum && it.operands.empty() ? std::optional(it.value) : std::nullopt;
}

const Phi* Terms::phi_of(Term term) const {
  return definitions_[term].kind == Kind::kPhi ? &phis_[definitions_[term].value] : nullptr;
}

uint64_t Terms::possible_bits(const Definition& it) const {
  const auto of = [&](size_t index) { return definitions_[it.operands[index]].possible; };
  if (it.kind == Kind::kCopy) return of(0);
  if (it.kind == Kind::kHigh) return of(0) >> 32;
  if (it.kind == Kind::kSum) {
    uint64_t all = it.value;
    uint64_t most = it.value;
    bool may_carry = false;
    for (size_t index = 0; index < it.operands.size(); ++index) {
      uint64_t part = 0;
      if (__builtin_mul_overflow(of(index), it.factors[index], &part) ||
          __builtin_add_overflow(most, part, &most))
        most = UINT64_MAX;
      may_carry |= (all & part) != 0 ||
                   (!std::has_single_bit(it.factors[index]) && !std::has_single_bit(of(index)));
      all |= part;
    }
    return may_carry ? ones(std::bit_width(most)) & ~ones(std::countr_zero(all)) : all;
  }
  if (it.kind != Kind::kOperation) return UINT64_MAX;
  const bool is_negative =
      it.type.is_signed != 0 && !it.operands.empty() && (of(0) >> (it.type.bits - 1) & 1) != 0;
  switch (it.op) {
    case Op::kThread:
    case Op::kShape:
      return possible_bits_of_leaf(it.op, it.value);
    case Op::kArgument:
      return ones(it.type.bits);
    case Op::kAnd:
      return of(0) & of(1);
    case Op::kOr:
    case Op::kXor:
    case Op::kMin:
    case Op::kMax:
      return of(0) | of(1);
    case Op::kSelect:
      return of(1) | of(2);
    case Op::kExtend:
      return is_negative ? UINT64_MAX : of(0) & ones(it.type.bits);
    case Op::kShiftRight: {
      const auto places = constant_of(it.operands[1]);
      if (is_negative) return UINT64_MAX;
      return places && *places < 64 ? of(0) >> *places : ones(std::bit_width(of(0)));
    }
    default:
      return UINT64_MAX;
  }
}

void Terms::derive(Definition& it) const {
  it.is_uniform = it.kind != Kind::kVaries && it.kind != Kind::kResult && it.kind != Kind::kPhi &&
                  (!it.is(Op::kThread) || it.value / 3 * 3 == expression::kBlockInGrid) &&
                  (it.kind != Kind::kObscure || !it.operands.empty());
  bool inherits_flags = false;
  for (const Term operand : it.operands) {
    const Definition& from = definitions_[operand];
    it.home = std::max(it.home, from.home);
    it.is_uniform &= from.is_uniform;
    inherits_flags |= from.has_flags;
    // Nothing looks inside an obscure term.
    if (it.kind != Kind::kObscure) it.depth = std::max<uint16_t>(it.depth, from.depth + 1);
  }
  const bool moves_bits = it.kind == Kind::kSum || it.is(Op::kAnd) || it.is(Op::kOr) ||
                          it.is(Op::kXor) || it.is(Op::kShiftRight) || it.is(Op::kExtend) ||
                          it.is(Op::kSelect);
  // A condition is put into a register by a select, or by clearing its bit and then setting it.
  const bool is_seed =
      it.is(Op::kSelect)
          ? constant_of(it.operands[1]) && constant_of(it.operands[2])
          : it.is(Op::kAnd) && std::popcount(constant_of(it.operands[1]).value_or(0)) == 31;
  it.has_flags |= it.bits == 32 && moves_bits && (inherits_flags || is_seed);
  it.possible = possible_bits(it) & ones(it.bits);
}

Term Terms::make(Definition definition) {
  spend(1 + definition.operands.size() / 4);
  derive(definition);
  if (definition.depth > kMaxDepth) return obscure(std::move(definition.operands), definition.bits);
  definitions_.push_back(std::move(definition));
  const auto [entry, is_new] = known_.try_emplace(size() - 1, size() - 1);
  if (!is_new) definitions_.pop_back();
  return entry->second;
}

Term Terms::constant(uint64_t value, uint8_t bits) {
  return make({.bits = bits, .value = value & ones(bits)});
}

Term Terms::leaf(Op op, uint64_t value, uint8_t bits) {
  return make({Kind::kOperation, bits, op, {}, value});
}

Term Terms::argument(uint64_t offset, Type type) {
  return make({Kind::kOperation, std::max<uint8_t>(type.bits, 32), Op::kArgument, type, offset});
}

Term Terms::obscure(std::vector<Term> sources, uint8_t bits) {
  std::erase_if(sources, [&](Term it) { return it == kUnset || constant_of(it); });
  return make(
      {.kind = Kind::kObscure, .bits = bits, .value = size(), .operands = std::move(sources)});
}

Term Terms::result(uint32_t step, uint8_t bits) {
  return make({.kind = Kind::kResult, .bits = bits, .value = size(), .home = step});
}

Term Terms::phi(Phi phi, uint8_t bits) {
  Definition it{.kind = Kind::kPhi, .bits = bits, .value = phis_.size(), .home = phi.home};
  phis_.push_back(std::move(phi));
  for (size_t way = 0; bits == 32 && way < phis_[it.value].first_ways; ++way)
    it.has_flags |= definitions_[phis_[it.value].input(way)].has_flags;
  return make(std::move(it));
}

Term Terms::plain(Op op, Type type, std::vector<Term> operands, uint8_t bits) {
  expression::Node node{op, type};
  std::array<expression::Scalars::Value, 3> values{};
  bool is_constant = true;
  for (size_t index = 0; index < operands.size(); ++index) {
    const auto value = constant_of(operands[index]);
    is_constant &= value.has_value();
    values.at(index).bits = static_cast<int64_t>(value.value_or(0));
  }
  if (is_constant) {
    const expression::Scalars::Value folded = expression::value_of(node, values);
    if (!folded.undefined) return constant(folded.bits, bits);
  }
  return make({Kind::kOperation, bits, op, type, 0, std::move(operands)});
}

Sum Terms::sum_of(Term term) const {
  const Definition& it = definitions_[term];
  if (it.kind != Kind::kSum) return {it.bits, 0, {{term, 1}}};
  Sum sum{it.bits, it.value};
  for (size_t index = 0; index < it.operands.size(); ++index)
    sum.factors.emplace_hint(sum.factors.end(), it.operands[index], it.factors[index]);
  return sum;
}

Term Terms::term_of(const Sum& sum) {
  if (sum.constant == 0 && sum.factors.size() == 1 && sum.factors.begin()->second == 1)
    return sum.factors.begin()->first;
  Definition it{.bits = sum.bits, .value = sum.constant};
  for (const auto& [term, factor] : sum.factors) {
    it.operands.push_back(term);
    it.factors.push_back(factor);
  }
  const Term whole = make(std::move(it));
  if (sum.factors.size() <= kMaxAddends) return whole;
  return make({.kind = Kind::kCopy, .bits = sum.bits, .operands = {whole}});
}

Term Terms::add(Term left, Term right, uint64_t right_factor) {
  Sum sum = sum_of(left);
  sum.add(sum_of(right), right_factor);
  return term_of(sum);
}

Term Terms::multiply(Term left, Term right) {
  if (const auto factor = constant_of(left)) return scale(right, *factor);
  if (const auto factor = constant_of(right)) return scale(left, *factor);
  // Compilers negate whichever operand is at hand.
  for (const auto& [one, other] : {std::pair(left, right), std::pair(right, left)}) {
    const Definition& it = definitions_[one];
    if (it.kind == Kind::kSum && it.factors[0] >> (it.bits - 1) != 0 &&
        it.factors[0] << (65 - it.bits) != 0)
      return scale(multiply(scale(one, -1), other), -1);
  }
  return plain(Op::kMultiply, {}, {std::min(left, right), std::max(left, right)}, width(left));
}

Term Terms::complement(Term term) {
  return width(term) == 1 ? opposite(term) : subtract(constant(-1, width(term)), term);
}

Term Terms::extend(Term term, Type type, uint8_t bits) {
  const Definition& it = definitions_[term];
  if (type.bits >= bits) return term;
  if ((it.possible >> (type.bits - 1) & 1) == 0) type.is_signed = 0;
  if (bits == it.bits && type.is_signed == 0 && it.possible >> type.bits == 0) return term;
  if (type.bits == 32 && it.kind == Kind::kSum && it.value == UINT32_MAX && !it.factors.empty() &&
      std::ranges::all_of(it.factors, [](uint64_t factor) { return factor > uint64_t{1} << 31; })) {
    const Term inverse = constant(type.is_signed != 0 ? UINT64_MAX : UINT32_MAX, bits);
    return subtract(inverse, extend(complement(term), type, bits));
  }
  return plain(Op::kExtend, type, {term}, bits);
}

Term Terms::bitwise(Op op, Term left, Term right) {
  const uint8_t bits = width(left);
  if (bits == 1) return logical(op, left, right);
  if (constant_of(left) || (!constant_of(right) && left > right)) std::swap(left, right);
  const uint64_t possible = definitions_[left].possible;
  if (left == right) return op == Op::kXor ? constant(0, bits) : left;
  if ((possible & definitions_[right].possible) == 0)
    return op == Op::kAnd ? constant(0, bits) : add(left, right);
  if (const auto mask = constant_of(right)) {
    if (op == Op::kAnd && (possible & ~*mask) == 0) return left;
    if (op == Op::kOr && (possible & ~*mask) == 0) return right;
    if (op == Op::kXor && *mask == ones(bits)) return complement(left);
  }
  return plain(op, {bits}, {left, right}, bits);
}

Term Terms::shift_left(Term term, Term places) {
  const uint8_t bits = width(term);
  const auto fixed = constant_of(places);
  if (!fixed) return plain(Op::kShiftLeft, {bits}, {term, places}, bits);
  return scale(term, *fixed < bits ? uint64_t{1} << *fixed : 0);
}

Term Terms::shift_right(Term term, Term places, bool is_signed) {
  const Definition& it = definitions_[term];
  const auto fixed = constant_of(places);
  if (it.possible >> (it.bits - 1) == 0) is_signed = false;
  if (fixed == 0) return term;
  if (fixed && !is_signed && (*fixed >= it.bits || it.possible >> *fixed == 0))
    return constant(0, it.bits);
  // A field that was shifted into place, and lost nothing by it.
  if (fixed && !is_signed && it.kind == Kind::kSum && it.value >> *fixed == 0 &&
      it.factors == std::vector{uint64_t{1} << *fixed} &&
      definitions_[it.operands[0]].possible >> (it.bits - *fixed) == 0)
    return it.operands[0];
  const auto before = it.is(Op::kShiftRight) ? constant_of(it.operands[1]) : std::nullopt;
  if (fixed && before && it.type.is_signed == is_signed) {
    const uint64_t most = is_signed ? it.bits - 1 : it.bits;
    return shift_right(it.operands[0], constant(std::min(*fixed + *before, most)), is_signed);
  }
  return plain(Op::kShiftRight, {it.bits, is_signed}, {term, places}, it.bits);
}

Term Terms::operation(Op op, bool is_signed, Term left, Term right) {
  const bool compares = op >= Op::kLess;
  return plain(op, {width(left), is_signed}, {left, right}, compares ? 1 : width(left));
}

}  // namespace reprise::sass
