#include "analysis/explain/translation.h"

#include <bit>

namespace reprise::explain {
namespace {

using Suppose = Facts::Suppose;

constexpr size_t kMaxSplits = 64;

// Thrown where a value depends on a test, or on the order of a minimum's operands.
struct Undecided {
  NodeId id;
};

class Translator {
 public:
  Translator(Vocabulary& vocabulary, const Outcomes& outcomes, Budget& budget)
      : words_(vocabulary),
        atoms_(vocabulary.atoms),
        outcomes_(outcomes),
        budget_(budget),
        facts_(atoms_, budget) {}

  Case run(NodeId offset) {
    for (const auto& [test, outcome] : outcomes_) {
      try {
        learn(words_.nodes[test], outcome);
      } catch (const Undecided&) {
        continue;  // Only the offset is worth more cases.
      }
    }
    Polynomial value = facts_.contradictory() ? 0 : of(offset);
    return {std::move(value), facts_};
  }

 private:
  void learn(const Node& test, bool outcome) {
    if (test.op != Op::kLess && test.op != Op::kEqual) return;
    const Polynomial left = of(test.operands[0]);
    const Polynomial right = of(test.operands[1]);
    if (test.op == Op::kEqual) {
      if (outcome) zeros_.insert(zeros_.end(), {left - right, right - left});
      for (const Polynomial& difference : {left - right, right - left}) {
        if (outcome) {
          facts_.add_with_consequences(difference);
        } else if (facts_.proves(difference, Suppose::kNothing)) {
          facts_.add_with_consequences(difference - 1);
        }
      }
      return;
    }
    const Polynomial& lower = outcome ? left : right;
    const Polynomial& upper = outcome ? right : left;
    if (test.type.is_signed == 0) {
      // Compilers let a negative number wrap on purpose, to test both ends of a range at once.
      if (!facts_.proves(upper, outcome ? Suppose::kSigns : Suppose::kNothing)) return;
      if (!facts_.proves(lower, Suppose::kNothing)) facts_.add_with_consequences(lower);
    }
    facts_.add_with_consequences(upper - lower - (outcome ? 1 : 0));
  }

  Polynomial of(NodeId id) {
    if (const auto known = values_.find(id); known != values_.end()) return known->second;
    budget_.spend();
    Polynomial value = compute(id, words_.nodes[id]);
    return values_[id] = std::move(value);
  }

  Polynomial compute(NodeId id, const Node& node) {
    const auto operand = [&](size_t index) { return of(node.operands[index]); };
    switch (node.op) {
      case Op::kConstant:
        return node.value == INT64_MIN ? unknown(id) : node.value;
      case Op::kArgument:
        return argument(node);
      case Op::kShape:
        return shape(node.value);
      case Op::kThread:
        return thread(node.value);
      case Op::kCounter:
        return counter(node);
      case Op::kExtend:
        return extend(id, node);
      case Op::kAdd:
        return operand(0) + operand(1);
      case Op::kMultiply:
        return operand(0) * operand(1);
      case Op::kDivide:
      case Op::kRemainder:
        return divide(id, node);
      case Op::kShiftRight:
        return shift_right(id, node);
      case Op::kAnd:
        return mask(id, operand(0), operand(1));
      case Op::kOr:
        return join_bits(id, operand(0), operand(1));
      case Op::kMin:
      case Op::kMax:
        return extreme(id, node);
      case Op::kSelect:
        return operand(holds(node.operands[0]) ? 1 : 2);
      case Op::kDecide:
        return holds(id) ? 1 : 0;
      case Op::kCountBelow:
      case Op::kCountAtMost:
      case Op::kCountAbove:
      case Op::kCountAtLeast:
      case Op::kCountUnequal:
        return count(id, node);
      default:
        return unknown(id);
    }
  }

  // It is made after the atoms that its bounds will use, so that they lead to those.
  Polynomial unknown(NodeId id) {
    return words_.nodes[id].inputs().empty() ? atoms_.make({.value = int64_t{id} + 64})
                                             : atoms_.fresh_unknown();
  }

  Polynomial between_zero_and(const Polynomial& highest) {
    Polynomial value = atoms_.fresh_unknown();
    facts_.add(value);
    facts_.add(highest - value);
    return value;
  }

  Polynomial argument(const Node& node) {
    return atoms_.make({.kind = Atom::Kind::kArgument,
                        .value = node.value,
                        .bits = node.type.bits,
                        .name = words_.names.at(node.value),
                        .is_unsigned = words_.names.is_unsigned(node.value)});
  }

  Polynomial shape(int64_t which) {
    return atoms_.make({.kind = Atom::Kind::kShape, .value = which, .name = shape_name(which)});
  }

  Polynomial thread(int64_t which) {
    const int64_t axis = which % 3;
    if (which >= expression::kThreadInGrid) {
      const Polynomial block = thread(expression::kBlockInGrid + axis);
      return block * shape(expression::kBlockSize + axis) + thread(axis);
    }
    Polynomial index = atoms_.make({.value = which});
    const bool in_block = which < expression::kBlockInGrid;
    facts_.add(index);
    facts_.add(shape((in_block ? expression::kBlockSize : expression::kGridSize) + axis) - 1 -
               index);
    return index;
  }

  Polynomial counter(const Node& node) {
    std::vector<Polynomial> limits;
    for (std::vector<NodeId> pending{node.operands[0]}; !pending.empty();) {
      const Node& last = words_.nodes[pending.back()];
      budget_.spend();
      if (last.op != Op::kMin) limits.push_back(of(pending.back()));
      pending.pop_back();
      if (last.op == Op::kMin) pending.insert(pending.end(), last.operands, last.operands + 2);
    }
    Polynomial value = atoms_.fresh_unknown();
    facts_.add(value);
    for (const Polynomial& limit : limits) facts_.add_with_consequences(limit - value);
    return value;
  }

  Polynomial extend(NodeId id, const Node& node) {
    const Node& inner = words_.nodes[node.operands[0]];
    Polynomial value = of(node.operands[0]);
    if (node.type.bits >= 32 || (inner.op == Op::kArgument && inner.type.bits <= node.type.bits)) {
      return value;
    }
    return node.type.is_signed != 0 ? unknown(id) : mask(id, value, (1 << node.type.bits) - 1);
  }

  // Supposes that it is not zero, since a program may not divide by that.
  bool is_positive(const Polynomial& divisor) {
    return !divisor.terms.empty() && divisor.leading().second > 0 &&
           facts_.proves(divisor, Suppose::kSigns);
  }

  Polynomial divide(NodeId id, const Node& node) {
    const Polynomial left = of(node.operands[0]);
    const Polynomial right = of(node.operands[1]);
    if (!is_positive(right)) return unknown(id);
    const bool is_remainder = node.op == Op::kRemainder;
    if (!facts_.proves(left, Suppose::kSigns)) {
      return is_remainder && node.type.is_signed == 0 ? between_zero_and(right - 1) : unknown(id);
    }
    Polynomial quotient = atoms_.quotient(left, right);
    if (!is_remainder) return quotient;
    if (right.is_constant()) return left - quotient * right;
    // As an atom of its own, it can be bounded apart from the quotient.
    Polynomial remainder = between_zero_and(right - 1);
    facts_.add(left - quotient * right - remainder);
    return remainder;
  }

  Polynomial shift_right(NodeId id, const Node& node) {
    const Polynomial value = of(node.operands[0]);
    const Polynomial amount = of(node.operands[1]);
    const int64_t places = amount.constant_term();
    if (!amount.is_constant() || places < 0 || places >= node.type.bits) return unknown(id);
    const bool takes_sign = places == node.type.bits - 1;
    if (node.type.is_signed == 0 || takes_sign) {
      if (!facts_.proves(value, Suppose::kSigns)) return unknown(id);
    }
    if (takes_sign) return 0;
    // Compilers divide by a constant as (x * m) >> places, which is exact for x below 2^31.
    const int64_t unit = int64_t{1} << places;
    const int64_t m = value.content();
    if (places >= 32 && m > 1 && m < unit) {
      const int64_t divisor = (unit - 1) / m + 1;
      if (divisor * m - unit <= unit >> 31 && facts_.proves(value, Suppose::kSigns)) {
        return atoms_.quotient(atoms_.quotient(value, m), divisor);
      }
    }
    return atoms_.quotient(value, unit);
  }

  Polynomial mask(NodeId id, const Polynomial& value, const Polynomial& bits) {
    if (value.is_constant() && !bits.is_constant()) return mask(id, bits, value);
    if (!bits.is_constant()) {
      return facts_.proves(bits, Suppose::kNothing) ? between_zero_and(bits) : unknown(id);
    }
    const int64_t set = bits.constant_term();
    if (set == 0) return 0;
    const auto rounded_down = [&](int64_t unit) { return atoms_.quotient(value, unit) * unit; };
    const int64_t lowest = set & -set;
    const uint64_t above = static_cast<uint64_t>(set) + lowest;
    if (above == 0) return rounded_down(lowest);
    if (!std::has_single_bit(above)) return set > 0 ? between_zero_and(set) : unknown(id);
    if (above >= uint64_t{1} << 31 && facts_.proves(value, Suppose::kSigns)) {
      return rounded_down(lowest);
    }
    return rounded_down(lowest) - rounded_down(static_cast<int64_t>(above));
  }

  // Compilers write a sum in this way when its terms have no bit in common.
  Polynomial join_bits(NodeId id, const Polynomial& left, const Polynomial& right) {
    const auto fits_below = [&](const Polynomial& low, const Polynomial& high) {
      const int64_t common = high.content();
      return facts_.proves(low, Suppose::kNothing) &&
             facts_.proves((common & -common) - 1 - low, Suppose::kNothing);
    };
    if (fits_below(right, left) || fits_below(left, right)) return left + right;
    const bool positive =
        facts_.proves(left, Suppose::kNothing) && facts_.proves(right, Suppose::kNothing);
    return positive ? between_zero_and(left + right) : unknown(id);
  }

  Polynomial extreme(NodeId id, const Node& node) {
    const Polynomial left = of(node.operands[0]);
    const Polynomial right = of(node.operands[1]);
    if (node.type.is_signed == 0 &&
        !(facts_.proves(left, Suppose::kSigns) && facts_.proves(right, Suppose::kSigns))) {
      const bool is_capped = node.op == Op::kMin && facts_.proves(right, Suppose::kNothing);
      return is_capped ? between_zero_and(right) : unknown(id);
    }
    return (node.op == Op::kMin) == is_at_most(id, left, right) ? left : right;
  }

  bool is_at_most(NodeId id, const Polynomial& left, const Polynomial& right) {
    if (facts_.proves(right - left, Suppose::kNothing)) return true;
    if (facts_.proves(left - right, Suppose::kNothing)) return false;
    if (!outcomes_.contains(id)) throw Undecided{id};
    facts_.add_with_consequences(outcomes_.at(id) ? right - left : left - right - 1);
    return outcomes_.at(id);
  }

  bool holds(NodeId condition) {
    if (!words_.guards.can_be(false, condition, outcomes_, budget_)) return true;
    if (!words_.guards.can_be(true, condition, outcomes_, budget_)) return false;
    throw Undecided{words_.guards.open_test(condition, outcomes_)};
  }

  // Where the remainder of an unrolled loop is known to be empty, its count divides exactly.
  Polynomial whole_steps(const Polynomial& distance, const Polynomial& step) {
    const int64_t scale = step.content();
    const Polynomial single_steps = atoms_.quotient(distance, atoms_.quotient(step, scale));
    for (const Polynomial& zero : zeros_) {
      const Polynomial same = single_steps + zero;
      if ((same - same.constant_term()).content() % scale == 0) return atoms_.quotient(same, scale);
    }
    return atoms_.quotient(single_steps, scale);
  }

  Polynomial count(NodeId id, const Node& node) {
    const Polynomial stride = of(node.operands[1]);
    const bool descends = node.op == Op::kCountUnequal
                              ? !stride.terms.empty() && stride.leading().second < 0
                              : node.op == Op::kCountAbove || node.op == Op::kCountAtLeast;
    const Polynomial step = descends ? 0 - stride : stride;
    const Polynomial distance = (of(node.operands[2]) - of(node.operands[0])) * (descends ? -1 : 1);
    if (!is_positive(step)) return unknown(id);
    if (node.op == Op::kCountUnequal) return atoms_.quotient(distance, step);
    const bool is_strict = node.op == Op::kCountBelow || node.op == Op::kCountAbove;
    const Polynomial steps = whole_steps(distance - (is_strict ? 1 : 0), step) + 1;
    return is_at_most(id, 0, steps) ? steps : 0;
  }

  Vocabulary& words_;
  Atoms& atoms_;
  const Outcomes& outcomes_;
  Budget& budget_;
  Facts facts_;
  std::map<NodeId, Polynomial> values_;
  std::vector<Polynomial> zeros_;
};

}  // namespace

std::vector<Case> cases_of(NodeId guard, NodeId offset, Vocabulary& vocabulary, Budget& budget) {
  std::vector<Case> cases;
  size_t splits = 0;
  for (std::vector<Outcomes> pending(1); !pending.empty();) {
    Outcomes outcomes = std::move(pending.back());
    pending.pop_back();
    const std::optional<Outcomes> needed = vocabulary.guards.needs(guard, outcomes, budget);
    if (!needed) continue;
    outcomes.insert(needed->begin(), needed->end());
    try {
      Case found = Translator(vocabulary, outcomes, budget).run(offset);
      if (!found.facts.contradictory()) cases.push_back(std::move(found));
    } catch (const Undecided& undecided) {
      if (++splits > kMaxSplits) throw TooHard{};
      for (const bool outcome : {false, true}) {
        pending.emplace_back(outcomes)[undecided.id] = outcome;
      }
    }
  }
  return cases;
}

}  // namespace reprise::explain
