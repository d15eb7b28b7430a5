#include "analysis/summary/references.h"

#include <algorithm>

#include "analysis/summary/polynomial.h"

namespace reprise::ir {
namespace {

constexpr size_t kMaxReferences = 32'768;
// Every allocation begins at a multiple of this.
constexpr int64_t kMostAlignment = 16;

// With `narrow_too`, a term may also be a number too narrow to be the distance between two
// pointers.
bool is_scaled(Graph& graph, NodeId id, bool narrow_too, bool is_factor) {
  graph.spend();
  const Node node = graph[id];
  const auto operand = [&](size_t index, bool as_factor) {
    return is_scaled(graph, node.operands[index], narrow_too && !as_factor, as_factor);
  };
  switch (node.op) {
    case Op::kConstant:
      return !is_factor || (node.value != 1 && node.value != -1);
    case Op::kAdd:
      return operand(0, is_factor) && operand(1, is_factor);
    case Op::kSelect:
      return operand(1, is_factor) && operand(2, is_factor);
    case Op::kMultiply:
      // An index that is known, times a pitch in bytes, is no distance between pointers either.
      if (!is_factor && !graph.is_vague(id) && !graph.constant_of(node.operands[1])) return true;
      return operand(1, true) || operand(0, true);
    case Op::kAnd: {
      // A mask can scale an index that a shift has left in place.
      const int64_t mask = graph.constant_of(node.operands[1]).value_or(-1);
      return (narrow_too && mask >> 32 == 0) || (mask % 2 == 0 && !is_factor && operand(0, false));
    }
    default:
      return narrow_too && !is_factor &&
             (node.op == Op::kCounter || node.op == Op::kThread ||
              (node.op == Op::kExtend && node.type.bits <= 32));
  }
}

bool is_wide_argument(Graph& graph, NodeId id) {
  graph.spend();
  const Node node = graph[id];
  if (node.op == Op::kArgument) return node.type.bits == 64;
  if (node.op != Op::kSelect && node.op != Op::kAdd && node.op != Op::kMultiply) return false;
  return std::ranges::any_of(node.inputs().last(2),
                             [&](NodeId it) { return is_wide_argument(graph, it); });
}

class Finder {
 public:
  Finder(const Kernel& kernel, Graph& graph) : kernel_(kernel), graph_(graph) {}

  void add(const Event& event, std::vector<Reference>& references) {
    const Space space = event.access()->space;
    const bool is_scratch = space == Space::kShared || space == Space::kLocal;
    const NodeId address = is_scratch ? graph_.low_bits(event.address, 32) : event.address;
    std::vector<Reference> found = split(address, event.guard, {event.address});
    // As where an argument says whether a pointer is to a matrix or to a list of them.
    if (found.empty() && !is_scratch)
      found = split(address, event.guard, {.whole_address = event.address, .allows_strays = true});
    for (Reference& reference : found) {
      reference.event = &event;
      if (!is_scratch) {
        Substitution pruned;
        reference.offset = prune(reference.offset, reference.guard, pruned);
      }
      reference.unaligned_offset = reference.offset;
      reference.offset = graph_.add(reference.offset, reference.alignment_shift);
      if (graph_[reference.base].op == Op::kArgument) continue;
      reference.unaligned_offset = reference.offset;
      reference.space = graph_.provenance(reference.base).space;
      reference.variable = graph_.provenance(reference.base).variable;
    }
    if (is_scratch) {
      const auto is_plain = [&](const Reference& it) {
        return it.space == space && ir::is_scaled(graph_, it.offset);
      };
      if (found.empty() || !std::all_of(found.begin(), found.end(), is_plain)) {
        found = {{&event, event.guard, event.address, graph_.constant(0), space}};
      }
    } else if (found.empty()) {
      refuse(event, "has an address that is not an argument or a variable plus an offset");
    }
    for (const Reference& reference : found) {
      if (!is_scratch) check(reference);
      references.push_back(reference);
    }
    if (references.size() > kMaxReferences) refuse(event, "is one too many");
  }

 private:
  // What stays the same while one address is taken apart.
  struct Search {
    NodeId whole_address;
    bool allows_strays = false;  // A path may lack a base if another has one.
  };

  [[noreturn]] void refuse(const Event& event, std::string_view why) const {
    throw NotUnderstood{(event.stored.empty() ? "the load at " : "the store at ") +
                        kernel_.describe(event.instruction->site) + " " + std::string(why)};
  }

  void check(const Reference& reference) {
    const Event& event = *reference.event;
    const bool is_constant = reference.space == Space::kConstant;
    const bool loads_constant = event.access()->space == Space::kConstant;
    if (is_constant ? !reference.variable : loads_constant) {
      refuse(event, "is from a constant that cannot be told");
    }
    if (graph_[reference.base].op == Op::kArgument || loads_constant) return;
    if (reference.writes() && (is_constant || reference.space == Space::kArguments))
      refuse(event, "is to read-only memory");
    // Reads are taken to stay in their variable, but writes to one are checked at each launch.
    const bool is_evaluated = reference.space == Space::kGeneric && !reference.reads() &&
                              !graph_.is_vague(reference.offset);
    if (!is_evaluated && !is_scaled(graph_, reference.offset, true, false)) {
      refuse(event, "is at an unbounded offset from a variable");
    }
  }

  // Empty unless every path has a base. Of two arguments in one sum, the earlier is taken: either
  // gives the same addresses.
  std::vector<Reference> split(NodeId address, NodeId guard, Search search) {
    graph_.spend(16);
    const Node node = graph_[address];
    if ((node.op == Op::kArgument && node.type.bits == 64) ||
        graph_.has_origin(address, Origin::kVariable)) {
      return {{nullptr, guard, address, graph_.constant(0)}};
    }
    if (node.op == Op::kSelect) return split_choice(node, guard, search);
    if (const auto change = change_by_mask(node)) {
      std::vector<Reference> found = split(node.operands[0], guard, search);
      if (address != search.whole_address || node.op != Op::kAnd ||
          graph_.constant_of(node.operands[1]) < -kMostAlignment)
        return shifted(std::move(found), *change);
      for (Reference& reference : found) reference.alignment_shift = *change;
      return found;
    }
    if (node.op != Op::kAdd) return {};
    std::array sides{split(node.operands[0], guard, search),
                     split(node.operands[1], guard, search)};
    const size_t side = sides[0].empty() || (!sides[1].empty() && comes_first(sides[1], sides[0]));
    return shifted(std::move(sides[side]), node.operands[1 - side]);
  }

  // Without the sides of selects that the guard rules out, which may be what a register last held.
  NodeId prune(NodeId id, NodeId guard, Substitution& known) {
    Node node = graph_[id];
    const bool is_arithmetic =
        node.op == Op::kAdd || node.op == Op::kMultiply || node.op == Op::kExtend;
    if (!graph_.is_vague(id) || (!is_arithmetic && node.op != Op::kSelect)) return id;
    if (const auto found = known.find(id); found != known.end()) return found->second;
    graph_.spend();
    if (node.op == Op::kSelect) {
      const NodeId where = graph_.both(guard, node.operands[0]);
      if (where == guard || where == Graph::kFalse)
        return known[id] = prune(node.operands[where == guard ? 1 : 2], guard, known);
    }
    for (size_t index = is_arithmetic ? 0 : 1; index < node.inputs().size(); ++index)
      node.operands[index] = prune(node.operands[index], guard, known);
    return known[id] = node == graph_[id] ? id : graph_.make(node);
  }

  std::vector<Reference> shifted(std::vector<Reference> references, NodeId addend) {
    for (Reference& reference : references) reference.offset = graph_.add(reference.offset, addend);
    return references;
  }

  // What is added to an address by aligning it downwards, or by setting some of its low bits.
  std::optional<NodeId> change_by_mask(const Node& node) {
    if ((node.op != Op::kAnd && node.op != Op::kOr) || node.type.bits != 64) return std::nullopt;
    const int64_t mask = graph_.constant_of(node.operands[1]).value_or(INT32_MAX);
    const int64_t bits = node.op == Op::kAnd ? ~mask : mask;
    if (bits < 0 || bits > UINT16_MAX) return std::nullopt;
    const auto low = [&](NodeId id) {
      return graph_.make(Op::kAnd, {}, id, graph_.constant(bits));
    };
    if (node.op == Op::kOr)
      return low(graph_.make(Op::kXor, {}, node.operands[0], graph_.constant(-1)));
    return graph_.subtract(graph_.constant(0), low(node.operands[0]));
  }

  bool comes_first(const std::vector<Reference>& left, const std::vector<Reference>& right) {
    const auto rank = [&](NodeId base) {
      return graph_[base].op == Op::kOpaque ? -1 : graph_[base].value;
    };
    return rank(left.front().base) < rank(right.front().base);
  }

  std::vector<Reference> split_choice(const Node& choice, NodeId guard, Search search) {
    const NodeId condition = choice.operands[0];
    const NodeId if_true = graph_.both(guard, condition);
    const NodeId if_false = graph_.both(guard, graph_.opposite(condition));
    if (if_false == Graph::kFalse) return split(choice.operands[1], guard, search);
    if (if_true == Graph::kFalse) return split(choice.operands[2], guard, search);
    std::vector<Reference> yes = split(choice.operands[1], if_true, search);
    if (yes.empty() && !search.allows_strays) return {};
    std::vector<Reference> no = split(choice.operands[2], if_false, search);
    if (yes.empty() || no.empty()) {
      std::vector<Reference>& some = yes.empty() ? no : yes;
      if (!search.allows_strays || some.empty() || graph_[some[0].base].op != Op::kArgument)
        return {};
      const NodeId anywhere = graph_.opaque({});
      some.push_back({nullptr, yes.empty() ? if_true : if_false, some[0].base, anywhere});
      some.back().is_stray = true;
      return std::move(some);
    }
    if (yes.size() == 1 && no.size() == 1 && yes[0].base == no[0].base) {
      yes[0].guard = guard;
      yes[0].offset = graph_.select(condition, yes[0].offset, no[0].offset);
      return yes;
    }
    yes.insert(yes.end(), no.begin(), no.end());
    return yes;
  }

  const Kernel& kernel_;
  Graph& graph_;
};

class Narrower {
 public:
  Narrower(Graph& graph, NodeId guard) : graph_(graph) {
    for (const auto [id, outcome] : graph.facts(guard)) {
      const Node test = graph[id];
      if (test.op != Op::kLess) continue;
      const NodeId lesser = test.operands[outcome ? 0 : 1];
      const NodeId greater = test.operands[outcome ? 1 : 0];
      const int64_t gap = outcome ? 1 : 0;
      if (graph.is_vague(lesser))
        limits_.emplace(lesser,
                        Limit{Op::kMin, test.type, graph.add(greater, graph.constant(-gap))});
      if (graph.is_vague(greater))
        limits_.emplace(greater,
                        Limit{Op::kMax, test.type, graph.add(lesser, graph.constant(gap))});
    }
  }

  // Keeps the low bits.
  NodeId rewrite(NodeId id, uint8_t bits) {
    if (limits_.empty() || !graph_.is_vague(id)) return id;
    if (const auto known = known_.find({id, bits}); known != known_.end()) return known->second;
    graph_.spend();
    Node node = graph_[id];
    if (node.op == Op::kExtend) node.operands[0] = rewrite(node.operands[0], node.type.bits);
    if (node.op == Op::kAdd || node.op == Op::kMultiply || node.op == Op::kSelect) {
      const size_t first = node.op == Op::kSelect ? 1 : 0;
      for (const size_t index : {first, first + 1})
        node.operands[index] = rewrite(node.operands[index], bits);
    }
    NodeId result = node == graph_[id] ? id : graph_.make(node);
    for (auto [it, end] = limits_.equal_range(id); it != end; ++it) {
      const auto& [op, type, bound] = it->second;
      if (type.bits >= bits && !graph_.is_vague(bound))
        result = graph_.make(op, type, result, bound);
    }
    return known_[{id, bits}] = result;
  }

 private:
  struct Limit {
    Op op;
    Type type;
    NodeId bound;
  };

  Graph& graph_;
  std::multimap<NodeId, Limit> limits_;
  std::map<std::pair<NodeId, uint8_t>, NodeId> known_;
};

}  // namespace

std::vector<Reference> find_references(const Kernel& kernel, Graph& graph,
                                       const std::vector<Event>& events) {
  std::vector<Reference> references;
  Finder finder(kernel, graph);
  for (const Event& event : events) {
    if (event.access() != nullptr && event.guard != Graph::kFalse) finder.add(event, references);
  }
  return references;
}

bool is_scaled(Graph& graph, NodeId offset) { return is_scaled(graph, offset, false, false); }

std::optional<NodeId> far_part(Graph& graph, NodeId offset) {
  const auto is_vague = [&](NodeId id) { return graph.is_vague(id); };
  const Polynomial whole = Polynomial::exactly(graph, offset);
  Polynomial far;
  for (const auto& [factors, coefficient] : whole.terms()) {
    const auto is_far = [&](NodeId id) { return is_wide_argument(graph, id); };
    if (std::ranges::any_of(factors, is_far) && std::ranges::none_of(factors, is_vague))
      far.add(factors, coefficient);
  }
  return far.terms().empty() ? std::nullopt : std::optional(far.node(graph));
}

NodeId narrowed(Graph& graph, NodeId offset, NodeId guard) {
  return graph.is_vague(offset) && graph.is_vague(guard)
             ? Narrower(graph, guard).rewrite(offset, 64)
             : offset;
}

}  // namespace reprise::ir
