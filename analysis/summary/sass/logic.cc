// Instructions on bits, bytes and predicates.

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using Is = Operand::Kind;
using Inputs = std::array<Term, 3>;

// The rows of a truth table in which each input is 1.
constexpr std::array<uint8_t, 3> kRows{0xf0, 0xcc, 0xaa};
constexpr unsigned kPredicateCount = 7;

// The table with one input fixed.
uint8_t with_input(uint8_t table, size_t input, bool value) {
  const unsigned distance = 4U >> input;
  const unsigned half = value ? (table & kRows[input]) >> distance : table & ~kRows[input] & 0xffU;
  return half | half << distance;
}

// As the operations that a programmer would have written.
Term apply_table(Terms& terms, uint8_t table, const Inputs& inputs) {
  const uint8_t bits = terms.width(inputs[0]);
  for (size_t input = 0; input < 3; ++input) {
    const auto value = terms.constant_of(inputs[input]);
    if (value == 0 || value == ones(bits)) table = with_input(table, input, value != 0);
  }
  if (table == 0 || table == 0xff) return terms.constant(table == 0 ? 0 : -1, bits);
  const auto rest = [&](uint8_t part) { return apply_table(terms, part, inputs); };
  size_t chooser = 0;
  for (const size_t input : {2, 1, 0}) {
    const uint8_t off = with_input(table, input, false);
    const uint8_t on = with_input(table, input, true);
    const Term it = inputs[input];
    if (off == on) continue;
    if (off == 0) return terms.bitwise(Op::kAnd, rest(on), it);
    if (on == 0xff) return terms.bitwise(Op::kOr, rest(off), it);
    if (on == 0 || off == 0xff) {
      const Term other = rest(on == 0 ? off : on);
      return terms.bitwise(on == 0 ? Op::kAnd : Op::kOr, other, terms.complement(it));
    }
    if ((on ^ off) == 0xff) return terms.bitwise(Op::kXor, rest(off), it);
    if (chooser == 0 || terms.constant_of(it)) chooser = input + 1;
  }
  const Term mask = inputs[chooser - 1];
  const Term on = terms.bitwise(Op::kAnd, rest(with_input(table, chooser - 1, true)), mask);
  const Term off = rest(with_input(table, chooser - 1, false));
  return terms.bitwise(Op::kOr, on, terms.bitwise(Op::kAnd, off, terms.complement(mask)));
}

bool lower_table(Machine& machine) {
  const Fields fields = machine.fields();
  if (fields.in.size() != 4 || fields.in[3]->kind != Is::kInteger ||
      fields.predicates_out.size() > 1 || fields.predicates_in.size() != 1 ||
      !machine.text().has_only({"LUT", "PAND"}))
    return false;
  Terms& terms = machine.terms;
  const Inputs inputs{machine.word(*fields.in[0]), machine.word(*fields.in[1]),
                      machine.word(*fields.in[2])};
  const Term other = machine.predicate(*fields.predicates_in[0]);
  const Term value = apply_table(terms, fields.in[3]->value, inputs);
  for (const Operand* to : fields.predicates_out) {
    const Term is_set = terms.opposite(terms.equal(value, Terms::kZero));
    machine.write(*to,
                  terms.bitwise(machine.text().has("PAND") ? Op::kAnd : Op::kOr, is_set, other));
  }
  machine.write(*fields.to, value);
  return true;
}

bool lower_predicate_table(Machine& machine) {
  if (machine.text().operands.size() != 7 || machine.operand(5).kind != Is::kInteger ||
      !machine.text().has_only({"LUT"}))
    machine.refuse();
  Terms& terms = machine.terms;
  Inputs inputs{};
  for (size_t index = 0; index < 3; ++index) {
    const Operand& it = machine.operand(2 + index);
    inputs[index] = it.suffix == "SIGN" && !it.negated && !it.inverted
                        ? terms.less(true, machine.bare(it), Terms::kZero)
                        : machine.predicate(it);
  }
  machine.write(machine.operand(0), apply_table(terms, machine.operand(5).value, inputs));
  if (machine.operand(1).slot != kFixed)
    machine.write(machine.operand(1), terms.obscure({inputs.begin(), inputs.end()}, 1));
  return true;
}

// Each digit of the selector names a byte of the two operands, or from 8 on, that byte's sign.
bool lower_permutation(Machine& machine) {
  const Fields fields = machine.fields();
  if (fields.in.size() != 3 || !machine.text().modifiers.empty()) return false;
  Terms& terms = machine.terms;
  const auto selector = terms.constant_of(machine.word(*fields.in[1]));
  if (!selector) return false;
  const std::array sources{machine.word(*fields.in[0]), machine.word(*fields.in[2])};
  const auto digit = [&](unsigned place) {
    return static_cast<unsigned>(*selector >> 4 * place & 15);
  };
  Term value = Terms::kZero;
  for (unsigned place = 0, length = 1; place < 4; place += length) {
    const unsigned first = digit(place);
    length = 1;
    while (first < 8 && place + length < 4 && (first + length) % 4 != 0 &&
           digit(place + length) == first + length)
      ++length;
    bool is_signed = first < 8 && place + length < 4;
    for (unsigned above = place + length; above < 4; ++above)
      is_signed &= digit(above) == first + length - 1 + 8;
    // An unset register gives bytes that nothing uses.
    const Term source =
        sources[first / 4 % 2] == Terms::kUnset ? Terms::kZero : sources[first / 4 % 2];
    Term field = terms.shift_right(source, terms.constant(uint64_t{8} * (first % 4)), false);
    if (first >= 8) field = terms.sign_of(terms.extend(field, {8, 1}, 32));
    field = terms.extend(field, {static_cast<uint8_t>(8 * length), is_signed}, 32);
    value = terms.add(value, field, uint64_t{1} << 8 * place);
    if (is_signed) break;
  }
  machine.write(*fields.to, value);
  return true;
}

// The number of the highest bit that is set, or -1.
Term highest_bit(Terms& terms, Term value) {
  Term number = terms.constant(-1);
  for (uint64_t places = 16; places > 0; places /= 2) {
    const Term fits = terms.less(false, value, terms.constant(uint64_t{1} << places));
    value = terms.select(fits, value, terms.shift_right(value, terms.constant(places), false));
    number = terms.add(number, terms.select(fits, Terms::kZero, terms.constant(places)));
  }
  return terms.add(number, terms.extend(value, {1}, 32));
}

std::optional<Term> bit_field(Machine& machine, const Fields& fields) {
  Terms& terms = machine.terms;
  const Instruction& text = machine.text();
  if (fields.in.empty() || !fields.predicates_out.empty()) return std::nullopt;
  const Term first = machine.word(*fields.in[0]);
  if (machine.is("POPC") && text.modifiers.empty()) {
    const Term some = terms.extend(terms.obscure({first}), {6}, 32);
    return terms.operation(Op::kMin, false, some, terms.constant(32));
  }
  if (machine.is("FLO") && text.mnemonic().ends_with("FLO.U32")) return highest_bit(terms, first);
  if (fields.in.size() != 2) return std::nullopt;
  const Term width = machine.word(*fields.in[1]);
  const Term mask = terms.plus(terms.shift_left(terms.constant(1), width), -1);
  if (machine.is("BMSK") && text.modifiers.empty()) return terms.shift_left(mask, first);
  if (!machine.is("SGXT") || !text.has_only({"U32"})) return std::nullopt;
  if (text.has("U32")) return terms.bitwise(Op::kAnd, first, mask);
  const uint64_t bits = terms.constant_of(width).value_or(0);
  if (bits == 0 || bits > 32) return std::nullopt;
  return terms.extend(first, {static_cast<uint8_t>(bits), 1}, 32);
}

// P2R and R2P: the predicates that a mask names, as the bits of one byte of a register.
bool lower_packing(Machine& machine, bool packs) {
  const Operand& all = machine.operand(packs ? 1 : 0);
  const Operand& mask = machine.operand(packs ? 3 : 2);
  const Operand& source = machine.operand(packs ? 2 : 1);
  const std::string byte = !packs                             ? source.suffix
                           : machine.text().modifiers.empty() ? ""
                                                              : machine.text().modifiers[0];
  if ((all.name != "PR" && all.name != "UPR") || mask.kind != Is::kInteger ||
      static_cast<uint64_t>(mask.value) >> kPredicateCount != 0 ||
      (!byte.empty() && byte != "B1" && byte != "B2" && byte != "B3"))
    machine.refuse();
  Terms& terms = machine.terms;
  const unsigned first_bit = byte.empty() ? 0 : 8 * (byte[1] - '0');
  const Term old = machine.bare(source);
  Term packed = terms.bitwise(Op::kAnd, packs && old == Terms::kUnset ? Terms::kZero : old,
                              terms.constant(~(mask.value << first_bit)));
  for (unsigned index = 0; index < kPredicateCount; ++index) {
    if ((mask.value >> index & 1) == 0) continue;
    const Slot slot = (all.name == "PR" ? kPredicates : kUniformPredicates) + index;
    if (packs) {
      const Term flag = terms.constant(uint64_t{1} << (first_bit + index));
      packed = terms.add(packed, terms.select(machine.read(slot), flag, Terms::kZero));
    } else {
      machine.write(slot, terms.bit(old, first_bit + index));
    }
  }
  if (packs) machine.write(machine.operand(0), packed);
  return true;
}

}  // namespace

bool lower_logic(Machine& machine) {
  if (machine.is("LOP3")) return lower_table(machine);
  if (machine.is("PLOP3")) return lower_predicate_table(machine);
  if (machine.is("PRMT")) return lower_permutation(machine);
  if (machine.is("P2R") || machine.is("UP2UR")) return lower_packing(machine, true);
  if (machine.is("R2P") || machine.is("UR2UP")) return lower_packing(machine, false);
  if (!machine.is("POPC") && !machine.is("FLO") && !machine.is("BMSK") && !machine.is("SGXT"))
    return false;
  const Fields fields = machine.fields();
  const std::optional<Term> value = bit_field(machine, fields);
  if (value) machine.write(*fields.to, *value);
  return value.has_value();
}

}  // namespace reprise::sass
