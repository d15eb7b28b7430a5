#include "analysis/summary/ptx_arithmetic.h"

#include <algorithm>
#include <map>
#include <set>

namespace reprise::ir {
namespace {

using Kind = ptx::Operand::Kind;

bool touches_only_registers(std::string_view opcode) {
  static const std::set<std::string_view> kOpcodes{
      "abs", "activemask", "add",   "addc", "and",   "bfe",      "bfi",   "bfind", "bmsk", "brev",
      "clz", "cnot",       "cos",   "cvt",  "div",   "copysign", "dp2a",  "dp4a",  "ex2",  "fma",
      "fns", "lg2",        "lop3",  "mad",  "mad24", "madc",     "match", "max",   "min",  "mma",
      "mov", "mul",        "mul24", "neg",  "not",   "or",       "popc",  "prmt",  "rcp",  "redux",
      "rem", "rsqrt",      "sad",   "selp", "set",   "setp",     "shf",   "shfl",  "shl",  "shr",
      "sin", "slct",       "sqrt",  "sub",  "subc",  "szext",    "tanh",  "testp", "vote", "xor"};
  return kOpcodes.contains(opcode);
}

// An instruction on scalar integers, with no modifier that changes its plain meaning.
class IntegerInstruction {
 public:
  static std::optional<IntegerInstruction> of(const ptx::Instruction& text, Emitter& emitter) {
    static const std::set<std::string_view> kPlain{"lo", "hi", "wide", "eq", "ne", "lt",
                                                   "le", "gt", "ge",   "ls", "hs"};
    IntegerInstruction result(text, emitter);
    for (const std::string& modifier : text.modifiers) {
      if (const auto type = integer_type(modifier)) {
        result.types_.push_back(*type);
      } else if (!kPlain.contains(modifier)) {
        return std::nullopt;
      }
    }
    const auto is_compound = [](const ptx::Operand& it) { return !it.elements.empty(); };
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
    if (in_.size() != 3) return std::nullopt;
    if (const auto term = is("mad") ? product() : std::nullopt) return op(Op::kAdd, *term, in_[2]);
    if (is("selp")) return out_.compute(Op::kSelect, types_[0], in_[2], in_[0], in_[1]);
    return is("bfe") ? bit_field() : std::nullopt;
  }

 private:
  IntegerInstruction(const ptx::Instruction& text, Emitter& emitter) : text_(text), out_(emitter) {}

  [[nodiscard]] bool is(std::string_view opcode) const { return text_.opcode == opcode; }
  Operand op(Op op, Operand a, Operand b = {}) { return out_.compute(op, types_.back(), a, b); }
  Operand negative(Operand a) { return op(Op::kMultiply, a, constant(-1)); }
  Operand opposite(Operand a) { return out_.compute(Op::kXor, kPredicate, a, constant(1)); }

  std::optional<Operand> unary() {
    if (is("mov")) return in_[0];
    if (is("neg")) return negative(in_[0]);
    if (is("not")) return op(Op::kXor, in_[0], constant(-1));
    if (is("abs")) return op(Op::kMax, in_[0], negative(in_[0]));
    if (is("cvt")) return out_.compute(Op::kExtend, types_[0], op(Op::kExtend, in_[0]));
    return std::nullopt;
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
    if (is("mul")) return product();
    return is("setp") ? comparison() : std::nullopt;
  }

  std::optional<Operand> product() {
    if (text_.has("lo")) return op(Op::kMultiply, in_[0], in_[1]);
    const Type type = types_.back();
    if (type.bits == 64) return std::nullopt;
    const Operand wide = op(Op::kMultiply, op(Op::kExtend, in_[0]), op(Op::kExtend, in_[1]));
    if (text_.has("wide")) return wide;
    if (!text_.has("hi")) return std::nullopt;
    return out_.compute(Op::kShiftRight, {64, type.is_signed}, wide, constant(type.bits));
  }

  std::optional<Operand> comparison() {
    const auto says = [&](std::string_view word) { return text_.has(word); };
    if (says("eq")) return op(Op::kEqual, in_[0], in_[1]);
    if (says("ne")) return opposite(op(Op::kEqual, in_[0], in_[1]));
    if (says("lo") || says("ls") || says("hi") || says("hs")) types_.back().is_signed = 0;
    if (says("lt") || says("lo")) return op(Op::kLess, in_[0], in_[1]);
    if (says("gt") || says("hi")) return op(Op::kLess, in_[1], in_[0]);
    if (says("ge") || says("hs")) return opposite(op(Op::kLess, in_[0], in_[1]));
    if (says("le") || says("ls")) return opposite(op(Op::kLess, in_[1], in_[0]));
    return std::nullopt;
  }

  std::optional<Operand> bit_field() {
    const ptx::Operand& position = text_.operands[2];
    const ptx::Operand& length = text_.operands[3];
    const Type type = types_.back();
    if (position.kind != Kind::kInteger || length.kind != Kind::kInteger || position.value < 0 ||
        length.value < 1 || length.value > type.bits || position.value > type.bits - length.value) {
      return std::nullopt;
    }
    return out_.compute(Op::kExtend, {static_cast<uint8_t>(length.value), type.is_signed},
                        op(Op::kShiftRight, in_[0], in_[1]));
  }

  const ptx::Instruction& text_;
  Emitter& out_;
  std::vector<Type> types_;
  std::vector<Operand> in_;
};

void obscure(const ptx::Instruction& instruction, Emitter& emitter) {
  const std::string& opcode = instruction.opcode;
  std::vector<Operand> sources = emitter.sources(std::span(instruction.operands).subspan(1));
  std::vector<Register> results = emitter.destinations(instruction.operands[0]);
  if (opcode == "addc" || opcode == "subc" || opcode == "madc") {
    sources.emplace_back(emitter.carry_flag());
  }
  if (instruction.has("cc")) results.push_back(emitter.carry_flag());
  const bool sees_who_is_active =
      opcode == "activemask" ||
      ((opcode == "vote" || opcode == "shfl") && !instruction.has("sync"));
  for (const Register result : results) {
    emitter.emit(
        Obscure{result, sees_who_is_active ? Origin::kScheduling : Origin::kComputed, sources});
    sources.emplace_back(result);  // It may have replaced one of them.
  }
}

}  // namespace

Register Emitter::compute(Op op, Type type, Operand a, Operand b, Operand c) {
  const Register result = temporary();
  emit(Compute{result, op, type, {a, b, c}});
  return result;
}

std::vector<Operand> Emitter::sources(std::span<const ptx::Operand> operands) {
  std::vector<Operand> all;
  for (const ptx::Operand& operand : operands) {
    if (operand.kind != Kind::kVector) {
      all.push_back(source(operand));
      continue;
    }
    for (const ptx::Operand& element : operand.elements) all.push_back(source(element));
  }
  return all;
}

std::vector<Register> Emitter::destinations(const ptx::Operand& operand) {
  if (operand.kind != Kind::kVector && operand.kind != Kind::kPair) return {destination(operand)};
  std::vector<Register> all;
  all.reserve(operand.elements.size());
  for (const ptx::Operand& element : operand.elements) all.push_back(destination(element));
  return all;
}

std::optional<Type> integer_type(std::string_view name) {
  if (name == "pred") return kPredicate;
  for (const uint8_t bits : {8, 16, 32, 64}) {
    if (name.empty() || name.substr(1) != std::to_string(bits)) continue;
    if (name[0] == 's' || name[0] == 'u' || name[0] == 'b') return Type{bits, name[0] == 's'};
  }
  return std::nullopt;
}

bool lower_arithmetic(const ptx::Instruction& instruction, Emitter& emitter) {
  if (!touches_only_registers(instruction.opcode) || instruction.operands.empty()) return false;
  auto integer = IntegerInstruction::of(instruction, emitter);
  if (const std::optional<Operand> value = integer ? integer->value() : std::nullopt) {
    emitter.emit(Move{emitter.destination(instruction.operands[0]), *value});
  } else {
    obscure(instruction, emitter);
  }
  return true;
}

}  // namespace reprise::ir
