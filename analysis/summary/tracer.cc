#include "analysis/summary/tracer.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/summary/conjecture.h"
#include "analysis/summary/control_flow.h"
#include "analysis/summary/induction.h"
#include "analysis/summary/liveness.h"
#include "analysis/summary/lookup.h"
#include "analysis/summary/polynomial.h"
#include "analysis/summary/reciprocals.h"

namespace reprise::ir {
namespace {

constexpr NodeId kUnset = UINT32_MAX;
constexpr int64_t kLanes = 32;

// Conditions are relative to the start of the current iteration of the innermost loop.
struct Path {
  NodeId condition = Graph::kTrue;
  std::vector<NodeId> values;  // Of the lasting registers.
};

struct Scope {
  const std::vector<uint32_t>& blocks;
  int depth = 0;  // 0 for the whole kernel, and otherwise a loop.
  std::vector<Path> repeats;
  std::vector<std::pair<uint32_t, Path>> exits;
};

class Tracer {
 public:
  Tracer(const Kernel& kernel, Graph& graph, bool counts_operations)
      : counts_operations_(counts_operations),
        kernel_(kernel),
        graph_(graph),
        blocks_(find_blocks(kernel)),
        arrivals_(blocks_.size()),
        liveness_(kernel, blocks_),
        registers_(kernel.registers.size(), kUnset),
        arguments_(graph.opaque({.origin = Origin::kVariable, .space = Space::kArguments})) {
    for (uint32_t index = 0; index < kernel.variables.size(); ++index) {
      variables_.push_back(graph_.opaque({.origin = Origin::kVariable,
                                          .space = kernel.variables[index].space,
                                          .variable = index}));
    }
  }

  std::vector<Event> run() {
    std::vector<uint32_t> all(blocks_.size());
    std::iota(all.begin(), all.end(), 0);
    Scope scope{all};
    try {
      run(scope, {Graph::kTrue, std::vector(lasting_.size(), kUnset)});
    } catch (NotUnderstood& failure) {
      failure.reason += ", at " + kernel_.describe(site_);
      throw;
    }
    return std::move(events_);
  }

 private:
  void run(Scope& scope, Path entry) {
    arrivals_[scope.blocks.front()].push_back(std::move(entry));
    for (const uint32_t index : scope.blocks) {
      if (arrivals_[index].empty()) continue;
      Path path = merge(std::exchange(arrivals_[index], {}));
      const bool is_own_header = scope.depth > 0 && index == scope.blocks.front();
      if (blocks_[index].loop.empty() || is_own_header) {
        run_block(scope, blocks_[index], std::move(path));
      } else {
        run_loop(scope, blocks_[index].loop, path);
      }
    }
  }

  void send(Scope& scope, uint32_t target, Path path) {
    if (path.condition == Graph::kFalse) return;
    graph_.spend(path.values.size() / 16);
    for (size_t slot = 0; slot < path.values.size(); ++slot) {
      if (!liveness_.is_live(target, slot)) path.values[slot] = kUnset;
    }
    if (scope.depth > 0 && target == scope.blocks.front()) {
      scope.repeats.push_back(std::move(path));
    } else if (std::binary_search(scope.blocks.begin(), scope.blocks.end(), target)) {
      arrivals_[target].push_back(std::move(path));
    } else {
      scope.exits.emplace_back(target, std::move(path));
    }
  }

  // A program may not use a register on a path that has not set it.
  NodeId pick(NodeId condition, NodeId if_true, NodeId if_false) {
    if (if_true == kUnset || if_false == kUnset) return std::min(if_true, if_false);
    return graph_.select(condition, if_true, if_false);
  }

  Path merge(std::vector<Path> paths) {
    Path merged = std::move(paths.back());
    paths.pop_back();
    for (const Path& path : paths) {
      merged.condition = graph_.either(merged.condition, path.condition);
      if (path.values == merged.values) continue;
      const NodeId taken = graph_.assuming(path.condition, merged.condition);
      for (size_t slot = 0; slot < lasting_.size(); ++slot) {
        merged.values[slot] = pick(taken, path.values[slot], merged.values[slot]);
      }
    }
    return merged;
  }

  std::vector<size_t> slots_written_in(const std::vector<uint32_t>& loop) {
    std::set<size_t> slots;
    for (const uint32_t index : loop) {
      graph_.spend((blocks_[index].end - blocks_[index].begin) / 8);
      for (uint32_t position = blocks_[index].begin; position < blocks_[index].end; ++position) {
        for (const Register written : uses_of(kernel_.instructions[position]).written) {
          const auto slot = std::lower_bound(lasting_.begin(), lasting_.end(), written.index);
          if (slot != lasting_.end() && *slot == written.index &&
              liveness_.is_live(loop.front(), slot - lasting_.begin()))
            slots.insert(slot - lasting_.begin());
        }
      }
    }
    return {slots.begin(), slots.end()};
  }

  void run_loop(Scope& outer, const std::vector<uint32_t>& loop, const Path& entry) {
    const NodeId first_node = graph_.size();
    const size_t first_event = events_.size();
    const std::vector<size_t> slots = slots_written_in(loop);
    Path start{Graph::kTrue, entry.values};
    for (const size_t slot : slots) start.values[slot] = graph_.opaque({});
    Scope scope{loop, outer.depth + 1};
    const NodeId outer_history = history_;
    const NodeId history = history_ = graph_.opaque({Origin::kCarried});
    run(scope, start);
    history_ = outer_history;

    const Path again =
        scope.repeats.empty() ? Path{Graph::kFalse, start.values} : merge(std::move(scope.repeats));
    graph_.provenance(history).controls = {outer_history, entry.condition, again.condition};
    std::vector<CarriedValue> carried;
    for (const size_t slot : slots) {
      carried.push_back(
          {start.values[slot], {}, again.values[slot], kernel_.registers[lasting_[slot]].bits});
      if (entry.values[slot] != kUnset) carried.back().initial = entry.values[slot];
    }
    const uint32_t number = next_counter_++;
    LoopSolution solution = solve_loop(graph_, first_node, carried, again.condition, number);
    const Loop closed{number, solution.counter, first_node,
                      outer.depth == 0 ? entry.condition : Graph::kTrue};
    Conjectures conjectures(graph_, first_node, solution, next_counter_++);
    close_events(first_event, closed, entry.condition, solution.in_any_iteration, conjectures);
    leave_loop(outer, scope, entry.condition, solution.in_last_iteration);
  }

  // Makes the events from `first` on stand for all iterations of their loop.
  void close_events(size_t first, const Loop& loop, NodeId entered, Substitution& in_any_iteration,
                    Conjectures& conjectures) {
    const auto add = [&](Event event, Substitution& substitution, NodeId condition) {
      graph_.spend(1 + event.loops.size() + event.loaded.size() + event.stored.size());
      event.address = graph_.substitute(event.address, substitution);
      event.guard = graph_.both(graph_.both(entered, condition),
                                graph_.substitute(event.guard, substitution));
      for (Loop& inner : event.loops)
        inner.counter = graph_.substitute(inner.counter, substitution);
      event.loops.insert(event.loops.begin(), loop);
      events_.push_back(std::move(event));
    };
    std::vector<Event> open(std::make_move_iterator(events_.begin() + first),
                            std::make_move_iterator(events_.end()));
    events_.resize(first);
    for (Event& event : open) {
      const auto split = counts_operations_ ? std::nullopt : conjectures.split(event);
      if (split) {
        event.is_conjecture = true;
        // A write must not be taken as certain, and must keep all that it depends on.
        const NodeId perhaps =
            event.stored.empty()
                ? Graph::kTrue
                : graph_.truth(graph_.opaque({Origin::kCarried, {}, {event.address, event.guard}}));
        add(event, *split->in_any_iteration, perhaps);
      }
      add(std::move(event), in_any_iteration, split ? split->may_fail : Graph::kTrue);
    }
  }

  // An execution that completes leaves by some exit, so the last one needs no test.
  void leave_loop(Scope& outer, Scope& loop, NodeId remaining, Substitution& in_last_iteration) {
    for (auto& exit : loop.exits) {
      auto& [target, path] = exit;
      const NodeId taken = &exit == &loop.exits.back()
                               ? Graph::kTrue
                               : graph_.substitute(path.condition, in_last_iteration);
      path.condition = graph_.both(remaining, taken);
      remaining = graph_.both(remaining, graph_.opposite(taken));
      for (NodeId& value : path.values) {
        if (value != kUnset) value = graph_.substitute(value, in_last_iteration);
      }
      send(outer, target, std::move(path));
    }
  }

  void run_block(Scope& scope, const Block& block, Path path) {
    for (size_t slot = 0; slot < lasting_.size(); ++slot) {
      registers_[lasting_[slot]] = path.values[slot];
    }
    for (uint32_t position = block.begin; position < block.end; ++position) {
      const Instruction& instruction = kernel_.instructions[position];
      site_ = instruction.site;
      is_fresh_ = instruction.is_fresh;
      guard_ = instruction.guard ? graph_.truth(get(*instruction.guard)) : Graph::kTrue;
      const size_t known = events_.size();
      execute(instruction, path.condition);
      if (!counts_operations_) continue;
      events_.resize(known);
      if (instruction.operations != 0)
        events_.push_back({&instruction, graph_.both(path.condition, guard_)});
    }
    for (size_t slot = 0; slot < lasting_.size(); ++slot) {
      path.values[slot] = registers_[lasting_[slot]];
    }
    if (block.jump) {
      send(scope, *block.jump, {graph_.both(path.condition, guard_), path.values});
      path.condition = graph_.both(path.condition, graph_.opposite(guard_));
    }
    if (block.next) send(scope, *block.next, std::move(path));
  }

  NodeId get(const Operand& operand) {
    if (const auto* leaf = std::get_if<Leaf>(&operand)) {
      return graph_.make({.op = leaf->op, .type = leaf->type, .value = leaf->value});
    }
    const NodeId value = registers_[std::get<Register>(operand).index];
    return value != kUnset ? value : graph_.opaque({Origin::kScheduling});
  }

  std::vector<NodeId> get(const std::vector<Operand>& operands) {
    std::vector<NodeId> values;
    values.reserve(operands.size());
    for (const Operand& operand : operands) values.push_back(get(operand));
    return values;
  }

  void set(Register to, NodeId value) {
    registers_[to.index] = is_fresh_ ? value : pick(guard_, value, registers_[to.index]);
  }

  void execute(const Instruction& instruction, NodeId condition) {
    const auto compute = [&](const Compute& it) {
      Node node{it.op, it.type};
      for (size_t index = 0; index < node.inputs().size(); ++index) {
        node.operands[index] = get(it.operands[index]);
      }
      set(it.to, reciprocals_.make(node));
    };
    const auto obscure = [&](const Obscure& it) {
      Provenance provenance{it.origin, get(it.sources)};
      // What other threads give depends on which of them have come this way.
      if (it.origin == Origin::kExchanged) {
        provenance.controls = {history_, condition, guard_};
        exchanges_in_step_ &=
            !it.may_meet_broadcast ||
            (history_ == Graph::kTrue && graph_.is_uniform(graph_.both(condition, guard_)));
      }
      set(it.to, graph_.opaque(std::move(provenance)));
    };
    std::visit(
        Overloaded{[&](const Move& it) { set(it.to, get(it.from)); }, compute, obscure,
                   [&](const MultiplyHigh& it) {
                     const NodeId left = get(it.operands[0]);
                     set(it.to, reciprocals_.high_product(it.type, left, get(it.operands[1])));
                   },
                   [&](const Broadcast& it) { set(it.to, broadcast(it)); },
                   [&](const AddressOf& it) { set(it.to, variables_[it.variable]); },
                   [&](const MakeGeneric& it) { set(it.to, generic(it.space, get(it.address))); },
                   [&](const Access& it) { access(instruction, it, condition); },
                   [&](const Barrier&) {
                     events_.push_back({&instruction, graph_.both(condition, guard_)});
                   },
                   [](const Jump&) {}},
        instruction.action);
  }

  NodeId broadcast(const Broadcast& it) {
    const NodeId otherwise = get(it.otherwise);
    const NodeId value = get(it.value);
    const int64_t lane = graph_.constant_of(get(it.lane)).value_or(-1);
    if (!exchanges_in_step_ || get(it.predicate) != Graph::kTrue || lane < 0 || lane >= kLanes ||
        graph_.is_vague(value))
      return otherwise;
    // If the rows of a block are whole warps, the lanes of one differ only in x.
    const NodeId x = graph_.leaf(Op::kThread, expression::kThreadInBlock);
    const NodeId width = graph_.leaf(Op::kShape, expression::kBlockSize);
    const NodeId warp = graph_.make(Op::kDivide, Type{32}, x, graph_.constant(kLanes));
    const NodeId other =
        graph_.add(graph_.multiply(warp, graph_.constant(kLanes)), graph_.constant(lane));
    const NodeId first = graph_.multiply(graph_.leaf(Op::kThread, expression::kBlockInGrid), width);
    Substitution there{
        {x, other},
        {graph_.leaf(Op::kThread, expression::kThreadInGrid), graph_.add(first, other)}};
    const NodeId ragged = graph_.make(Op::kRemainder, Type{32}, width, graph_.constant(kLanes));
    const NodeId is_whole = graph_.less({}, ragged, Graph::kTrue);
    return graph_.select(is_whole, graph_.substitute(value, there), otherwise);
  }

  // A variable's address stands for its generic address too. Any other is no longer followed.
  NodeId generic(Space space, NodeId address) {
    if (space == Space::kArguments) return graph_.add(arguments_, address);
    const NodeId narrow = graph_.low_bits(address, 32);
    const Node sum = graph_[narrow];
    const bool is_offset = sum.op == Op::kAdd && graph_.constant_of(sum.operands[1]);
    const NodeId base = is_offset ? sum.operands[0] : narrow;
    if (graph_.has_origin(base, Origin::kVariable) && graph_.provenance(base).space == space)
      return narrow;
    return graph_.opaque({.origin = Origin::kVariable, .values = {address}, .space = space});
  }

  // Where among the arguments an address is, if it is there.
  std::optional<NodeId> argument_offset(Space space, NodeId address) {
    if (space == Space::kArguments) return address;
    if (space != Space::kGeneric || !has_term(address, arguments_)) return std::nullopt;
    return Polynomial::exactly(graph_, graph_.subtract(address, arguments_)).node(graph_);
  }

  bool has_term(NodeId sum, NodeId term) {
    if (sum == term || !graph_.is_vague(sum) || graph_[sum].op != Op::kAdd) return sum == term;
    graph_.spend();
    return has_term(graph_[sum].operands[0], term) || has_term(graph_[sum].operands[1], term);
  }

  // What a load gives, if more is known than that it is `loaded`.
  NodeId known_value(const Access& access, NodeId address, size_t element, NodeId loaded) {
    if (access.size_bytes != access.loaded.size() * access.element.bits / 8 ||
        !access.stored.empty())
      return loaded;
    address = graph_.add(address,
                         graph_.constant(static_cast<int64_t>(element) * access.element.bits / 8));
    if (const auto offset = argument_offset(access.space, address)) {
      return look_up_argument(graph_, *offset, kernel_.arguments, access.element, loaded);
    }
    if (access.elements_by_offset.empty()) return loaded;
    std::map<int64_t, NodeId> elements;
    for (const auto& [offset, holder] : access.elements_by_offset) elements[offset] = get(holder);
    graph_.spend(elements.size());
    return look_up(graph_, graph_.subtract(address, variables_[access.variable]), elements,
                   access.element, loaded);
  }

  void access(const Instruction& instruction, const Access& access, NodeId condition) {
    Event event{
        &instruction, graph_.both(condition, guard_), get(access.address), {}, get(access.stored)};
    Provenance loaded{Origin::kLoaded, {}, {event.address}};
    if (!access.stored.empty()) loaded.controls.push_back(graph_.opaque({Origin::kScheduling}));
    for (size_t index = 0; index < access.loaded.size(); ++index) {
      event.loaded.push_back(graph_.opaque(loaded));
      const NodeId value = known_value(access, event.address, index, event.loaded.back());
      set(access.loaded[index], graph_.make(Op::kExtend, access.element, value));
    }
    if (access.space != Space::kArguments) events_.push_back(std::move(event));
  }

  bool counts_operations_;
  const Kernel& kernel_;
  Graph& graph_;
  Reciprocals reciprocals_{graph_};
  std::vector<Block> blocks_;
  std::vector<std::vector<Path>> arrivals_;  // For each block.
  Liveness liveness_;
  const std::vector<uint32_t>& lasting_ = liveness_.lasting();
  std::vector<NodeId> registers_;
  NodeId arguments_;               // Their generic address.
  std::vector<NodeId> variables_;  // Their addresses, made before any loop.
  NodeId history_ = Graph::kTrue;  // Depends on all that has led to the current iteration.
  // Whether all threads of a block have made the same exchanges so far, so that those pair up.
  bool exchanges_in_step_ = true;
  Site site_;                    // Of the current instruction.
  NodeId guard_ = Graph::kTrue;  // Of the current instruction.
  bool is_fresh_ = false;        // The same.
  std::vector<Event> events_;
  uint32_t next_counter_ = expression::kFirstCounter;
};

}  // namespace

std::vector<Event> trace(const Kernel& kernel, Graph& graph) {
  return Tracer(kernel, graph, false).run();
}

std::vector<Event> trace_operations(const Kernel& kernel, Graph& graph) {
  return Tracer(kernel, graph, true).run();
}

}  // namespace reprise::ir
