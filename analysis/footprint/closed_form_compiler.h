// Rewrites a summary's guards and offsets as closed forms: affine in the thread indices and loop
// counters, with slopes that are scalars.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "analysis/footprint/closed_form.h"

namespace reprise::expression {

class ClosedFormCompiler {
 public:
  // Adds to the scalars and the forms. All three must outlive it.
  ClosedFormCompiler(const KernelSummary& summary, Scalars& scalars, ClosedForms& forms);

  // The accesses have one guard. Empty if they have no closed form.
  std::optional<ClosedForms::Id> compile(std::span<const uint32_t> accesses);

 private:
  using Terms = std::vector<ClosedForms::Term>;
  // A node that must be within the range of the type, for its extension to change nothing.
  using Fit = std::tuple<NodeId, uint8_t, uint8_t>;
  struct Affine {
    bool anything = false;
    Scalars::Id base = Scalars::kZero;
    Terms terms;
    std::vector<Fit> fits;
  };

  const std::optional<Affine>& affine(NodeId id);
  std::optional<Affine> derive(NodeId id);
  std::optional<Affine> variable(Scalars::Id first, Scalars::Id last, bool loose);
  std::optional<Affine> thread(uint32_t which);
  std::optional<Affine> counter(const Node& node);
  std::optional<Affine> extended(NodeId id, Type type);
  std::optional<Affine> selected(const Node& node);
  std::optional<Affine> sum(Affine left, const Affine& right);
  Affine scaled(Affine form, Scalars::Id factor);
  ClosedForms::Line line(const Affine& form);
  std::vector<ClosedForms::Check> checks(std::vector<Fit> fits);
  std::optional<uint32_t> guard(NodeId id);
  std::optional<ClosedForms::Test> test(NodeId id);

  const KernelSummary& summary_;
  Scalars& scalars_;
  ClosedForms& forms_;
  std::vector<bool> is_data_;  // Of each node: only data decides it.
  uint64_t data_variables_ = 0;
  std::array<bool, 3> uses_blocks_{};
  std::map<NodeId, std::optional<Affine>> affines_;
  std::map<uint32_t, std::optional<Affine>> threads_;
  std::set<int64_t> counters_;
  std::map<Terms, uint32_t> first_terms_;
  std::map<NodeId, std::optional<uint32_t>> guards_;
};

}  // namespace reprise::expression
