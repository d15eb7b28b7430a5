#include "analysis/summary/ptx_emitter.h"

namespace reprise::ir {

using Kind = ptx::Operand::Kind;

Operand Emitter::add(Operand a, Operand b) {
  const auto* leaf = std::get_if<Leaf>(&b);
  if (leaf != nullptr && leaf->op == Op::kConstant && leaf->value == 0) return a;
  return compute(Op::kAdd, {}, a, b);
}

Operand Emitter::opposite(Operand predicate) {
  return compute(Op::kXor, kPredicate, predicate, constant(1));
}

Register Emitter::obscure(Origin origin, std::vector<Operand> sources) {
  const Register result = temporary();
  emit_always(Obscure{result, origin, std::move(sources)});
  return result;
}

void Emitter::obscure_all(const std::vector<Register>& results, Origin origin,
                          std::vector<Operand> sources) {
  if (results.size() == 1) return emit(Obscure{results[0], origin, std::move(sources)});
  // A result may replace one of the sources.
  const Register all = temporary();
  emit(Obscure{all, origin, std::move(sources)});
  for (const Register result : results) emit(Obscure{result, Origin::kComputed, {all}});
}

Register Emitter::compute(Op op, Type type, Operand a, Operand b, Operand c) {
  const Register result = temporary();
  emit_always(Compute{result, op, type, {a, b, c}});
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

}  // namespace reprise::ir
