// A cell is some of a launch's threads and loop iterations: a space, and the thread indices and
// loop counters as forms over it. Splitting a cell neither loses nor adds any of them.
#pragma once

#include <vector>

#include "analysis/footprint/form.h"
#include "analysis/footprint/launch_shape.h"
#include "analysis/footprint/scalars.h"

namespace reprise::expression {

class Cell {
 public:
  // All the threads. Bit v of `variables` says that thread variable v will be asked for.
  Cell(const LaunchShape& shape, uint64_t variables);

  [[nodiscard]] const Space& space() const { return space_; }
  // False if it has iterations that may not happen.
  [[nodiscard]] bool is_exact() const { return exact_; }
  // How often it, or a cell that it came from, was split by a guess.
  [[nodiscard]] int guesses() const { return guesses_; }
  [[nodiscard]] std::optional<Form> value_of(uint32_t variable) const;

  [[nodiscard]] bool can_grant(const Wish& wish) const;
  // Becomes the first part, and appends the second, if there is one, to `others`.
  void grant(const Wish& wish, std::vector<Cell>& others);

 private:
  struct Binding {
    uint32_t variable;
    int64_t origin;
    std::array<int64_t, kDimensions> slopes;
  };
  static constexpr size_t kMaxBindings = 12;

  [[nodiscard]] size_t free_dimension() const;
  Binding& bind_to_new_dimension(uint32_t variable, uint64_t extent);
  void resize(size_t dimension, uint64_t first, uint64_t extent);
  std::span<Binding> bindings() { return {bindings_.data(), binding_count_}; }

  Space space_;
  std::array<Binding, kMaxBindings> bindings_{};
  size_t binding_count_ = 0;
  int guesses_ = 0;
  bool exact_ = true;
};

// The values of a summary's nodes over one cell after another.
class CellEvaluator {
 public:
  // Both must outlive it.
  CellEvaluator(std::span<const Node> nodes, const Scalars& scalars);

  // Bit v is set if the node depends on variable v. The last bit stands for all later ones too.
  [[nodiscard]] uint64_t variables_of(NodeId id) const { return slots_[id].variables; }

  // After the scalars have been evaluated.
  void start_launch() { launch_started_at_ = ++now_; }
  // The cell is referred to until it is replaced.
  void start_cell(const Cell& cell);
  const Form& value(NodeId id);
  // Holds its values where the guard is 1. The guard's comparisons bound the nodes that they test.
  Form value_given(NodeId id, NodeId guard);

 private:
  struct Slot {
    Form form;
    uint64_t variables = 0;
    uint64_t computed_at = 0;
  };

  // Where a guard holds, the node, read as the type, is in the interval.
  struct Fact {
    NodeId id;
    Type type;
    Interval values;
  };

  void learn(NodeId id, Type type, Interval values);
  void learn(const Node& test, bool outcome);
  Form given_facts(NodeId id, uint8_t bits);
  Form compute(NodeId id);
  Form counter(const Node& node);
  Form select(const Node& node);

  std::span<const Node> nodes_;
  const Scalars& scalars_;
  std::vector<Slot> slots_;
  const Cell* cell_ = nullptr;
  uint64_t launch_started_at_ = 0;
  uint64_t now_ = 0;
  std::array<Fact, 16> facts_;
  size_t fact_count_ = 0;
  int visits_left_ = 0;
};

}  // namespace reprise::expression
