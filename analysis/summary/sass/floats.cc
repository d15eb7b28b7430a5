// Floating point, of which only constants, comparisons and the steps of a division are followed,
// and all else that computes from registers alone.

#include <bit>
#include <charconv>
#include <cmath>

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using Is = Operand::Kind;

// With the floating-point operations that each counts for.
const std::map<std::string_view, uint32_t>& computing_opcodes() {
  static const std::map<std::string_view, uint32_t> kOpcodes{
      {"BMSK", 0},      {"BREV", 0},     {"DADD", 1},      {"DFMA", 2},   {"DMNMX", 1},
      {"DMUL", 1},      {"DSETP", 0},    {"F2F", 0},       {"F2FP", 0},   {"F2I", 0},
      {"F2IP", 0},      {"FADD", 1},     {"FADD2", 2},     {"FCHK", 0},   {"FFMA", 2},
      {"FFMA2", 4},     {"FLO", 0},      {"FMNMX", 1},     {"FMNMX3", 2}, {"FMUL", 1},
      {"FMUL2", 2},     {"FRND", 0},     {"FSEL", 0},      {"FSET", 0},   {"FSETP", 0},
      {"HADD2", 2},     {"HFMA2", 4},    {"HMNMX2", 2},    {"HMUL2", 2},  {"HSET2", 0},
      {"HSETP2", 0},    {"I2F", 0},      {"I2FP", 0},      {"I2I", 0},    {"I2IP", 0},
      {"IABS", 0},      {"IADD3", 0},    {"IDP", 0},       {"IMAD", 0},   {"IMNMX", 0},
      {"ISETP", 0},     {"LEA", 0},      {"LOP3", 0},      {"MOV", 0},    {"MUFU", 1},
      {"PLOP3", 0},     {"POPC", 0},     {"PRMT", 0},      {"SEL", 0},    {"SGXT", 0},
      {"SHF", 0},       {"VABSDIFF", 0}, {"VABSDIFF4", 0}, {"VHMNMX", 2}, {"VIADD", 0},
      {"VIADDMNMX", 0}, {"VIMNMX", 0},   {"VIMNMX3", 0}};
  return kOpcodes;
}

std::optional<double> real_of(const Operand& operand) {
  std::string_view text = operand.name;
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  if (operand.kind != Is::kReal ||
      std::from_chars(text.begin(), text.end(), value).ec != std::errc())
    return std::nullopt;
  return value;
}

std::optional<uint32_t> half_bits(const Operand& operand) {
  const std::optional<double> value = real_of(operand);
  if (!value || !std::isfinite(*value)) return std::nullopt;
  const double size = std::fabs(*value);
  const int exponent = std::max(size == 0 ? -14 : std::ilogb(size), -14);
  const double units = std::ldexp(size, 10 - exponent);
  if (exponent > 15 || units != std::floor(units)) return std::nullopt;
  return (std::signbit(*value) ? 0x8000 : 0) + ((exponent + 14) << 10) +
         static_cast<uint32_t>(units);
}

// Compilers load a constant as -0 * 0 plus two halves, when the integer units are busy.
std::optional<Term> constant_of_halves(Machine& machine, const Fields& fields) {
  const auto is_zero = [](const Operand* it) {
    return it->kind == Is::kRegister && it->slot == kFixed;
  };
  if (!machine.is("HFMA2") || !machine.text().has_only({"MMA"}) || fields.in.size() != 4 ||
      !is_zero(fields.in[0]) || !fields.in[0]->negated || !is_zero(fields.in[1]) ||
      fields.in[1]->negated)
    return std::nullopt;
  const auto high = half_bits(*fields.in[2]);
  const auto low = half_bits(*fields.in[3]);
  return high && low ? std::optional(machine.terms.constant(*high << 16 | *low)) : std::nullopt;
}

std::optional<Term> step_of_division(Machine& machine, const Fields& fields) {
  if (fields.in.size() != 1 || !fields.in[0]->is_plain() || machine.text().modifiers.empty())
    return std::nullopt;
  const Operand& from = *fields.in[0];
  const std::string mnemonic = machine.text().mnemonic();
  Divisions& divisions = machine.divisions;
  if (mnemonic == "I2F.RP" || mnemonic == "I2F.U32.RP")
    return divisions.rounded_up(machine.bare(from), !machine.text().has("U32"));
  if (mnemonic == "MUFU.RCP") return divisions.reciprocal(machine.bare(from));
  if (mnemonic == "F2I.FTZ.U32.TRUNC.NTZ") return divisions.truncated(machine.bare(from));
  if (mnemonic != "I2F.U64.RP" || !machine.is_in_long_division()) return std::nullopt;
  return divisions.rounded_up_long(
      from.kind == Is::kInteger ? machine.terms.constant(from.value, 64) : machine.bare_pair(from));
}

std::optional<Term> float_bits(Machine& machine, const Operand& operand, uint8_t bits) {
  Terms& terms = machine.terms;
  if (!operand.suffix.empty() || (operand.kind == Is::kInteger && bits == 64)) return std::nullopt;
  if (operand.kind == Is::kReal && bits == 64) {
    const auto value = real_of(operand);
    return value ? std::optional(terms.constant(std::bit_cast<uint64_t>(*value), 64))
                 : std::nullopt;
  }
  Term value = bits == 64 ? machine.bare_pair(operand) : machine.bare(operand);
  if (operand.absolute) value = terms.extend(value, {static_cast<uint8_t>(bits - 1)}, bits);
  return operand.negated ? terms.plus(value, uint64_t{1} << (bits - 1)) : value;
}

bool lower_comparison(Machine& machine, const Fields& fields) {
  const Instruction& text = machine.text();
  if ((!machine.is("FSETP") && !machine.is("DSETP")) || fields.in.size() != 2 ||
      fields.predicates_in.size() != 1 || text.modifiers.empty())
    return false;
  // Which of less, equal and greater make it true. One that a NaN does is the opposite of the rest.
  static const std::map<std::string_view, unsigned> kOutcomes{{"LT", 1}, {"EQ", 2}, {"LE", 3},
                                                              {"GT", 4}, {"NE", 5}, {"GE", 6}};
  std::string_view relation = text.modifiers[0];
  const bool is_unordered = relation.ends_with('U');
  const auto found = kOutcomes.find(relation.substr(0, relation.size() - (is_unordered ? 1 : 0)));
  const uint8_t bits = machine.is("DSETP") ? 64 : 32;
  const auto left = float_bits(machine, *fields.in[0], bits);
  const auto right = float_bits(machine, *fields.in[1], bits);
  if (found == kOutcomes.end() || !left || !right) return false;
  Terms& terms = machine.terms;
  const unsigned outcomes = is_unordered ? ~found->second : found->second;
  Term holds = Terms::kFalse;
  const auto add = [&](unsigned outcome, Op op, Term first, Term second) {
    // The sign keeps a test that flushes subnormals apart from one that does not.
    if ((outcomes & outcome) != 0)
      holds = terms.either(holds, terms.operation(op, text.has("FTZ"), first, second));
  };
  add(1, Op::kFloatLess, *left, *right);
  add(2, Op::kFloatEqual, *left, *right);
  add(4, Op::kFloatLess, *right, *left);
  return give_comparison(machine, fields, is_unordered ? terms.opposite(holds) : holds);
}

// How many registers the result takes, and how many the widest source.
std::pair<unsigned, unsigned> words_of(const Machine& machine) {
  const Instruction& text = machine.text();
  const auto words = [](bool is_wide) { return is_wide ? 2U : 1U; };
  const bool has_long = text.has_any({"S64", "U64"});
  if (machine.opcode()[0] == 'D' || machine.is("FADD2") || machine.is("FMUL2") ||
      machine.is("FFMA2"))
    return {2, 2};
  if (machine.is("IMAD")) return {words(text.has("WIDE")), words(text.has_any({"WIDE", "HI"}))};
  if (machine.is("I2F")) return {words(text.has("F64")), words(has_long)};
  if (machine.is("F2I")) return {words(has_long), words(text.has("F64"))};
  if (machine.is("FRND")) return {words(text.has("F64")), words(text.has("F64"))};
  if (machine.is("F2F") && text.has("F64")) {
    // The result's type is named first.
    for (const std::string& it : text.modifiers) {
      if (it == "F64" || it == "F32" || it == "F16" || it == "BF16") return {words(it == "F64"), 2};
    }
  }
  if (!machine.is("SHF") && (has_long || text.has_any({"64", "F64", "128"}))) machine.refuse();
  return {1, 1};
}

}  // namespace

bool only_computes(std::string_view opcode) { return computing_opcodes().contains(opcode); }

bool lower_floats(Machine& machine) {
  const auto operations = computing_opcodes().find(machine.opcode());
  if (operations == computing_opcodes().end()) return false;
  const bool compares =
      machine.opcode().find("SETP") != std::string_view::npos || machine.is("FCHK");
  const Fields fields = compares ? machine.fields(2) : machine.fields();
  if (compares && lower_comparison(machine, fields)) return true;
  std::optional<Term> known = constant_of_halves(machine, fields);
  if (!known && !compares) known = step_of_division(machine, fields);
  if (known) {
    machine.write(*fields.to, *known);
    return true;
  }
  const auto [result_words, source_words] = words_of(machine);
  std::vector<Term> sources;
  for (const Operand* it : fields.in) {
    const bool is_factor = machine.is("IMAD") && it != fields.in.back();
    machine.gather(*it, is_factor ? 1 : source_words, sources);
  }
  for (const Operand* it : fields.predicates_in) machine.gather(*it, 1, sources);
  // With this, it keeps the rest of its result register.
  if (fields.to != nullptr && machine.text().mnemonic().find("MRG") != std::string::npos)
    machine.gather(*fields.to, 1, sources);
  machine.write_obscure(fields, result_words, machine.terms.obscure(std::move(sources)));
  if (!machine.is("HADD2") || !machine.text().has("F32")) machine.count(operations->second);
  return true;
}

}  // namespace reprise::sass
