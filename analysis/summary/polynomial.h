// Expressions multiplied out, modulo 2^64, so that terms can cancel and strides can be read off.
#pragma once

#include <functional>

#include "analysis/summary/graph.h"

namespace reprise::ir {

class Polynomial {
 public:
  using Factors = std::vector<NodeId>;  // Sorted.

  Polynomial() = default;
  Polynomial(Factors factors, int64_t coefficient) { add(std::move(factors), coefficient); }

  // Has the node's value.
  static Polynomial exactly(Graph& graph, NodeId id);
  // What the programmer is likely to have meant: nothing wraps around, and setting bits adds them.
  // Good only for guesses. Of a select that `skips`, one side is taken.
  static Polynomial roughly(Graph& graph, NodeId id, const std::function<bool(NodeId)>& skips = {});

  [[nodiscard]] const std::map<Factors, int64_t>& terms() const { return terms_; }
  [[nodiscard]] std::optional<int64_t> constant() const;
  [[nodiscard]] NodeId node(Graph& graph) const;
  // A guess at which of two strides is the shorter.
  [[nodiscard]] std::pair<size_t, uint64_t> order_of_magnitude() const;

  void add(Factors factors, uint64_t coefficient);
  friend Polynomial operator+(Polynomial left, const Polynomial& right);
  friend Polynomial operator*(const Polynomial& left, const Polynomial& right);
  friend Polynomial operator-(const Polynomial& left, const Polynomial& right) {
    return left + right * Polynomial({}, -1);
  }

 private:
  std::map<Factors, int64_t> terms_;  // No coefficient is 0.
};

// True only if the low bits of the two are the same.
[[nodiscard]] bool are_equal(Graph& graph, NodeId left, NodeId right, uint8_t bits);

}  // namespace reprise::ir
