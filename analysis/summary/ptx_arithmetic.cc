#include "analysis/summary/ptx_arithmetic.h"

#include <algorithm>
#include <map>
#include <set>

namespace reprise::ir {
namespace {

using Kind = ptx::Operand::Kind;

bool exchanges_registers(const ptx::Instruction& instruction) {
  static const std::set<std::string_view> kOpcodes{"activemask", "elect", "match", "mma",
                                                   "movmatrix",  "redux", "shfl",  "vote"};
  return kOpcodes.contains(instruction.opcode) ||
         (instruction.opcode == "wmma" && instruction.has("mma"));
}

bool touches_only_own_registers(std::string_view opcode) {
  static const std::set<std::string_view> kOpcodes{
      "abs",       "add",       "addc",  "and",      "bfe",   "bfi",          "bfind",  "bmsk",
      "brev",      "clz",       "cnot",  "copysign", "cos",   "createpolicy", "cvt",    "div",
      "dp2a",      "dp4a",      "ex2",   "fma",      "fns",   "isspacep",     "lg2",    "lop3",
      "mad",       "mad24",     "madc",  "max",      "min",   "mov",          "mul",    "mul24",
      "neg",       "not",       "or",    "popc",     "prmt",  "rcp",          "rem",    "rsqrt",
      "sad",       "selp",      "set",   "setp",     "shf",   "shl",          "shr",    "sin",
      "slct",      "sqrt",      "sub",   "subc",     "szext", "tanh",         "testp",  "vabsdiff",
      "vabsdiff2", "vabsdiff4", "vadd",  "vadd2",    "vadd4", "vavrg2",       "vavrg4", "vmad",
      "vmax",      "vmax2",     "vmax4", "vmin",     "vmin2", "vmin4",        "vset",   "vset2",
      "vset4",     "vshl",      "vshr",  "vsub",     "vsub2", "vsub4",        "xor"};
  return kOpcodes.contains(opcode);
}

std::optional<Type> float_type(std::string_view name) {
  if (name == "f32") return Type{32};
  return name == "f64" ? std::optional(Type{64}) : std::nullopt;
}

bool is_compound(const ptx::Operand& operand) { return !operand.elements.empty(); }

// An instruction on scalar integers, with no modifier that changes its plain meaning.
class IntegerInstruction {
 public:
  static std::optional<IntegerInstruction> of(const ptx::Instruction& text, Emitter& emitter) {
    static const std::set<std::string_view> kPlain{"lo", "hi", "wide"};
    IntegerInstruction result(text, emitter);
    for (const std::string& modifier : text.modifiers) {
      const bool only_moves_bits = text.opcode == "mov" || text.opcode == "selp";
      if (const auto bits = only_moves_bits ? float_type(modifier) : std::nullopt) {
        result.types_.push_back(*bits);
      } else if (const auto type = integer_type(modifier)) {
        result.types_.push_back(*type);
      } else if (!kPlain.contains(modifier)) {
        return std::nullopt;
      }
    }
    if (result.types_.empty() ||
        std::any_of(text.operands.begin(), text.operands.end(), is_compound)) {
      return std::nullopt;
    }
    result.in_ = emitter.sources(std::span(text.operands).subspan(1));
    return result;
  }

  std::optional<Operand> value() {
    if (in_.size() == 1) return unary();
    if (in_.size() == 2) return binary();
    if (in_.size() == 4) return is("bfi") ? inserted_field() : std::nullopt;
    if (in_.size() != 3) return std::nullopt;
    if (is("mad") || is("mad24")) {
      const auto term = product();
      return term ? std::optional(op(Op::kAdd, *term, in_[2])) : std::nullopt;
    }
    if (is("selp")) return out_.compute(Op::kSelect, types_[0], in_[2], in_[0], in_[1]);
    return is("bfe") ? bit_field() : std::nullopt;
  }

 private:
  IntegerInstruction(const ptx::Instruction& text, Emitter& emitter) : text_(text), out_(emitter) {}

  [[nodiscard]] bool is(std::string_view opcode) const { return text_.opcode == opcode; }
  Operand op(Op op, Operand a, Operand b = {}) { return out_.compute(op, types_.back(), a, b); }
  Operand negative(Operand a) { return op(Op::kMultiply, a, constant(-1)); }

  std::optional<Operand> unary() {
    if (is("mov")) return in_[0];
    if (is("neg")) return negative(in_[0]);
    if (is("not")) return op(Op::kXor, in_[0], constant(-1));
    if (is("abs")) return op(Op::kMax, in_[0], negative(in_[0]));
    if (is("cvt")) return out_.compute(Op::kExtend, types_[0], op(Op::kExtend, in_[0]));
    if (is("clz")) return leading_zeros();
    if (!is("popc")) return std::nullopt;
    return op(Op::kMin, out_.compute(Op::kExtend, Type{7}, out_.obscure(Origin::kComputed, in_)),
              constant(types_.back().bits));
  }

  Operand leading_zeros() {
    const Type type{types_.back().bits};
    Operand rest = in_[0];
    Operand zeros = constant(type.bits);
    for (int places = type.bits / 2; places > 0; places /= 2) {
      const Operand fits = out_.compute(Op::kLess, type, rest, constant(int64_t{1} << places));
      rest = out_.compute(Op::kSelect, {}, fits, rest,
                          out_.compute(Op::kShiftRight, type, rest, constant(places)));
      zeros = out_.add(zeros, out_.compute(Op::kSelect, {}, fits, constant(0), constant(-places)));
    }
    return out_.add(zeros, negative(out_.compute(Op::kExtend, kPredicate, rest)));
  }

  std::optional<Operand> binary() {
    static const std::map<std::string_view, Op> kDirect{
        {"add", Op::kAdd},       {"div", Op::kDivide}, {"rem", Op::kRemainder},
        {"min", Op::kMin},       {"max", Op::kMax},    {"and", Op::kAnd},
        {"or", Op::kOr},         {"xor", Op::kXor},    {"shl", Op::kShiftLeft},
        {"shr", Op::kShiftRight}};
    if (const auto found = kDirect.find(text_.opcode); found != kDirect.end()) {
      return op(found->second, in_[0], in_[1]);
    }
    if (is("sub")) return op(Op::kAdd, in_[0], negative(in_[1]));
    return is("mul") || is("mul24") ? product() : std::nullopt;
  }

  std::optional<Operand> product() {
    const Type type = types_.back();
    if (is("mul24") || is("mad24")) {
      if (!text_.has("lo")) return std::nullopt;
      const auto narrow = [&](Operand a) {
        return out_.compute(Op::kExtend, {24, type.is_signed}, a);
      };
      return op(Op::kMultiply, narrow(in_[0]), narrow(in_[1]));
    }
    if (text_.has("lo")) return op(Op::kMultiply, in_[0], in_[1]);
    if (type.bits == 64) {
      if (!text_.has("hi")) return std::nullopt;
      const Register high = out_.temporary();
      out_.emit_always(MultiplyHigh{high, type, {in_[0], in_[1]}});
      return high;
    }
    const Operand wide = op(Op::kMultiply, op(Op::kExtend, in_[0]), op(Op::kExtend, in_[1]));
    if (text_.has("wide")) return wide;
    if (!text_.has("hi")) return std::nullopt;
    return out_.compute(Op::kShiftRight, {64, type.is_signed}, wide, constant(type.bits));
  }

  // The length of the field that the last two operands give, if it is fixed and inside the type.
  [[nodiscard]] std::optional<uint8_t> field_length() const {
    const ptx::Operand& position = text_.operands[text_.operands.size() - 2];
    const ptx::Operand& length = text_.operands.back();
    const int bits = types_.back().bits;
    if (position.kind != Kind::kInteger || length.kind != Kind::kInteger || position.value < 0 ||
        length.value < 1 || length.value > bits || position.value > bits - length.value) {
      return std::nullopt;
    }
    return length.value;
  }

  std::optional<Operand> bit_field() {
    const auto length = field_length();
    if (!length) return std::nullopt;
    return out_.compute(Op::kExtend, {*length, types_.back().is_signed},
                        op(Op::kShiftRight, in_[0], in_[1]));
  }

  std::optional<Operand> inserted_field() {
    const auto length = field_length();
    if (!length) return std::nullopt;
    const auto in_place = [&](Operand field) {
      return op(Op::kShiftLeft, out_.compute(Op::kExtend, {*length}, field), in_[2]);
    };
    const Operand old = in_place(op(Op::kShiftRight, in_[1], in_[2]));
    return op(Op::kAdd, op(Op::kAdd, in_[1], negative(old)), in_place(in_[0]));
  }

  const ptx::Instruction& text_;
  Emitter& out_;
  std::vector<Type> types_;
  std::vector<Operand> in_;
};

std::optional<Operand> compare_integers(std::string_view relation, Type type, Operand a, Operand b,
                                        Emitter& out) {
  if (relation == "eq") return out.compute(Op::kEqual, type, a, b);
  if (relation == "ne") return out.opposite(out.compute(Op::kEqual, type, a, b));
  const auto is = [&](std::string_view plain, std::string_view unsigned_form) {
    if (relation == unsigned_form) type.is_signed = 0;
    return relation == plain || relation == unsigned_form;
  };
  if (is("lt", "lo")) return out.compute(Op::kLess, type, a, b);
  if (is("gt", "hi")) return out.compute(Op::kLess, type, b, a);
  if (is("ge", "hs")) return out.opposite(out.compute(Op::kLess, type, a, b));
  if (is("le", "ls")) return out.opposite(out.compute(Op::kLess, type, b, a));
  return std::nullopt;
}

std::optional<Operand> compare_floats(std::string_view relation, Type type, Operand a, Operand b,
                                      Emitter& out) {
  // Each of these is true for a NaN, and so is the opposite of one that is not.
  static const std::map<std::string_view, std::string_view> kUnordered{
      {"equ", "ne"}, {"neu", "eq"}, {"ltu", "ge"}, {"leu", "gt"}, {"gtu", "le"}, {"geu", "lt"}};
  if (const auto found = kUnordered.find(relation); found != kUnordered.end()) {
    return out.opposite(*compare_floats(found->second, type, a, b, out));
  }
  if (relation == "eq") return out.compute(Op::kFloatEqual, type, a, b);
  if (relation == "lt") return out.compute(Op::kFloatLess, type, a, b);
  if (relation == "gt") return out.compute(Op::kFloatLess, type, b, a);
  if (relation != "le" && relation != "ge" && relation != "ne") return std::nullopt;
  const Operand first = *compare_floats(relation == "ge" ? "gt" : "lt", type, a, b, out);
  const Operand second = *compare_floats(relation == "ne" ? "gt" : "eq", type, a, b, out);
  return out.compute(Op::kOr, kPredicate, first, second);
}

// setp.relation{.and|.or|.xor}{.ftz}.type p{|q}, a, b{, c}
bool lower_comparison(const ptx::Instruction& text, Emitter& out) {
  if (text.opcode != "setp" || text.modifiers.size() < 2) return false;
  std::optional<Op> join;
  if (text.has("and")) join = Op::kAnd;
  if (text.has("or")) join = Op::kOr;
  if (text.has("xor")) join = Op::kXor;
  const std::vector<Operand> in = out.sources(std::span(text.operands).subspan(1));
  if (in.size() != (join ? 3U : 2U)) return false;
  std::optional<Operand> holds;
  if (const auto type = integer_type(text.modifiers.back())) {
    holds = compare_integers(text.modifiers[0], *type, in[0], in[1], out);
  } else if (const auto real = float_type(text.modifiers.back())) {
    // The sign keeps a test that flushes subnormals apart from one that does not.
    holds = compare_floats(text.modifiers[0], {real->bits, text.has("ftz")}, in[0], in[1], out);
  }
  if (!holds) return false;
  const std::vector<Register> results = out.destinations(text.operands[0]);
  std::vector<Operand> values{*holds};
  values.resize(results.size(), results.size() > 1 ? out.opposite(*holds) : *holds);
  for (Operand& value : values) {
    if (join) value = out.compute(*join, kPredicate, value, in[2]);
  }
  for (size_t index = 0; index < results.size(); ++index)
    out.emit(Move{results[index], values[index]});
  return true;
}

// A move between one register and a vector of its parts.
bool lower_packing(const ptx::Instruction& text, Emitter& out) {
  if (text.opcode != "mov" || text.operands.size() != 2 || text.modifiers.size() != 1) return false;
  const auto whole = integer_type(text.modifiers[0]);
  const bool packs = text.operands[1].kind == Kind::kVector;
  const size_t count = text.operands[packs ? 1 : 0].elements.size();
  if (!whole || whole->bits < 16 || is_compound(text.operands[packs ? 0 : 1]) ||
      (count != 2 && count != 4)) {
    return false;
  }
  const Type part{static_cast<uint8_t>(whole->bits / count)};
  const std::vector<Operand> in = out.sources(std::span(text.operands).subspan(1));
  const std::vector<Register> results = out.destinations(text.operands[0]);
  Operand value = packs ? constant(0) : out.compute(Op::kExtend, *whole, in[0]);
  for (size_t index = 0; index < count; ++index) {
    const Operand shift = constant(static_cast<int64_t>(index) * part.bits);
    if (packs) {
      const Operand bits = out.compute(Op::kExtend, part, in[index]);
      value = out.add(value, out.compute(Op::kShiftLeft, *whole, bits, shift));
    } else {
      out.emit(Compute{results[index], Op::kShiftRight, *whole, {value, shift}});
    }
  }
  if (packs) out.emit(Move{results[0], value});
  return true;
}

// shfl.sync.idx d{|p}, a, lane, width and clamp, mask
bool lower_broadcast(const ptx::Instruction& text, Emitter& out) {
  if (text.opcode != "shfl" || !text.has("sync") || !text.has("idx")) return false;
  const std::vector<Operand> in = out.sources(std::span(text.operands).subspan(1));
  if (in.size() != 4) return false;
  const Operand is_whole = out.compute(Op::kEqual, Type{32}, in[2], constant(31));
  const Operand is_full = out.compute(Op::kEqual, Type{32}, in[3], constant(-1));
  const Operand applies = out.compute(Op::kAnd, kPredicate, is_whole, is_full);
  const Register unknown = out.temporary();
  out.emit(Obscure{unknown, Origin::kExchanged, in});
  const std::vector<Register> results = out.destinations(text.operands[0]);
  out.emit(Broadcast{results[0], applies, in[0], in[1], unknown});
  if (results.size() > 1) out.emit(Obscure{results[1], Origin::kComputed, {unknown}});
  return true;
}

// Of a float, the sign is one bit.
bool lower_magnitude(const ptx::Instruction& text, Emitter& out) {
  const auto type = text.modifiers.size() == 1 ? float_type(text.modifiers[0]) : std::nullopt;
  if (text.opcode != "abs" || !type || text.operands.size() != 2) return false;
  const Operand bits = out.compute(Op::kExtend, {static_cast<uint8_t>(type->bits - 1)},
                                   out.source(text.operands[1]));
  out.emit(Move{out.destination(text.operands[0]), bits});
  return true;
}

Origin origin_of(const ptx::Instruction& instruction) {
  if (!exchanges_registers(instruction)) return Origin::kComputed;
  const bool sees_who_is_active =
      instruction.opcode == "elect" || (!instruction.has("sync") && instruction.opcode != "wmma");
  return sees_who_is_active ? Origin::kScheduling : Origin::kExchanged;
}

void obscure(const ptx::Instruction& instruction, Emitter& emitter) {
  const std::string& opcode = instruction.opcode;
  std::vector<Operand> sources = emitter.sources(std::span(instruction.operands).subspan(1));
  std::vector<Register> results = emitter.destinations(instruction.operands[0]);
  if (opcode == "addc" || opcode == "subc" || opcode == "madc") {
    sources.emplace_back(emitter.carry_flag());
  }
  if (instruction.has("cc")) results.push_back(emitter.carry_flag());
  emitter.obscure_all(results, origin_of(instruction), std::move(sources));
}

}  // namespace

bool lower_arithmetic(const ptx::Instruction& instruction, Emitter& emitter) {
  if (!touches_only_own_registers(instruction.opcode) && !exchanges_registers(instruction))
    return false;
  if (instruction.operands.empty()) return false;
  if (lower_comparison(instruction, emitter) || lower_packing(instruction, emitter)) return true;
  if (lower_broadcast(instruction, emitter) || lower_magnitude(instruction, emitter)) return true;
  auto integer = IntegerInstruction::of(instruction, emitter);
  if (const std::optional<Operand> value = integer ? integer->value() : std::nullopt) {
    emitter.emit(Move{emitter.destination(instruction.operands[0]), *value});
  } else {
    obscure(instruction, emitter);
  }
  return true;
}

}  // namespace reprise::ir
