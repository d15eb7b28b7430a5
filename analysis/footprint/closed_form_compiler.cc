#include "analysis/footprint/closed_form_compiler.h"

#include <algorithm>
#include <bit>
#include <set>

#include "analysis/footprint/affine.h"

namespace reprise::expression {
namespace {

using Id = Scalars::Id;
using Test = ClosedForm::Test;
using Values = AffineAlgebra::Values;

class Compiler {
 public:
  Compiler(const KernelSummary& summary, uint64_t variables, Scalars& scalars, size_t& work_left)
      : summary_(summary),
        variables_(variables),
        scalars_(scalars),
        work_left_(work_left),
        algebra_(scalars, form_) {}

  std::optional<ClosedForm> run(std::span<const uint32_t> accesses);

 private:
  // What data does to a node.
  enum class Data : uint8_t {
    kNone,
    kSome,
    kAnything,  // It may have any value.
  };

  [[nodiscard]] const Node& node_at(NodeId id) const { return summary_.nodes[id]; }
  [[nodiscard]] std::optional<int64_t> constant_at(NodeId id) const {
    return node_at(id).op == Op::kConstant ? std::optional(node_at(id).value) : std::nullopt;
  }
  Id pinned(NodeId id) { return algebra_.pin(affine(id)); }
  Affine operand(const Node& node, size_t index) {
    return algebra_.extended(affine(node.operands[index]), node.type);
  }

  Data data_in(NodeId id);
  const Affine& affine(NodeId id);
  Affine derive(NodeId id);
  Affine operate(const Node& node);
  Affine thread(uint32_t which);
  std::optional<Id> most_of(NodeId last, Values& values);
  Affine counter(const Node& node);
  Affine count(const Node& node);
  Affine masked(const Node& node);
  Affine shifted_right(const Node& node);
  Affine by_pinning_operands(Node node);
  Test test(NodeId id);
  uint32_t guard(NodeId id);

  const KernelSummary& summary_;
  uint64_t variables_;
  Scalars& scalars_;
  size_t& work_left_;
  ClosedForm form_;
  AffineAlgebra algebra_;
  std::map<NodeId, Data> data_;
  std::map<NodeId, Affine> affines_;
  std::map<uint32_t, Affine> threads_;
  std::set<int64_t> counters_;
  std::map<NodeId, uint32_t> guards_;
};

auto Compiler::data_in(NodeId id) -> Data {
  const Node& node = node_at(id);
  if (node.op == Op::kOpaque) return Data::kAnything;
  if (node.op == Op::kCounter || scalars_.of(id)) return Data::kNone;
  if (const auto known = data_.find(id); known != data_.end()) return known->second;
  if (work_left_ == 0) {
    algebra_.fail();
    return Data::kAnything;
  }
  --work_left_;
  Data data = Data::kNone;
  for (const NodeId input : node.inputs()) data = std::max(data, data_in(input));
  const auto is_shared = [&](NodeId input) { return scalars_.of(input).has_value(); };
  const bool hands_on = node.op == Op::kAdd || (node.op == Op::kExtend && node.type.bits > 32) ||
                        (node.op == Op::kMultiply && std::ranges::any_of(node.inputs(), is_shared));
  return data_[id] = hands_on ? data : std::min(data, Data::kSome);
}

Affine Compiler::thread(uint32_t which) {
  if (const auto known = threads_.find(which); known != threads_.end()) return known->second;
  const uint32_t axis = which % 3;
  const auto size = [&](uint32_t of) {
    return scalars_.make({.op = Op::kShape, .value = of + axis});
  };
  const auto uses = [&](uint32_t variable) { return (variables_ >> (variable + axis) & 1) != 0; };
  if (which >= kThreadInGrid && (uses(kThreadInBlock) || uses(kBlockInGrid))) {
    const Affine block = algebra_.scaled(thread(kBlockInGrid + axis), size(kBlockSize));
    return algebra_.sum(block, thread(kThreadInBlock + axis));
  }
  const Id count = which >= kThreadInGrid ? scalars_.multiply(size(kBlockSize), size(kGridSize))
                                          : size(which >= kBlockInGrid ? kGridSize : kBlockSize);
  const Id last = scalars_.add(count, scalars_.constant(-1));
  return threads_[which] = algebra_.variable(Scalars::kZero, last, Values::kAll);
}

// A bound on a loop's last iteration. `values` comes to say whether data may end it sooner.
std::optional<Id> Compiler::most_of(NodeId last, Values& values) {
  if (data_in(last) == Data::kNone) return pinned(last);
  values = Values::kSome;
  const Node& node = node_at(last);
  if (node.op != Op::kMin || node.type != Type{}) return std::nullopt;
  const std::optional<Id> one = most_of(node.operands[0], values);
  const std::optional<Id> other = most_of(node.operands[1], values);
  if (!one || !other) return one ? one : other;
  return scalars_.make({.op = Op::kMin, .operands = {*one, *other}});
}

Affine Compiler::counter(const Node& node) {
  // Two nodes for one counter would pass for two variables.
  if (!counters_.insert(node.value).second) return algebra_.fail();
  Values values = Values::kAll;
  const std::optional<Id> last = most_of(node.operands[0], values);
  return last ? algebra_.variable(Scalars::kZero, *last, values) : algebra_.fail();
}

// A loop that runs downwards is mirrored.
Affine Compiler::count(const Node& node) {
  const Type moving{static_cast<uint8_t>(magnitude(node.value)), node.value < 0};
  const Interval kept{std::max(Interval::of(moving).low, Interval::of(node.type).low),
                      std::min(Interval::of(moving).high, Interval::of(node.type).high)};
  const bool rises = node.op == Op::kCountBelow || node.op == Op::kCountAtMost;
  const Id sign = scalars_.constant(rises ? 1 : -1);
  const Id step = scalars_.multiply(
      scalars_.make({Op::kExtend, {moving.bits, 1}, 0, {pinned(node.operands[1])}}), sign);
  const Affine first = algebra_.within(algebra_.extended(affine(node.operands[0]), moving), kept);
  const bool strict = node.op == Op::kCountBelow || node.op == Op::kCountAbove;
  const Affine furthest =
      algebra_.within(algebra_.sum(algebra_.scaled(operand(node, 2), sign),
                                   {scalars_.add(step, scalars_.constant(strict ? -1 : 0))}),
                      {-ClosedForm::kLimit, rises ? kept.high : -kept.low});
  const Id steps =
      algebra_.pin_quotient(algebra_.difference(furthest, algebra_.scaled(first, sign)), step);
  return {scalars_.make({Op::kMax, {64, 1}, 0, {steps, Scalars::kZero}})};
}

// For a mask that is a constant run of bits, or that turns out to be one less than a power of two.
Affine Compiler::masked(const Node& node) {
  for (const size_t side : {0, 1}) {
    const NodeId other = node.operands[1 - side];
    if (!scalars_.of(other) || constant_at(other)) continue;
    const Id mask = scalars_.make({Op::kExtend, {node.type.bits}, 0, {*scalars_.of(other)}});
    const Id unit = scalars_.add(mask, Scalars::kOne);
    const Affine check =
        algebra_.within({scalars_.make({.op = Op::kAnd, .operands = {mask, unit}})}, {0, 0});
    return algebra_.divide(algebra_.sum(affine(node.operands[side]), {.fits = check.fits}), unit)
        .remainder;
  }
  const size_t side = constant_at(node.operands[1]) ? 0 : 1;
  const uint64_t mask = extend(constant_at(node.operands[1 - side]).value_or(0), {node.type.bits});
  const int low = std::countr_zero(mask);
  const int top = 64 - std::countl_zero(mask);
  if (mask == 0 || std::popcount(mask) != top - low || low > 61) return by_pinning_operands(node);
  Affine value = affine(node.operands[side]);
  if (top < node.type.bits && top <= 61) {
    value = algebra_.divide(value, scalars_.constant(int64_t{1} << top)).remainder;
  } else if (top < 64) {
    value = algebra_.extended(value, {static_cast<uint8_t>(top)});
  }
  const Id unit = scalars_.constant(int64_t{1} << low);
  return algebra_.scaled(algebra_.divide(value, unit).quotient, unit);
}

Affine Compiler::shifted_right(const Node& node) {
  const Node& product = node_at(node.operands[0]);
  const int64_t places = constant_at(node.operands[1]).value_or(-1);
  const int64_t m = product.op == Op::kMultiply ? constant_at(product.operands[1]).value_or(0) : 0;
  if (places > 0 && places < node.type.bits && m >= 2 && m < power_of_two(places)) {
    // Compilers divide x by a constant as (x * m) / unit, with m a little above unit / constant.
    const Wide unit = power_of_two(places);
    const Wide divisor = (unit + m - 1) / m;
    const Wide most =
        std::min(Interval::of(node.type).high / m,
                 divisor * m == unit ? Wide{INT64_MAX} : (unit - 1) / (divisor * m - unit));
    if (most >= UINT16_MAX) {
      const Affine x = algebra_.within(affine(product.operands[0]), {0, most});
      return algebra_.divide(x, scalars_.constant(static_cast<int64_t>(divisor))).quotient;
    }
  }
  // The values of a line are too small to tell 62 places from more.
  const Id most = scalars_.constant(std::min<int>(node.type.bits, 62));
  const Id amount = scalars_.make({Op::kMin, {32}, 0, {pinned(node.operands[1]), most}});
  const Id unit = scalars_.make({.op = Op::kShiftLeft, .operands = {Scalars::kOne, amount}});
  return algebra_.divide(operand(node, 0), unit).quotient;
}

Affine Compiler::by_pinning_operands(Node node) {
  for (NodeId& input : std::span(node.operands, operand_count(node.op))) input = pinned(input);
  return {scalars_.make(node)};
}

Affine Compiler::operate(const Node& node) {
  const auto [a, b, c] = node.operands;
  const auto gap = [&] { return algebra_.difference(operand(node, 0), operand(node, 1)); };
  switch (node.op) {
    case Op::kAdd:
      return algebra_.sum(affine(a), affine(b));
    case Op::kMultiply:
      if (affine(a).is_scalar()) return algebra_.scaled(affine(b), affine(a).base);
      return affine(b).is_scalar() ? algebra_.scaled(affine(a), affine(b).base) : algebra_.fail();
    case Op::kExtend:
      if (node.type == Type{1}) return algebra_.divide(affine(a), scalars_.constant(2)).remainder;
      return node.type.bits == 64 ? affine(a) : operand(node, 0);
    case Op::kDivide:
    case Op::kRemainder: {
      const Id divisor = algebra_.pin(operand(node, 1));
      const auto parts =
          algebra_.divide(algebra_.within(operand(node, 0), {0, INT64_MAX}), divisor);
      return node.op == Op::kDivide ? parts.quotient : parts.remainder;
    }
    case Op::kMin:
    case Op::kMax: {
      const size_t first = node.op == Op::kMin ? 0 : 1;
      const Id less = algebra_.is_negative(gap());
      return algebra_.chosen(less, operand(node, first), operand(node, 1 - first));
    }
    case Op::kAnd:
      return masked(node);
    case Op::kOr:
    case Op::kXor: {
      const Affine left = algebra_.extended(affine(a), {node.type.bits});
      return algebra_.disjoint_sum(left, algebra_.extended(affine(b), {node.type.bits}));
    }
    case Op::kShiftLeft:
      return algebra_.scaled(affine(a),
                             scalars_.make({node.op, node.type, 0, {Scalars::kOne, pinned(b)}}));
    case Op::kShiftRight:
      return shifted_right(node);
    case Op::kLess:
      return {algebra_.is_negative(gap())};
    case Op::kEqual: {
      const Affine below{algebra_.is_negative(gap())};
      return algebra_.difference({algebra_.is_negative(algebra_.sum(gap(), algebra_.constant(-1)))},
                                 below);
    }
    case Op::kSelect:
    case Op::kDecide: {
      const Id condition = pinned(a);
      const Affine& yes = affine(b);
      return algebra_.chosen(condition, yes, affine(c));
    }
    default:
      return node.op >= Op::kCountBelow && node.op < Op::kCountUnequal ? count(node)
                                                                       : by_pinning_operands(node);
  }
}

Affine Compiler::derive(NodeId id) {
  if (const auto shared = scalars_.of(id)) return {*shared};
  const Node& node = node_at(id);
  if (algebra_.failed() || data_in(id) == Data::kAnything) return algebra_.fail();
  if (node.op == Op::kThread) return thread(node.value);
  if (node.op == Op::kCounter) return counter(node);
  if (node.op == Op::kExtend && data_in(node.operands[0]) == Data::kAnything) {
    const auto [low, high] = Interval::of(node.type);
    return algebra_.variable(scalars_.constant(static_cast<int64_t>(low)),
                             scalars_.constant(static_cast<int64_t>(high)), Values::kData);
  }
  const bool is_scalar =
      std::ranges::all_of(node.inputs(), [&](NodeId input) { return affine(input).is_scalar(); });
  return is_scalar ? by_pinning_operands(node) : operate(node);
}

const Affine& Compiler::affine(NodeId id) {
  if (const auto known = affines_.find(id); known != affines_.end()) return known->second;
  Affine value = derive(id);
  return affines_[id] = std::move(value);
}

Test Compiler::test(NodeId id) {
  if (data_in(id) != Data::kNone) {
    // Cells may yet decide it, if the data has bounds as in `i < min(n, loaded)`.
    const auto is_free = [&](NodeId input) { return data_in(input) == Data::kAnything; };
    form_.doubts_tests |= std::ranges::none_of(node_at(id).inputs(), is_free);
    return {};
  }
  const Node& node = node_at(id);
  const bool compares =
      (node.op == Op::kLess || node.op == Op::kEqual) &&
      !(affine(node.operands[0]).is_scalar() && affine(node.operands[1]).is_scalar());
  const Affine value =
      compares ? algebra_.difference(operand(node, 0), operand(node, 1)) : affine(id);
  Test made{.kind = compares || !value.is_scalar() ? Test::Kind::kWithin : Test::Kind::kShared,
            .stage = algebra_.stage_of(value),
            .line = algebra_.line(value.terms, value.base),
            .bounds = {0, 0},
            .checks = algebra_.checks(value.fits)};
  if (compares && node.op == Op::kLess) made.bounds = {-4 * ClosedForm::kLimit, -1};
  if (!compares) made.bounds = {1, 4 * ClosedForm::kLimit};
  return made;
}

uint32_t Compiler::guard(NodeId id) {
  if (const auto known = guards_.find(id); known != guards_.end()) return known->second;
  const Node& node = node_at(id);
  if (node.op == Op::kConstant) return node.value != 0 ? ClosedForm::kHolds : ClosedForm::kFails;
  if (node.op != Op::kDecide) algebra_.fail();
  if (algebra_.failed()) return ClosedForm::kFails;
  Test made = test(node.operands[0]);
  made.yes = guard(node.operands[1]);
  made.no = guard(node.operands[2]);
  form_.tests.push_back(std::move(made));
  return guards_[id] = form_.tests.size() - 1;
}

std::optional<ClosedForm> Compiler::run(std::span<const uint32_t> accesses) {
  form_.guard = guard(summary_.accesses[accesses.front()].guard);
  Affine all;
  for (const uint32_t index : accesses) {
    const KernelSummary::Access& access = summary_.accesses[index];
    const bool anywhere = data_in(access.offset) == Data::kAnything;
    const Affine offset = anywhere ? Affine{} : affine(access.offset);
    form_.targets.push_back(
        {index, access.size_bytes, anywhere, algebra_.line(offset.terms, offset.base)});
    form_.stage = std::max(form_.stage, algebra_.stage_of(offset));
    all.fits.insert(all.fits.end(), offset.fits.begin(), offset.fits.end());
  }
  form_.checks = algebra_.checks(std::move(all.fits));
  std::ranges::sort(form_.targets, {},
                    [](const auto& target) { return std::pair(target.offset.sum, target.access); });
  algebra_.finish();
  return algebra_.failed() ? std::nullopt : std::optional(std::move(form_));
}

}  // namespace

std::optional<ClosedForm> compile(const KernelSummary& summary, std::span<const uint32_t> accesses,
                                  uint64_t variables, Scalars& scalars, size_t& work_left) {
  return Compiler(summary, variables, scalars, work_left).run(accesses);
}

}  // namespace reprise::expression
