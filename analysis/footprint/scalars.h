// The values that all threads of a launch share, as a straight-line program over its arguments and
// shape. Each is what the operations on forms give for constants, at a small part of their cost.
//
// The program has stages. The first runs once for the launch. Each later one has an input that only
// some threads share, and holds the values that depend on it and on no later input.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/footprint/kernel_summary.h"
#include "analysis/footprint/launch_shape.h"

namespace reprise::expression {

class Scalars {
 public:
  using Id = uint32_t;
  using Stage = uint32_t;
  static constexpr Id kZero = 0;
  static constexpr Id kOne = 1;

  struct Value {
    int64_t bits = 0;
    // The device may compute anything, as after a division by zero.
    bool undefined = false;
  };

  explicit Scalars(std::span<const Node> nodes);

  // Empty for a node that depends on a thread, a counter or data.
  [[nodiscard]] std::optional<Id> of(NodeId node) const { return of_nodes_[node]; }
  [[nodiscard]] std::optional<int64_t> constant_of(Id id) const {
    return is_constant_[id] ? std::optional(values_[id].bits) : std::nullopt;
  }
  [[nodiscard]] Stage stage_of(Id id) const { return stages_[id]; }
  [[nodiscard]] Stage stage_count() const { return programs_.size(); }

  // These extend the program. The operands of `node` are ids of scalars.
  Id make(Node node);
  Id constant(int64_t value) { return make({.value = value}); }
  Id add(Id left, Id right);
  Id multiply(Id left, Id right);
  // Returns its input.
  Id add_stage();
  // Ends the program, and leaves in it only what these, a flag for each scalar, are computed from.
  void prune(std::vector<bool> needed);
  [[nodiscard]] size_t size() const { return values_.size(); }

  // `arguments` must hold every kArgument. Allocates nothing.
  void evaluate(const LaunchShape& shape, ByteView arguments);
  // After that, for what was pruned from the first stage.
  void evaluate_rest();
  // After the earlier stages that this one uses.
  void enter(Stage stage, Value input);
  [[nodiscard]] const Value& operator[](Id id) const { return values_[id]; }

 private:
  struct Step {
    Node node;
    Id result;
  };
  struct Program {
    Id input = kZero;
    std::vector<Step> steps;
  };
  using Key = std::tuple<Op, uint8_t, uint8_t, Id, Id, Id, int64_t>;

  std::optional<Id> simplify(const Node& node);

  std::vector<std::optional<Id>> of_nodes_;
  std::vector<Node> definitions_;
  std::map<Key, Id> known_;
  std::vector<bool> is_constant_;
  std::vector<Stage> stages_;
  std::vector<Step> sources_;  // The arguments and sizes.
  std::vector<Program> programs_{1};
  std::vector<Step> rest_;
  std::vector<Value> values_;
};

// A copy of a constant size is one instruction, and of any other a call.
inline uint64_t read_argument(ByteView arguments, size_t offset, size_t size_bytes) {
  if (size_bytes == sizeof(uint32_t)) {
    uint32_t narrow = 0;
    std::memcpy(&narrow, &arguments[offset], sizeof narrow);
    return narrow;
  }
  uint64_t bits = 0;
  if (size_bytes == sizeof bits) {
    std::memcpy(&bits, &arguments[offset], sizeof bits);
  } else {
    std::memcpy(&bits, &arguments[offset], size_bytes);
  }
  return bits;
}

// The low bits of a value, as the type reads them.
constexpr int64_t extend(int64_t value, Type type) {
  const int unused = 64 - type.bits;
  const uint64_t high = static_cast<uint64_t>(value) << unused;
  return type.is_signed != 0 ? static_cast<int64_t>(high) >> unused
                             : static_cast<int64_t>(high >> unused);
}

// What an operation other than a leaf or a counter gives for these operands.
[[nodiscard]] Scalars::Value value_of(const Node& node,
                                      const std::array<Scalars::Value, 3>& operands);

// For kFloatLess and kFloatEqual. Undefined for a subnormal operand, which the device may flush.
[[nodiscard]] Scalars::Value compare_floats(const Node& node, int64_t left, int64_t right);

}  // namespace reprise::expression
