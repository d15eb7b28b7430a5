// Moves, sums with their carries, products, shifts and comparisons.

#include <algorithm>

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

class IntegerInstruction {
 public:
  IntegerInstruction(Machine& machine, Fields fields)
      : machine_(machine),
        terms_(machine.terms),
        pairs_(machine.pairs),
        text_(machine.text()),
        fields_(std::move(fields)) {}

  bool move() {
    // A second operand chooses among the lanes of a quad.
    const bool is_whole = count() == 1 || (count() == 2 && in(1).value == 0xf);
    if (!is_whole || !text_.has_only({"64"}) || !in(0).is_plain()) return false;
    if (!has("64")) return give(word(0));
    if (in(0).kind == Operand::Kind::kInteger) return give_pair(terms_.constant(in(0).value, 64));
    return give_pair(machine_.bare_pair(in(0)));
  }

  bool add() {
    if (!text_.has_only({"X", "64", "U32", "S32"}) || count() < 2 || count() > 3) return false;
    std::vector<Addend> addends;
    if (!has("64")) {
      for (size_t index = 0; index < count(); ++index) addends.push_back(addend(index));
      return give_sum(addends);
    }
    if (has("X") || has_carry_out()) machine_.refuse();
    Term sum = terms_.constant(0, 64);
    for (size_t index = 0; index < count(); ++index) {
      // Whether it has a sign is known only from how it is printed.
      if (in(index).kind == Operand::Kind::kInteger && in(index).value > INT32_MAX)
        machine_.refuse();
      sum = terms_.add(sum, wide(index));
    }
    return give_pair(sum);
  }

  bool multiply_add() {
    if (count() != 3 || !text_.has_only({"U32", "MOV", "IADD", "SHL", "X", "WIDE", "HI"}))
      return false;
    if (has("WIDE") || has("HI")) return multiply_wide();
    const Term left = word(0);
    return give_sum({{terms_.multiply(left, word(1))}, addend(2)});
  }

  // The first operand is shifted, and negated or inverted only then.
  bool shift_add() {
    const size_t last = has("HI") && !has("SX32") ? 3 : 2;
    if (count() != last + 1 || !text_.has_only({"HI", "X", "SX32"}) ||
        in(last).kind != Operand::Kind::kInteger || static_cast<uint64_t>(in(last).value) > 31)
      return false;
    const uint64_t factor = uint64_t{1} << in(last).value;
    const Term low = machine_.bare(in(0));
    Term shifted = terms_.scale(low, factor);
    if (has("HI")) {
      if (!has("SX32") && !in(2).is_plain()) return false;
      const Term whole = has("SX32") ? terms_.widen(low, true) : pairs_.join(low, word(2));
      shifted = pairs_.split(terms_.scale(whole, factor))[1];
    }
    return give_sum(
        {{in(0).inverted ? terms_.complement(shifted) : shifted, in(0).negated}, addend(1)});
  }

  // Of the pair that the first and third operands make.
  bool shift() {
    if (count() != 3 || !text_.has_only({"L", "R", "W", "HI", "U32", "S32", "U64", "S64"}))
      return false;
    const bool is_signed = text_.has_any({"S32", "S64"});
    const bool is_wide = text_.has_any({"U64", "S64"});
    const Term low = word(0);
    Term places = word(1);
    const Term high = word(2);
    if (has("W")) places = terms_.bitwise(Op::kAnd, places, terms_.constant(is_wide ? 63 : 31));
    if (has("L") && !has("HI")) return give(terms_.shift_left(low, places));
    if (has("R") && has("HI")) return give(terms_.shift_right(high, places, is_signed));
    if (!is_wide && !has("W"))
      places = terms_.operation(Op::kMin, false, places, terms_.constant(32));
    const Term whole = pairs_.join(low, high);
    if (has("L")) return give(pairs_.split(terms_.shift_left(whole, places))[1]);
    const uint64_t fixed = terms_.constant_of(places).value_or(UINT64_MAX);
    const Term shifted = low == Terms::kZero && fixed <= 32
                             ? terms_.scale(terms_.widen(high, is_signed), kHighUnit >> fixed)
                             : terms_.shift_right(whole, places, is_signed);
    const Term lower = pairs_.split(shifted)[0];
    if (is_wide) pairs_.note(shifted, lower, terms_.shift_right(high, places, is_signed));
    return give(lower);
  }

  bool magnitude() {
    if (count() != 1 || !text_.modifiers.empty()) return false;
    const Term value = word(0);
    if (terms_[value].possible >> 31 == 0) return give(value);
    return give(terms_.operation(Op::kMax, true, value, terms_.scale(value, -1)));
  }

  bool extremum() {
    const bool adds = machine_.is("VIADDMNMX");
    if (count() < (adds ? 3 : 2) || fields_.predicates_in.size() != 1 || has_carry_out() ||
        !text_.has_only({"U32", "S32"}))
      return false;
    const Term is_least = machine_.predicate(*fields_.predicates_in[0]);
    Term value = word(0);
    if (adds) value = terms_.add(value, word(1));
    for (size_t index = adds ? 2 : 1; index < count(); ++index) {
      const Term other = word(index);
      const Term least = terms_.operation(Op::kMin, !has("U32"), value, other);
      value = terms_.select(is_least, least, terms_.operation(Op::kMax, !has("U32"), value, other));
    }
    return give(value);
  }

  bool select() {
    if (count() != 2 || fields_.predicates_in.size() != 1 || !text_.modifiers.empty() ||
        !in(0).is_plain() || !in(1).is_plain())
      return false;
    const Term condition = machine_.predicate(*fields_.predicates_in[0]);
    const Term if_true = word(0);
    return give(machine_.divisions.select(condition, if_true, word(1)));
  }

  // With EX, the operands are upper halves, and the last predicate has compared the lower ones.
  bool compare() {
    if (count() != 2 || fields_.predicates_in.size() != (has("EX") ? 2 : 1) ||
        text_.modifiers.empty() ||
        !text_.has_only(
            {"LT", "LE", "GT", "GE", "EQ", "NE", "U32", "S32", "AND", "OR", "XOR", "EX"}))
      return false;
    const std::string& relation = text_.modifiers[0];
    const Term left = word(0);
    const Term right = word(1);
    if (has("EX")) return give_comparison(machine_, fields_, extended(relation, left, right));
    const Term holds = related(relation, left, right);
    if (has("U32") || relation == "EQ" || relation == "NE") {
      machine_.comparisons[{holds, relation[0]}] = {relation, left, right};
      // The compiler swaps the operands of either half at will.
      const std::string mirrored = {relation[0] == 'L' ? 'G' : 'L', relation[1]};
      if (relation[0] == 'L' || relation[0] == 'G')
        machine_.comparisons[{holds, mirrored[0]}] = {mirrored, right, left};
    }
    return give_comparison(machine_, fields_, holds);
  }

 private:
  struct Addend {
    Term value;
    bool is_subtracted = false;
  };

  [[nodiscard]] bool has(std::string_view modifier) const { return text_.has(modifier); }
  [[nodiscard]] size_t count() const { return fields_.in.size(); }
  [[nodiscard]] const Operand& in(size_t index) const { return *fields_.in[index]; }
  Term word(size_t index) { return machine_.word(in(index)); }
  [[nodiscard]] bool has_carry_out() const {
    return std::ranges::any_of(fields_.predicates_out, [](auto* it) { return it->slot != kFixed; });
  }

  Addend addend(size_t index) {
    const Term value = word(index);
    return in(index).negated ? Addend{terms_.scale(value, -1), true} : Addend{value};
  }

  Term wide(size_t index) {
    const Operand& it = in(index);
    if (it.kind == Operand::Kind::kInteger) return terms_.constant(it.value, 64);
    const Term value = machine_.bare_pair(it);
    return it.inverted ? terms_.complement(value) : terms_.scale(value, it.negated ? -1 : 1);
  }

  bool give(Term value) {
    if (has_carry_out()) machine_.refuse();
    machine_.write(*fields_.to, value);
    return true;
  }
  bool give_pair(Term whole) {
    machine_.write_pair(*fields_.to, whole);
    return true;
  }

  Term carry_in() {
    Term carry = Terms::kZero;
    if (has("X") == fields_.predicates_in.empty()) machine_.refuse();
    for (const Operand* it : fields_.predicates_in)
      carry = terms_.add(carry, terms_.as_number(machine_.predicate(*it)));
    return carry;
  }

  Term as_carry(Term number) {
    const auto fixed = terms_.constant_of(number);
    return fixed ? terms_.constant(*fixed, 1)
                 : terms_.make({.kind = Kind::kCopy, .bits = 1, .operands = {number}});
  }

  // Three numbers can carry 2. Which of two predicates then holds what is not known.
  void give_carries(Term carry, bool may_be_two) {
    std::vector<const Operand*> to = fields_.predicates_out;
    std::erase_if(to, [](auto* it) { return it->slot == kFixed; });
    if (may_be_two || to.size() > 1) {
      const Term part = terms_.obscure({carry});
      machine_.write(*to[0], as_carry(part));
      if (to.size() > 1) machine_.write(*to[1], as_carry(terms_.subtract(carry, part)));
    } else {
      machine_.write(*to[0], as_carry(carry));
    }
  }

  bool give_sum(const std::vector<Addend>& addends) {
    const Term carry = carry_in();
    Term sum = carry;
    for (const auto& [value, is_subtracted] : addends)
      sum = terms_.add(sum, value, is_subtracted ? -1 : 1);
    if (!has_carry_out()) {
      const Definition& carried = terms_[carry];
      if (carried.kind != Kind::kHigh) return give(sum);
      return give(
          pairs_.split(pairs_.add_high(carried.operands[0], terms_.subtract(sum, carry)))[1]);
    }
    Term whole = terms_.widen(carry);
    size_t used = 0;
    for (const auto& [value, is_subtracted] : addends) {
      // The adder inverts, and adds one, so even subtracting 0 carries.
      whole = terms_.add(whole, terms_.widen(value), is_subtracted ? -1 : 1);
      if (is_subtracted) whole = terms_.plus(whole, kHighUnit);
      used += value != Terms::kZero || is_subtracted ? 1 : 0;
    }
    const Term high = terms_.constant_of(whole) || terms_[whole].possible >> 32 == 0
                          ? pairs_.split(whole)[1]
                          : terms_.make({.kind = Kind::kHigh, .operands = {whole}});
    pairs_.note(whole, sum, high);
    machine_.write(*fields_.to, sum);
    give_carries(high, used > 2 || (used == 2 && fields_.predicates_in.size() > 1 &&
                                    fields_.predicates_in[1]->slot != kFixed));
    return true;
  }

  bool multiply_wide() {
    if (!in(0).is_plain() || !in(1).is_plain() || in(2).kind == Operand::Kind::kInteger)
      return false;
    const Term left = word(0);
    const Term right = word(1);
    if (machine_.is_in_long_division()) {
      for (const Term factor : {left, right}) machine_.divisions.note_long_factor(factor);
      if (has("HI") || has_carry_out()) return false;
    }
    if (has("U32") && !has("X") && !has_carry_out() && in(2).is_plain()) {
      const std::array halves{machine_.bare(in(2)), machine_.bare(in(2), 1)};
      if (const auto estimate = machine_.divisions.high_product(left, right, halves)) {
        if (has("WIDE")) machine_.write(*fields_.to, terms_.obscure({left, right}));
        machine_.write(*fields_.to, *estimate, has("WIDE") ? 1 : 0);
        return true;
      }
    }
    if (has_carry_out() && (!has("U32") || has("X") || !in(2).is_plain())) return false;
    if (has("X") && (has("HI") || !has("U32"))) return false;
    const Term addend = wide(2);
    const Term carry = carry_in();
    const Term first = terms_.widen(left, !has("U32"));
    const Term product = has("X") ? machine_.products.with_carry(left, right, carry)
                                  : terms_.multiply(first, terms_.widen(right, !has("U32")));
    const Term sum = terms_.add(product, addend);
    if (has("U32") && sum == product) machine_.products.note(left, right);
    if (has_carry_out())
      machine_.write(*fields_.predicates_out[0],
                     as_carry(machine_.products.carry_of(left, right, addend)));
    if (has("WIDE")) return give_pair(sum);
    machine_.write(*fields_.to, pairs_.split(sum)[1]);
    return true;
  }

  Term related(std::string_view relation, Term left, Term right) {
    const bool is_signed = !has("U32");
    if (relation == "LT") return terms_.less(is_signed, left, right);
    if (relation == "GT") return terms_.less(is_signed, right, left);
    if (relation == "GE") return terms_.opposite(terms_.less(is_signed, left, right));
    if (relation == "LE") return terms_.opposite(terms_.less(is_signed, right, left));
    if (relation != "EQ" && relation != "NE") machine_.refuse();
    const Term is_equal = terms_.equal(left, right);
    return relation == "EQ" ? is_equal : terms_.opposite(is_equal);
  }

  Term extended(const std::string& relation, Term left, Term right) {
    const Term of_lows = machine_.predicate(*fields_.predicates_in[1]);
    const auto lows = machine_.comparisons.find({of_lows, relation[0]});
    if (lows == machine_.comparisons.end())
      return terms_.select(terms_.equal(left, right), of_lows, related(relation, left, right));
    const auto& [whole_relation, left_low, right_low] = lows->second;
    const Term first = pairs_.join(left_low, left);
    const Term second = pairs_.join(right_low, right);
    if (machine_.is_in_long_division() && has("U32")) {
      if (whole_relation == "GE") machine_.divisions.note_long_comparison({left_low, left}, second);
      if (whole_relation == "LE")
        machine_.divisions.note_long_comparison({right_low, right}, first);
    }
    return related(whole_relation, first, second);
  }

  Machine& machine_;
  Terms& terms_;
  Pairs& pairs_;
  const Instruction& text_;
  Fields fields_;
};

}  // namespace

bool give_comparison(Machine& machine, const Fields& fields, Term holds) {
  const Instruction& text = machine.text();
  if (fields.predicates_out.size() != 2 || !text.has_any({"AND", "OR", "XOR"})) machine.refuse();
  const Op join = text.has("AND") ? Op::kAnd : text.has("OR") ? Op::kOr : Op::kXor;
  Terms& terms = machine.terms;
  const Term other = machine.predicate(*fields.predicates_in[0]);
  machine.write(*fields.predicates_out[0], terms.bitwise(join, holds, other));
  if (fields.predicates_out[1]->slot != kFixed)
    machine.write(*fields.predicates_out[1], terms.bitwise(join, terms.opposite(holds), other));
  return true;
}

bool lower_integers(Machine& machine) {
  using It = IntegerInstruction;
  static const std::map<std::string_view, bool (It::*)()> kWays{
      {"MOV", &It::move},          {"IADD3", &It::add},          {"VIADD", &It::add},
      {"IMAD", &It::multiply_add}, {"LEA", &It::shift_add},      {"SHF", &It::shift},
      {"IABS", &It::magnitude},    {"IMNMX", &It::extremum},     {"VIMNMX", &It::extremum},
      {"VIMNMX3", &It::extremum},  {"VIADDMNMX", &It::extremum}, {"SEL", &It::select},
      {"FSEL", &It::select},       {"ISETP", &It::compare}};
  const auto way = kWays.find(machine.opcode());
  if (way == kWays.end()) return false;
  It instruction(machine, machine.is("ISETP") ? machine.fields(2) : machine.fields());
  return (instruction.*way->second)();
}

}  // namespace reprise::sass
