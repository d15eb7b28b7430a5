#include "analysis/summary/polynomial.h"

#include <algorithm>

namespace reprise::ir {
namespace {

constexpr size_t kMaxTerms = 32;
constexpr size_t kMaxFactors = 6;
// A narrower extension is meant as a remainder.
constexpr uint8_t kIndexBits = 24;

class Expander {
 public:
  // Without `skips`, it is exact.
  Expander(Graph& graph, const std::function<bool(NodeId)>* skips) : graph_(graph), skips_(skips) {}

  const Polynomial& expand(NodeId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    Polynomial result = compute(id);
    graph_.spend(1 + result.terms().size());
    if (result.terms().size() > kMaxTerms || result.order_of_magnitude().first > kMaxFactors)
      result = {{id}, 1};
    return known_[id] = std::move(result);
  }

 private:
  Polynomial compute(NodeId id) {
    const Node node = graph_[id];
    const auto [a, b, c] = node.operands;
    if (node.op == Op::kConstant) return {{}, node.value};
    if (node.op == Op::kAdd || node.op == Op::kMultiply) {
      const Polynomial& left = expand(a);
      return node.op == Op::kAdd ? left + expand(b) : left * expand(b);
    }
    if (skips_ == nullptr) {
      // Equal operands, written in one way, give equal nodes.
      return {
          {node.op == Op::kExtend ? graph_.make(node.op, node.type, expand(a).node(graph_)) : id},
          1};
    }
    if (node.op == Op::kExtend && node.type.bits >= kIndexBits) return expand(a);
    if (node.op == Op::kOr) {
      const Polynomial& left = expand(a);
      return left + expand(b);
    }
    if (node.op == Op::kSelect && *skips_ && (*skips_)(id)) return expand(b);
    if (node.op != Op::kThread || node.value < expression::kThreadInGrid) return {{id}, 1};
    const auto along = [&](Op op, int64_t x) {
      return Polynomial({graph_.leaf(op, x + node.value - expression::kThreadInGrid)}, 1);
    };
    const Polynomial block = along(Op::kThread, expression::kBlockInGrid);
    const Polynomial first = block * along(Op::kShape, expression::kBlockSize);
    return first + along(Op::kThread, expression::kThreadInBlock);
  }

  Graph& graph_;
  const std::function<bool(NodeId)>* skips_;
  std::map<NodeId, Polynomial> known_;
};

}  // namespace

Polynomial Polynomial::exactly(Graph& graph, NodeId id) {
  return Expander(graph, nullptr).expand(id);
}

Polynomial Polynomial::roughly(Graph& graph, NodeId id, const std::function<bool(NodeId)>& skips) {
  return Expander(graph, &skips).expand(id);
}

std::optional<int64_t> Polynomial::constant() const {
  if (terms_.empty()) return 0;
  const auto& [factors, coefficient] = *terms_.rbegin();
  return factors.empty() ? std::optional(coefficient) : std::nullopt;
}

NodeId Polynomial::node(Graph& graph) const {
  NodeId sum = graph.constant(0);
  // The constant comes last, where the graph looks for it.
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    NodeId product = graph.constant(1);
    for (const NodeId factor : term->first) product = graph.multiply(product, factor);
    sum = graph.add(sum, graph.multiply(product, graph.constant(term->second)));
  }
  return sum;
}

std::pair<size_t, uint64_t> Polynomial::order_of_magnitude() const {
  std::pair<size_t, uint64_t> greatest;
  for (const auto& [factors, coefficient] : terms_) {
    const auto bits = static_cast<uint64_t>(coefficient);
    greatest = std::max(greatest, {factors.size(), coefficient < 0 ? -bits : bits});
  }
  return greatest;
}

void Polynomial::add(Factors factors, uint64_t coefficient) {
  const auto term = terms_.try_emplace(std::move(factors)).first;
  term->second = static_cast<int64_t>(term->second + coefficient);
  if (term->second == 0) terms_.erase(term);
}

Polynomial operator+(Polynomial left, const Polynomial& right) {
  for (const auto& [factors, coefficient] : right.terms_) left.add(factors, coefficient);
  return left;
}

Polynomial operator*(const Polynomial& left, const Polynomial& right) {
  Polynomial product;
  for (const auto& [these, a] : left.terms_) {
    for (const auto& [those, b] : right.terms_) {
      Polynomial::Factors factors;
      std::merge(these.begin(), these.end(), those.begin(), those.end(),
                 std::back_inserter(factors));
      product.add(std::move(factors), static_cast<uint64_t>(a) * b);
    }
  }
  return product;
}

bool are_equal(Graph& graph, NodeId left, NodeId right, uint8_t bits) {
  return Polynomial::exactly(graph, graph.low_bits(graph.subtract(left, right), bits)).constant() ==
         0;
}

}  // namespace reprise::ir
