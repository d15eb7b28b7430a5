#include "analysis/summary/reciprocals.h"

namespace reprise::ir {
namespace {

// No index is as large.
constexpr int kIndexBits = 48;

}  // namespace

NodeId Reciprocals::high_product(Type type, NodeId left, NodeId right) {
  const NodeId unknown = graph_.opaque({.values = {left, right}});
  const auto multiplier = graph_.constant_of(right);
  if (!multiplier || *multiplier == 0) return unknown;
  const Scaled product{left, static_cast<uint64_t>(*multiplier), 64, type.is_signed != 0};
  const NodeId result =
      product.is_signed && *multiplier < 0 ? unknown : as_quotient(product, unknown);
  if (result == unknown || graph_[result].op == Op::kSelect) products_.emplace(result, product);
  return result;
}

std::optional<Reciprocals::Scaled> Reciprocals::scaled(NodeId id) {
  const auto lacks_top_bit = [](const Scaled& it) {
    return it.is_signed && it.multiplier >> 63 != 0;
  };
  if (const auto found = products_.find(id); found != products_.end()) {
    return lacks_top_bit(found->second) ? std::nullopt : std::optional(found->second);
  }
  const Node sum = graph_[id];
  for (int side = 0; sum.op == Op::kAdd && side < 2; ++side) {
    const auto found = products_.find(sum.operands[side]);
    if (found == products_.end()) continue;
    const auto& [high, product] = *found;
    const NodeId other = sum.operands[1 - side];
    // A multiplier that is too wide for its type is made up for by adding the number.
    if (lacks_top_bit(product) && other == product.number) return product;
    if (!product.is_signed &&
        other ==
            graph_.make(Op::kShiftRight, {}, graph_.subtract(product.number, high), Graph::kTrue)) {
      return Scaled{product.number, product.multiplier + (Wide{1} << 64), 65, false};
    }
  }
  return std::nullopt;
}

// It is number / divisor as long as the multiplier's excess adds up to less than one.
NodeId Reciprocals::as_quotient(const Scaled& scaled, NodeId otherwise) {
  if (scaled.shift > 126) return otherwise;
  const Wide unit = Wide{1} << scaled.shift;
  const Wide divisor = (unit + scaled.multiplier - 1) / scaled.multiplier;
  const Wide excess = divisor * scaled.multiplier - unit;
  if (divisor > INT64_MAX || excess > unit >> kIndexBits) return otherwise;
  const NodeId quotient =
      graph_.make(Op::kDivide, {}, scaled.number, graph_.constant(static_cast<int64_t>(divisor)));
  if (!scaled.is_signed && excess <= unit >> 64) return quotient;
  return graph_.select(graph_.less({}, scaled.number, graph_.constant(int64_t{1} << kIndexBits)),
                       quotient, otherwise);
}

NodeId Reciprocals::make(const Node& node) {
  const NodeId plain = graph_.make(node);
  if (node.op != Op::kShiftRight || node.type.bits != 64 || products_.empty()) return plain;
  const int64_t places = graph_.constant_of(node.operands[1]).value_or(-1);
  auto found = places > 0 && places < 63 ? scaled(node.operands[0]) : std::nullopt;
  if (!found || found->is_signed != (node.type.is_signed != 0)) return plain;
  found->shift += static_cast<int>(places);
  return as_quotient(*found, plain);
}

}  // namespace reprise::ir
