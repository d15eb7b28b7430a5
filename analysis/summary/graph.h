// Builds the expressions of one kernel. Equal expressions get equal ids.
//
// Conditions are reduced ordered decision diagrams, so the condition where two paths meet again is
// exactly that before they parted. Anything here throws NotUnderstood once its budget is spent.
#pragma once

#include <map>
#include <unordered_map>

#include "analysis/summary/ir.h"

namespace reprise::ir {

using expression::Node;
using expression::NodeId;

// What is known of a kOpaque node.
struct Provenance {
  Origin origin = Origin::kComputed;
  std::vector<NodeId> values;    // That it is computed from.
  std::vector<NodeId> controls;  // That only choose among such values.
  // For Origin::kVariable. Without a variable, it is some address in that space.
  Space space = Space::kGeneric;
  std::optional<uint32_t> variable;
};

// A test that has the same outcome wherever some condition holds.
struct Fact {
  NodeId test;
  bool outcome;
};

// Maps nodes to what replaces them. Substituting adds the nodes that it has seen.
using Substitution = std::unordered_map<NodeId, NodeId>;

class Graph {
 public:
  static constexpr NodeId kFalse = 0;
  static constexpr NodeId kTrue = 1;
  // A deeper value becomes opaque. This leaves room for the conditions built on top of values.
  static constexpr uint32_t kMaxValueDepth = expression::kMaxDepth - 50;

  Graph();

  // By value, since making a node may move the others.
  Node operator[](NodeId id) const { return nodes_[id]; }
  [[nodiscard]] NodeId size() const { return nodes_.size(); }
  [[nodiscard]] std::optional<int64_t> constant_of(NodeId id) const;
  Provenance& provenance(NodeId opaque) { return provenances_[nodes_[opaque].value]; }
  [[nodiscard]] bool has_origin(NodeId id, Origin origin) const;
  // Whether it is computed from an opaque node.
  [[nodiscard]] bool is_vague(NodeId id) const { return (flags_[id] & kVague) != 0; }
  // Whether it is known to be the same in all threads of a block.
  [[nodiscard]] bool is_uniform(NodeId id) const { return flags_[id] == 0; }
  void spend(size_t work = 1);

  NodeId make(Node node);
  NodeId make(Op op, Type type, NodeId left, NodeId right = 0) {
    return make({op, type, 0, {left, right}});
  }
  NodeId leaf(Op op, int64_t value) { return intern({.op = op, .value = value}); }
  NodeId constant(int64_t value) { return intern({.value = value}); }
  NodeId opaque(Provenance provenance);
  NodeId add(NodeId left, NodeId right);
  NodeId subtract(NodeId left, NodeId right) { return add(left, multiply(right, constant(-1))); }
  NodeId multiply(NodeId left, NodeId right);
  NodeId select(NodeId condition, NodeId if_true, NodeId if_false);
  // Something with the same low bits, and without extensions that do not affect them.
  NodeId low_bits(NodeId id, uint8_t bits);
  NodeId substitute(NodeId id, Substitution& substitution);

  [[nodiscard]] bool is_condition(NodeId id) const;
  // The lowest bit of any value, as a condition.
  NodeId truth(NodeId id);
  NodeId less(Type type, NodeId left, NodeId right) {
    return truth(make(Op::kLess, type, left, right));
  }
  NodeId at_most(Type type, NodeId left, NodeId right) { return opposite(less(type, right, left)); }
  // These take and give conditions.
  NodeId choose(NodeId condition, NodeId if_true, NodeId if_false);
  NodeId both(NodeId left, NodeId right) { return choose(left, right, kFalse); }
  NodeId either(NodeId left, NodeId right) { return choose(left, kTrue, right); }
  NodeId opposite(NodeId condition) { return choose(condition, kFalse, kTrue); }
  bool implies(NodeId premise, NodeId condition) { return both(premise, condition) == premise; }
  std::vector<Fact> facts(NodeId condition);
  // Agrees with `condition` wherever `given` holds, and is usually simpler.
  NodeId assuming(NodeId condition, NodeId given);

 private:
  enum Flag : uint8_t { kVague = 1, kPerThread = 2 };
  struct Hash {
    size_t operator()(const Node& node) const;
  };

  NodeId intern(Node node);
  NodeId make_typed(Node node);
  NodeId assume_anew(NodeId condition, NodeId given);
  std::optional<NodeId> make_logical(const Node& node);
  std::optional<NodeId> recognize_sum(NodeId term, NodeId other);
  [[nodiscard]] NodeId first_test(NodeId condition) const;
  [[nodiscard]] NodeId branch(NodeId condition, NodeId test, bool outcome) const;

  std::vector<Node> nodes_;
  std::vector<uint8_t> flags_;  // For each node.
  std::vector<Provenance> provenances_;
  std::unordered_map<Node, NodeId, Hash> ids_;
  std::map<std::array<NodeId, 3>, NodeId> choices_;
  std::map<std::pair<NodeId, uint8_t>, NodeId> low_bits_;
  std::map<std::pair<NodeId, NodeId>, NodeId> assumed_;
  size_t work_ = 0;
};

}  // namespace reprise::ir
