// Summaries written by hand, and what they mean: a plain interpreter that visits each thread and
// iteration in turn. It shares no arithmetic with the evaluator.
#pragma once

#include <set>

#include "analysis/footprint/launch_evaluator.h"

namespace reprise::model {

using expression::NodeId;
using expression::Op;
using expression::Type;

constexpr Type kInt{32, 1};
constexpr Type kUnsigned{32, 0};

// Arguments take eight bytes each: kPointers pointers, and then numbers.
constexpr uint32_t kPointers = 3;

class Builder {
 public:
  Builder();

  NodeId make(Op op, Type type, std::array<NodeId, 3> operands = {}, int64_t value = 0);
  NodeId constant(int64_t value) { return make(Op::kConstant, {}, {}, value); }
  NodeId number(uint32_t index) { return make(Op::kArgument, kInt, {}, 8 * (kPointers + index)); }
  NodeId thread(uint32_t which = expression::kThreadInGrid) {
    return make(Op::kThread, {}, {}, which);
  }
  NodeId shape(uint32_t which) { return make(Op::kShape, {}, {}, which); }
  NodeId data() { return make(Op::kOpaque, {}, {}, next_name_++); }
  NodeId counter(NodeId last) { return make(Op::kCounter, {}, {last}, next_name_++); }
  NodeId add(NodeId left, NodeId right) { return make(Op::kAdd, {}, {left, right}); }
  NodeId times(NodeId left, NodeId right) { return make(Op::kMultiply, {}, {left, right}); }
  // The condition `test ? yes : no`.
  NodeId decide(NodeId test, NodeId yes, NodeId no) {
    return make(Op::kDecide, {}, {test, yes, no});
  }
  // The condition that `left < right` and that `also` holds.
  NodeId below(NodeId left, NodeId right, NodeId also = kAlways) {
    return decide(make(Op::kLess, kInt, {left, right}), also, kNever);
  }

  // Of the element at `index`, which is read as `type`. Its line is its number, from 1.
  void access(uint32_t pointer, uint32_t traits, NodeId guard, NodeId index, Type type = kInt,
              uint32_t size_bytes = 4);

  static constexpr NodeId kNever = 0;
  static constexpr NodeId kAlways = 1;
  KernelSummary summary{.unknown_reason = {}, .deterministic = true};

 private:
  int64_t next_name_ = expression::kFirstCounter;
};

struct Touched {
  std::set<uint64_t> read;
  std::set<uint64_t> written;
  // False if only some of the threads or iterations were visited, there being too many.
  bool complete = true;
};

// `data_seed` chooses the values that the summary leaves open.
Touched interpret(const KernelSummary& summary, const LaunchShape& shape,
                  std::span<const int64_t> arguments, uint64_t data_seed);

}  // namespace reprise::model
