#include "analysis/footprint/closed_form_compiler.h"

#include <algorithm>

namespace reprise::expression {
namespace {

constexpr size_t kMaxFits = 32;

bool is_choice(const Node& node) { return node.op == Op::kSelect || node.op == Op::kDecide; }

}  // namespace

ClosedFormCompiler::ClosedFormCompiler(const KernelSummary& summary, Scalars& scalars,
                                       ClosedForms& forms)
    : summary_(summary), scalars_(scalars), forms_(forms) {
  for (const Node& node : summary.nodes) {
    if (node.op == Op::kThread && node.value < kThreadInGrid) uses_blocks_[node.value % 3] = true;
    const auto inputs = node.inputs();
    const auto is_data = [&](NodeId id) -> bool { return is_data_[id]; };
    const auto is_plain = [&](NodeId id) { return is_data_[id] || scalars.of(id); };
    bool data = node.op != Op::kCounter && std::any_of(inputs.begin(), inputs.end(), is_data) &&
                std::all_of(inputs.begin(), inputs.end(), is_plain);
    if (is_choice(node)) data &= is_data(inputs[0]) || (is_data(inputs[1]) && is_data(inputs[2]));
    is_data_.push_back(data || node.op == Op::kOpaque);
  }
}

auto ClosedFormCompiler::variable(Scalars::Id first, Scalars::Id last, bool loose)
    -> std::optional<Affine> {
  const auto index = static_cast<uint32_t>(forms_.variables_.size());
  if (index == ClosedForms::kMaxVariables) return std::nullopt;
  forms_.variables_.push_back({first, last});
  forms_.loose_ |= uint64_t{loose} << index;
  return Affine{.terms = {{index, Scalars::kOne}}};
}

auto ClosedFormCompiler::thread(uint32_t which) -> std::optional<Affine> {
  if (const auto known = threads_.find(which); known != threads_.end()) return known->second;
  const uint32_t axis = which % 3;
  const auto size = [&](uint32_t of) {
    return scalars_.make({.op = Op::kShape, .value = of + axis});
  };
  if (which >= kThreadInGrid && uses_blocks_[axis]) {
    const auto block = thread(kBlockInGrid + axis);
    const auto in_block = thread(kThreadInBlock + axis);
    return block && in_block ? sum(scaled(*block, size(kBlockSize)), *in_block) : std::nullopt;
  }
  const Scalars::Id count = which >= kThreadInGrid
                                ? scalars_.multiply(size(kBlockSize), size(kGridSize))
                                : size(which >= kBlockInGrid ? kGridSize : kBlockSize);
  return threads_[which] =
             variable(Scalars::kZero, scalars_.add(count, scalars_.constant(-1)), false);
}

auto ClosedFormCompiler::counter(const Node& node) -> std::optional<Affine> {
  const NodeId last = node.operands[0];
  // Two nodes for one counter would pass for two variables.
  if (!counters_.insert(node.value).second) return std::nullopt;
  if (const auto shared = scalars_.of(last)) return variable(Scalars::kZero, *shared, false);
  const Node& least = summary_.nodes[last];
  if (least.op != Op::kMin || least.type != Type{} || !is_data_[last]) return std::nullopt;
  for (const NodeId bound : least.inputs()) {
    if (const auto shared = scalars_.of(bound)) return variable(Scalars::kZero, *shared, true);
  }
  return std::nullopt;
}

// The number that the low bits of the node stand for.
auto ClosedFormCompiler::extended(NodeId id, Type type) -> std::optional<Affine> {
  std::optional<Affine> form = affine(id);
  if (!form || form->anything) return form;
  if (form->terms.empty() && type.bits <= 32) {
    form->base = scalars_.make({.op = Op::kExtend, .type = type, .operands = {form->base}});
  } else {
    form->fits.emplace_back(id, type.bits, type.is_signed);
  }
  return form;
}

auto ClosedFormCompiler::selected(const Node& node) -> std::optional<Affine> {
  const auto condition = scalars_.of(node.operands[0]);
  if (!condition) return std::nullopt;
  const auto& yes = affine(node.operands[1]);
  const auto& no = affine(node.operands[2]);
  if (!yes || !no || yes->anything || no->anything) return std::nullopt;
  std::optional<Affine> both = sum(*yes, *no);
  if (!both) return both;
  const auto choose = [&](Scalars::Id one, Scalars::Id other) {
    return one == other ? one
                        : scalars_.make({.op = Op::kSelect, .operands = {*condition, one, other}});
  };
  both->base = choose(yes->base, no->base);
  for (ClosedForms::Term& term : both->terms) {
    const auto slope_in = [&](const Affine& form) {
      const auto found = std::ranges::find(form.terms, term.variable, &ClosedForms::Term::variable);
      return found == form.terms.end() ? Scalars::kZero : found->slope;
    };
    term.slope = choose(slope_in(*yes), slope_in(*no));
  }
  return both;
}

auto ClosedFormCompiler::sum(Affine left, const Affine& right) -> std::optional<Affine> {
  if (left.anything || right.anything) return Affine{.anything = true};
  left.base = scalars_.add(left.base, right.base);
  for (const ClosedForms::Term& term : right.terms) {
    const auto at =
        std::ranges::lower_bound(left.terms, term.variable, {}, &ClosedForms::Term::variable);
    if (at != left.terms.end() && at->variable == term.variable) {
      at->slope = scalars_.add(at->slope, term.slope);
    } else {
      left.terms.insert(at, term);
    }
  }
  for (const Fit& fit : right.fits) {
    if (std::ranges::count(left.fits, fit) == 0) left.fits.push_back(fit);
  }
  if (left.terms.size() > Lattice::kMaxStrides || left.fits.size() > kMaxFits) return std::nullopt;
  return left;
}

auto ClosedFormCompiler::scaled(Affine form, Scalars::Id factor) -> Affine {
  form.base = scalars_.multiply(form.base, factor);
  for (ClosedForms::Term& term : form.terms) term.slope = scalars_.multiply(term.slope, factor);
  return form;
}

auto ClosedFormCompiler::derive(NodeId id) -> std::optional<Affine> {
  if (const auto shared = scalars_.of(id)) return Affine{.base = *shared};
  const Node& node = summary_.nodes[id];
  if (node.op == Op::kOpaque) return Affine{.anything = true};
  if (node.op == Op::kThread) return thread(node.value);
  if (node.op == Op::kCounter) return counter(node);
  if (node.op == Op::kSelect) return selected(node);
  if (node.op == Op::kExtend) {
    std::optional<Affine> form = extended(node.operands[0], node.type);
    if (!form || !form->anything || node.type.bits > 32) return form;
    const auto [low, high] = Interval::of(node.type);
    form = variable(scalars_.constant(static_cast<int64_t>(low)),
                    scalars_.constant(static_cast<int64_t>(high)), true);
    if (form) data_variables_ |= uint64_t{1} << form->terms.front().variable;
    return form;
  }
  if (node.op != Op::kAdd && node.op != Op::kMultiply) return std::nullopt;
  const auto& left = affine(node.operands[0]);
  const auto& right = affine(node.operands[1]);
  if (!left || !right) return std::nullopt;
  if (node.op == Op::kAdd) return sum(*left, *right);
  if (const auto factor = scalars_.of(node.operands[1])) return scaled(*left, *factor);
  if (const auto factor = scalars_.of(node.operands[0])) return scaled(*right, *factor);
  return std::nullopt;
}

auto ClosedFormCompiler::affine(NodeId id) -> const std::optional<Affine>& {
  if (const auto known = affines_.find(id); known != affines_.end()) return known->second;
  std::optional<Affine> form = derive(id);
  return affines_[id] = std::move(form);
}

ClosedForms::Line ClosedFormCompiler::line(const Affine& form) {
  Terms& terms = forms_.terms_;
  const auto [entry, is_new] = first_terms_.emplace(form.terms, terms.size());
  if (is_new) {
    terms.insert(terms.end(), form.terms.begin(), form.terms.end());
    if (form.terms.empty()) terms.push_back({});  // So that no other line starts here.
  }
  ClosedForms::Line made{entry->second, static_cast<uint32_t>(form.terms.size()), form.base};
  for (const ClosedForms::Term& term : form.terms) made.variables |= uint64_t{1} << term.variable;
  return made;
}

std::vector<ClosedForms::Check> ClosedFormCompiler::checks(std::vector<Fit> fits) {
  std::ranges::sort(fits);
  fits.erase(std::unique(fits.begin(), fits.end()), fits.end());
  std::vector<ClosedForms::Check> made;
  for (const auto& [id, bits, is_signed] : fits) {
    const auto [low, high] = Interval::of({bits, is_signed});
    made.push_back({line(*affine(id)),
                    {static_cast<int64_t>(std::max<Wide>(low, -ClosedForms::kLimit)),
                     static_cast<int64_t>(std::min<Wide>(high, ClosedForms::kLimit))}});
  }
  std::ranges::sort(made, {}, [](const auto& check) { return check.line.first_term; });
  return made;
}

std::optional<ClosedForms::Test> ClosedFormCompiler::test(NodeId id) {
  using Test = ClosedForms::Test;
  if (const auto shared = scalars_.of(id))
    return Test{.kind = Test::Kind::kShared, .line = {.base = *shared}};
  if (is_data_[id]) return Test{};
  const Node& node = summary_.nodes[id];
  if (node.op != Op::kLess && node.op != Op::kEqual) return std::nullopt;
  const auto left = extended(node.operands[0], node.type);
  const auto right = extended(node.operands[1], node.type);
  if (!left || !right) return std::nullopt;
  const auto difference = sum(*left, scaled(*right, scalars_.constant(-1)));
  if (!difference) return std::nullopt;
  // One node may stand for data of several iterations, so a test of it must narrow nothing.
  const auto is_data = [&](const ClosedForms::Term& term) {
    return data_variables_ >> term.variable & 1;
  };
  if (difference->anything || std::ranges::any_of(difference->terms, is_data)) return Test{};
  const ClosedForms::Bounds negative{-4 * ClosedForms::kLimit, -1};
  return Test{.kind = Test::Kind::kWithin,
              .line = line(*difference),
              .bounds = node.op == Op::kLess ? negative : ClosedForms::Bounds{0, 0},
              .checks = checks(difference->fits)};
}

std::optional<uint32_t> ClosedFormCompiler::guard(NodeId id) {
  if (const auto known = guards_.find(id); known != guards_.end()) return known->second;
  const Node& node = summary_.nodes[id];
  if (node.op == Op::kConstant) return node.value != 0 ? ClosedForms::kHolds : ClosedForms::kFails;
  if (node.op != Op::kDecide) return std::nullopt;
  std::optional<ClosedForms::Test> made = test(node.operands[0]);
  const auto yes = made ? guard(node.operands[1]) : std::nullopt;
  const auto no = yes ? guard(node.operands[2]) : std::nullopt;
  if (!no) return guards_[id] = std::nullopt;
  made->yes = *yes;
  made->no = *no;
  forms_.tests_.push_back(std::move(*made));
  return guards_[id] = forms_.tests_.size() - 1;
}

std::optional<ClosedForms::Id> ClosedFormCompiler::compile(std::span<const uint32_t> accesses) {
  const std::optional<uint32_t> first = guard(summary_.accesses[accesses.front()].guard);
  if (!first) return std::nullopt;
  ClosedForms::Group group{*first};
  std::vector<Fit> fits;
  for (const uint32_t index : accesses) {
    const KernelSummary::Access& access = summary_.accesses[index];
    const std::optional<Affine>& offset = affine(access.offset);
    if (!offset) return std::nullopt;
    group.targets.push_back({index, access.size_bytes, offset->anything, line(*offset)});
    fits.insert(fits.end(), offset->fits.begin(), offset->fits.end());
  }
  group.checks = checks(std::move(fits));
  std::ranges::stable_sort(group.targets, {},
                           [](const auto& target) { return target.offset.first_term; });
  forms_.groups_.push_back(std::move(group));
  return forms_.groups_.size() - 1;
}

}  // namespace reprise::expression
