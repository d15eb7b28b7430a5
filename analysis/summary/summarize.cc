#include "analysis/summary/summarize.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "analysis/summary/tracer.h"

namespace reprise::ir {
namespace {

using Trait = KernelSummary::Access::Trait;
using Nodes = std::unordered_set<NodeId>;

constexpr size_t kMaxAccesses = 1024;
constexpr size_t kMaxNodes = 8192;

// Where the guard holds, an address is base + offset.
struct Target {
  NodeId guard;
  NodeId base;
  NodeId offset;
};

class Summarizer {
 public:
  explicit Summarizer(const Kernel& kernel)
      : kernel_(kernel),
        events_(trace(kernel, graph_)),
        scratch_(graph_.opaque({Origin::kShared})) {}

  KernelSummary run() {
    for (const Event& event : events_) sort_by_target(event);
    for (const auto& [event, target] : managed_) add_access(*event, target);
    for (size_t index = 0; index < managed_.size(); ++index) {
      const std::vector<NodeId>& loaded = managed_[index].first->loaded;
      if (std::any_of(loaded.begin(), loaded.end(),
                      [&](NodeId id) { return trusted_.contains(id); })) {
        summary_.accesses[index].traits |= Trait::kTrusted;
      }
    }
    summary_.deterministic &= !has_origin(sources_of(outputs_, true), Origin::kScheduling);
    return std::move(summary_);
  }

 private:
  [[noreturn]] static void refuse(const Event& event, std::string_view why) {
    throw NotUnderstood{fmt::format("the {} at line {} {}", event.stored.empty() ? "load" : "store",
                                    event.instruction->line, why)};
  }

  bool is(NodeId id, Origin origin) {
    return graph_[id].op == Op::kOpaque && graph_.provenance(id).origin == origin;
  }
  bool has_origin(const Nodes& nodes, Origin origin) {
    return std::any_of(nodes.begin(), nodes.end(), [&](NodeId id) { return is(id, origin); });
  }

  // Everything that the roots are computed from, and perhaps what only chooses between values.
  Nodes sources_of(std::vector<NodeId> pending, bool with_controls) {
    Nodes found;
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      graph_.spend();
      if (!found.insert(id).second) continue;
      const Node node = graph_[id];
      if (node.op == Op::kDecide && !with_controls) continue;
      pending.insert(pending.end(), node.inputs().begin(), node.inputs().end());
      if (node.op != Op::kOpaque) continue;
      const Provenance& from = graph_.provenance(id);
      pending.insert(pending.end(), from.values.begin(), from.values.end());
      if (with_controls) pending.insert(pending.end(), from.controls.begin(), from.controls.end());
    }
    return found;
  }

  // Empty unless every path has a base. Of two arguments in one sum, the earlier is taken: either
  // gives the same addresses.
  std::vector<Target> targets_of(NodeId address) {
    graph_.spend(16);
    const Node node = graph_[address];
    if ((node.op == Op::kArgument && node.type.bits == 64) ||
        is(address, Origin::kScratchAddress) || is(address, Origin::kVariableAddress)) {
      return {{Graph::kTrue, address, graph_.constant(0)}};
    }
    if (node.op == Op::kSelect) return targets_of_choice(node);
    if (node.op != Op::kAdd) return {};
    std::array sides{targets_of(node.operands[0]), targets_of(node.operands[1])};
    const size_t side = sides[0].empty() || (!sides[1].empty() && comes_first(sides[1], sides[0]));
    for (Target& target : sides[side]) {
      target.offset = graph_.add(target.offset, node.operands[1 - side]);
    }
    return sides[side];
  }

  bool comes_first(const std::vector<Target>& left, const std::vector<Target>& right) {
    const auto rank = [&](NodeId base) {
      return graph_[base].op == Op::kOpaque ? -1 : graph_[base].value;
    };
    return rank(left.front().base) < rank(right.front().base);
  }

  std::vector<Target> targets_of_choice(const Node& choice) {
    const NodeId condition = choice.operands[0];
    std::vector<Target> yes = targets_of(choice.operands[1]);
    std::vector<Target> no = targets_of(choice.operands[2]);
    if (yes.empty() || no.empty()) return {};
    if (yes.size() == 1 && no.size() == 1 && yes[0].base == no[0].base) {
      return {{Graph::kTrue, yes[0].base, graph_.select(condition, yes[0].offset, no[0].offset)}};
    }
    for (Target& target : yes) target.guard = graph_.both(target.guard, condition);
    for (Target& target : no) target.guard = graph_.both(target.guard, graph_.opposite(condition));
    yes.insert(yes.end(), no.begin(), no.end());
    return yes;
  }

  // Whether the offset is a constant plus indices times element sizes. With `narrow_too`, a term
  // may also be a number too narrow to be the distance between two pointers.
  bool is_scaled(NodeId id, bool narrow_too, bool is_factor = false) {
    graph_.spend();
    const Node node = graph_[id];
    const auto operand = [&](size_t index, bool as_factor) {
      return is_scaled(node.operands[index], narrow_too && !as_factor, as_factor);
    };
    switch (node.op) {
      case Op::kConstant:
        return !is_factor || (node.value != 1 && node.value != -1);
      case Op::kAdd:
        return operand(0, is_factor) && operand(1, is_factor);
      case Op::kSelect:
        return operand(1, is_factor) && operand(2, is_factor);
      case Op::kMultiply:
        return operand(1, true) || operand(0, true);
      case Op::kAnd:
        return narrow_too && graph_.constant_of(node.operands[1]).value_or(-1) >> 32 == 0;
      default:
        return narrow_too &&
               (node.op == Op::kCounter || (node.op == Op::kExtend && node.type.bits <= 32));
    }
  }

  // Anything read from scratch memory may be anything that was written to it.
  void note_scratch(const Event& event) {
    for (const NodeId loaded : event.loaded) graph_.provenance(loaded).values.push_back(scratch_);
    if (event.stored.empty()) return;
    Provenance& contents = graph_.provenance(scratch_);
    contents.values.insert(contents.values.end(), event.stored.begin(), event.stored.end());
    contents.controls.insert(contents.controls.end(), {event.guard, event.address});
  }

  void sort_by_target(const Event& event) {
    const auto& access = std::get<Access>(event.instruction->action);
    if (event.guard == Graph::kFalse) return;
    summary_.deterministic &= !access.order_matters;
    if (access.space == Space::kScratch) return note_scratch(event);
    const std::vector<Target> targets = targets_of(event.address);
    if (targets.empty()) refuse(event, "has an address that is not an argument plus an offset");
    for (Target target : targets) {
      target.guard = graph_.both(target.guard, event.guard);
      if (graph_[target.base].op == Op::kArgument) {
        managed_.emplace_back(&event, target);
      } else if (!is_scaled(target.offset, true)) {
        refuse(event, "is at an unbounded offset from a variable");
      } else if (is(target.base, Origin::kScratchAddress)) {
        note_scratch(event);
      } else if (!event.stored.empty()) {
        refuse(event, "writes a module variable");
      }
    }
    if (managed_.size() > kMaxAccesses) throw NotUnderstood{"it has too many loads and stores"};
  }

  void add_access(const Event& event, const Target& target) {
    uint32_t traits = event.loaded.empty() ? 0U : Trait::kReads;
    const bool is_loaded = has_origin(sources_of({target.offset}, false), Origin::kLoaded);
    if (is_loaded && is_scaled(target.offset, false)) traits |= Trait::kIndexed;
    if (!event.stored.empty()) {
      const Nodes steering = sources_of({target.guard, target.offset}, true);
      traits |= Trait::kWrites;
      if (has_origin(steering, Origin::kLoaded)) traits |= Trait::kUnsteady;
      if (has_origin(steering, Origin::kScheduling) || has_origin(steering, Origin::kShared)) {
        traits |= Trait::kUnsteady | Trait::kScheduled;
      }
      if ((traits & Trait::kIndexed) != 0) trusted_.insert(steering.begin(), steering.end());
      // Two threads may scatter to one place.
      summary_.deterministic &= !is_loaded || !event.loaded.empty();
      outputs_.insert(outputs_.end(), event.stored.begin(), event.stored.end());
      outputs_.insert(outputs_.end(), {target.guard, target.offset});
    }
    summary_.accesses.push_back({pointer_at(graph_[target.base].value), publish(target.guard),
                                 publish(target.offset),
                                 std::get<Access>(event.instruction->action).size_bytes, traits});
  }

  uint32_t pointer_at(uint32_t offset) {
    auto& pointers = summary_.pointers;
    for (uint32_t index = 0; index < pointers.size(); ++index) {
      if (pointers[index].argument_offset == offset) return index;
    }
    for (size_t index = 0; index < kernel_.arguments.size(); ++index) {
      const Argument& argument = kernel_.arguments[index];
      if (offset < argument.offset || offset >= argument.offset + argument.size_bytes) continue;
      pointers.push_back({offset, argument.size_bytes == sizeof(DeviceAddress)
                                      ? fmt::format("argument {}", index)
                                      : fmt::format("the member at byte {} of argument {}",
                                                    offset - argument.offset, index)});
      return pointers.size() - 1;
    }
    throw NotUnderstood{"it reads a pointer from outside its arguments"};
  }

  NodeId publish(NodeId id) {
    if (const auto known = published_.find(id); known != published_.end()) return known->second;
    Node node = graph_[id];
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      node.operands[index] = publish(node.operands[index]);
    }
    if (summary_.nodes.size() == kMaxNodes) throw NotUnderstood{"its addresses are too complex"};
    summary_.nodes.push_back(node);
    return published_[id] = summary_.nodes.size() - 1;
  }

  const Kernel& kernel_;
  Graph graph_;
  std::vector<Event> events_;
  NodeId scratch_;
  std::vector<std::pair<const Event*, Target>> managed_;
  Nodes trusted_;
  std::vector<NodeId> outputs_;
  Substitution published_;
  KernelSummary summary_{.unknown_reason = {}, .deterministic = true};
};

}  // namespace

KernelSummary summarize(const Kernel& kernel) { return Summarizer(kernel).run(); }

}  // namespace reprise::ir
