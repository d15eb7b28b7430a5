// Questions about the decision diagrams that guard a summary's accesses.
//
// A test is a node that a diagram branches on. Tests are taken to be independent of each other, so
// a guard that is called possible may not be.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/explain/facts.h"
#include "analysis/explain/names.h"
#include "analysis/footprint/kernel_summary.h"

namespace reprise::explain {

using expression::Node;
using expression::NodeId;
using expression::Op;

// The outcomes of some tests.
using Outcomes = std::map<NodeId, bool>;

class Guards {
 public:
  explicit Guards(const std::vector<Node>& nodes);

  // Whether the node is the same for every thread and iteration, and whatever memory holds.
  [[nodiscard]] bool is_uniform(NodeId id) const { return !varies_[id]; }
  // Whether it depends on something that the summary does not model, such as a loaded value.
  [[nodiscard]] bool is_obscure(NodeId id) const { return obscure_[id]; }

  // Whether the guard can have the value `wanted`.
  [[nodiscard]] bool can_be(bool wanted, NodeId guard, const Outcomes& given, Budget& budget) const;
  // The outcomes that all ways to make the guard hold have in common. Nothing if there is no way.
  [[nodiscard]] std::optional<Outcomes> needs(NodeId guard, const Outcomes& given,
                                              Budget& budget) const;
  // The first test on the way to the guard's value that `given` leaves open.
  [[nodiscard]] NodeId open_test(NodeId guard, const Outcomes& given) const;

  // "beta == 0", for a uniform test. Empty if it is too involved to read.
  [[nodiscard]] std::string text(NodeId test, bool outcome, const ArgumentNames& names) const;

 private:
  [[nodiscard]] std::string operand_text(NodeId id, const ArgumentNames& names, int depth) const;

  const std::vector<Node>& nodes_;
  std::vector<bool> varies_;
  std::vector<bool> obscure_;
};

}  // namespace reprise::explain
