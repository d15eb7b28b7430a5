#include "analysis/summary/read_back.h"

#include <algorithm>
#include <set>

#include "analysis/summary/polynomial.h"

namespace reprise::ir {
namespace {

// Each guess that stands is paid for at every launch that has new sizes.
constexpr int kGuessesPerKernel = 1024;
constexpr size_t kMaxWritesSearched = 64;
constexpr Type kSigned{64, 1};
// Strides below this cannot make a block's addresses in shared memory wrap.
constexpr int64_t kMaxSharedStride = 1 << 20;

size_t shared_depth(const Event& a, const Event& b) {
  size_t depth = 0;
  while (depth < std::min(a.loops.size(), b.loops.size()) &&
         a.loops[depth].number == b.loops[depth].number)
    ++depth;
  return depth;
}

bool can_cover(const Reference& write, const Reference& read) {
  return !write.reads() && !write.event->is_conjecture && !write.access().detached &&
         !read.access().detached && write.access().size_bytes >= read.access().size_bytes;
}

// Gives each opaque node from `first_node` on a stranger, for another thread or iteration.
void estrange(Graph& graph, std::vector<NodeId> pending, NodeId first_node,
              Substitution& substitution) {
  std::set<NodeId> seen;
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    graph.spend();
    if (id < first_node || !graph.is_vague(id) || !seen.insert(id).second) continue;
    const Node node = graph[id];
    if (node.op == Op::kOpaque && !substitution.contains(id)) substitution[id] = graph.opaque({});
    pending.insert(pending.end(), node.inputs().begin(), node.inputs().end());
  }
}

// `whole` / `stride` rounded down, if that can be seen from their terms.
std::optional<Polynomial> plain_quotient(const Polynomial& whole, const Polynomial& stride) {
  if (stride.terms().size() != 1) return std::nullopt;
  const auto& [divisors, unit] = *stride.terms().begin();
  if (unit <= 0) return std::nullopt;
  Polynomial quotient;
  for (const auto& [factors, coefficient] : whole.terms()) {
    if (!std::includes(factors.begin(), factors.end(), divisors.begin(), divisors.end()))
      return std::nullopt;
    Polynomial::Factors rest;
    std::set_difference(factors.begin(), factors.end(), divisors.begin(), divisors.end(),
                        std::back_inserter(rest));
    if (!rest.empty() && coefficient % unit != 0) return std::nullopt;
    quotient.add(std::move(rest), coefficient / unit - (coefficient % unit < 0 ? 1 : 0));
  }
  return quotient;
}

// Picks the instance of a write that may have written what a read sees. It has the read's
// iteration of the outermost `kept` loops, and unless `other_thread` its thread too.
class Guess {
 public:
  Guess(Graph& graph, const Reference& write, const Reference& read, size_t kept, bool other_thread)
      : graph_(graph), write_(write), read_(read), kept_(kept), other_thread_(other_thread) {
    const std::vector<Loop>& loops = write.event->loops;
    for (size_t depth = kept; depth < loops.size(); ++depth) add_unknown(loops[depth].counter, {});
    for (int axis = 0; other_thread && axis < 3; ++axis) {
      add_unknown(graph.leaf(Op::kThread, expression::kThreadInBlock + axis),
                  graph.leaf(Op::kShape, expression::kBlockSize + axis));
    }
    Substitution marked = instance();
    offset_ = graph.substitute(write.offset, marked);
    while (solve_for_one()) {
    }
    for (Unknown& unknown : unknowns_) {
      if (!unknown.is_solved) unknown.value = graph.constant(0);
    }
  }

  // The condition that the instance exists, is made, and holds the bytes of the read.
  NodeId is_right() {
    const std::vector<Loop>& loops = write_.event->loops;
    Substitution there = instance();
    std::vector<NodeId> roots{write_.guard, write_.offset};
    for (const Loop& loop : loops) roots.push_back(loop.counter);
    if (!unknowns_.empty())
      estrange(graph_, roots, other_thread_ ? 0 : loops[kept_].first_node, there);
    const NodeId meets = holds_read(graph_.substitute(write_.offset, there));
    if (meets == Graph::kFalse) return meets;
    NodeId right = graph_.substitute(write_.guard, there);
    for (size_t depth = other_thread_ ? 0 : kept_; depth < loops.size(); ++depth) {
      const Node counter = graph_[loops[depth].counter];
      if (counter.op != Op::kCounter) return Graph::kFalse;
      right = graph_.both(right,
                          at_most(iteration(depth), graph_.substitute(counter.operands[0], there)));
    }
    for (const Unknown& unknown : unknowns_) {
      if (unknown.extent)
        right = graph_.both(right, graph_.less({}, unknown.value, *unknown.extent));
    }
    return graph_.both(right, meets);
  }

  [[nodiscard]] NodeId iteration(size_t depth) const {
    return depth < kept_ ? write_.event->loops[depth].counter : unknowns_[depth - kept_].value;
  }

 private:
  struct Unknown {
    NodeId variable;
    NodeId marker;  // Tells the write's variable from the read's.
    NodeId value;
    std::optional<NodeId> extent;
    bool is_solved = false;
  };

  void add_unknown(NodeId variable, std::optional<NodeId> extent) {
    const NodeId marker = graph_.opaque({});
    unknowns_.push_back({variable, marker, marker, extent});
  }

  Substitution instance() {
    Substitution there;
    for (size_t depth = 0; depth < kept_; ++depth) there[iteration(depth)] = iteration(depth);
    for (const Unknown& unknown : unknowns_) {
      there[unknown.variable] = unknown.value;
      if (!unknown.extent) continue;
      const int64_t axis = graph_[unknown.variable].value;
      const NodeId first = graph_.multiply(
          graph_.leaf(Op::kThread, expression::kBlockInGrid + axis), *unknown.extent);
      there[graph_.leaf(Op::kThread, expression::kThreadInGrid + axis)] =
          graph_.add(first, unknown.value);
    }
    return there;
  }

  NodeId at_most(NodeId iteration, NodeId last) {
    const Node node = graph_[iteration];
    if (iteration == Graph::kFalse || (node.op == Op::kCounter && node.operands[0] == last))
      return Graph::kTrue;
    return graph_.at_most({}, iteration, last);
  }

  NodeId holds_read(NodeId written) {
    const int64_t room = write_.access().size_bytes - read_.access().size_bytes;
    const NodeId distance = graph_.subtract(read_.offset, written);
    const Polynomial rough = Polynomial::roughly(graph_, distance);
    if (const auto bytes = rough.constant(); bytes && (*bytes < 0 || *bytes > room))
      return Graph::kFalse;
    // Some multiple of the launch's sizes, as between the steps of an unrolled loop.
    if (!rough.constant() && rough.terms().size() == 1 && is_size(rough.terms().begin()->first))
      return Graph::kFalse;
    return graph_.at_most({}, Polynomial::exactly(graph_, distance).node(graph_),
                          graph_.constant(room));
  }

  bool is_size(const Polynomial::Factors& factors) {
    return std::all_of(factors.begin(), factors.end(),
                       [&](NodeId id) { return graph_[id].op == Op::kShape; });
  }

  bool is_open(NodeId id) {
    if (unknowns_.empty() || id < unknowns_.front().marker || !graph_.is_vague(id)) return false;
    if (const auto known = open_.find(id); known != open_.end()) return known->second;
    const Node node = graph_[id];
    const auto marks = [&](const Unknown& it) { return it.marker == id; };
    return open_[id] = std::any_of(unknowns_.begin(), unknowns_.end(), marks) ||
                       std::any_of(node.inputs().begin(), node.inputs().end(),
                                   [&](NodeId input) { return is_open(input); });
  }

  // The offset is read as a number whose digits are the unknowns. This finds the lowest.
  bool solve_for_one() {
    const auto open = [&](NodeId id) { return is_open(id); };
    if (!is_open(offset_)) return false;
    Polynomial rest = Polynomial::roughly(graph_, read_.offset);
    std::map<NodeId, Polynomial> strides;
    const Polynomial written = Polynomial::roughly(graph_, offset_, open);
    for (const auto& [known, coefficient] : written.terms()) {
      Polynomial::Factors factors = known;
      const auto first = std::find_if(factors.begin(), factors.end(), open);
      if (first == factors.end()) {
        rest = rest - Polynomial(factors, coefficient);
      } else if (const NodeId id = *first;
                 graph_[id].op == Op::kOpaque && std::none_of(first + 1, factors.end(), open)) {
        factors.erase(first);
        strides[id].add(factors, coefficient);
      }
    }
    std::vector<std::pair<NodeId, Polynomial>> digits(strides.begin(), strides.end());
    std::stable_sort(digits.begin(), digits.end(), [](const auto& a, const auto& b) {
      return a.second.order_of_magnitude() < b.second.order_of_magnitude();
    });
    if (digits.empty()) return false;
    Unknown& unknown = *std::find_if(unknowns_.begin(), unknowns_.end(), [&](const Unknown& it) {
      return it.marker == digits[0].first;
    });
    unknown.value = digit(rest, digits[0].second, digits.size() > 1 ? &digits[1].second : nullptr);
    if (unknown.extent)
      unknown.value = graph_.make(Op::kRemainder, kSigned, unknown.value, *unknown.extent);
    unknown.is_solved = true;
    Substitution solved{{unknown.marker, unknown.value}};
    offset_ = graph_.substitute(offset_, solved);
    return true;
  }

  NodeId digit(Polynomial number, Polynomial stride, const Polynomial* next_stride) {
    if (!stride.terms().empty() && stride.terms().rbegin()->second < 0) {
      number = Polynomial() - number;
      stride = Polynomial() - stride;
    }
    if (const auto quotient =
            next_stride == nullptr ? plain_quotient(number, stride) : std::nullopt) {
      return quotient->node(graph_);
    }
    NodeId low = number.node(graph_);
    if (next_stride != nullptr)
      low = graph_.make(Op::kRemainder, kSigned, low, next_stride->node(graph_));
    return graph_.make(Op::kDivide, kSigned, low, stride.node(graph_));
  }

  Graph& graph_;
  const Reference& write_;
  const Reference& read_;
  size_t kept_;
  bool other_thread_;
  std::vector<Unknown> unknowns_;  // The loops, and then the axes.
  NodeId offset_ = 0;              // The write's, with markers for what is not solved.
  std::unordered_map<NodeId, bool> open_;
};

// The condition that the reading thread passes the barrier after that instance of the write.
NodeId is_passed(Graph& graph, const Event& barrier, const Event& write, const Event& read,
                 const Guess& guess) {
  const size_t with_read = shared_depth(barrier, read);
  if (with_read == barrier.loops.size()) return barrier.guard;
  Substitution there;
  for (size_t depth = with_read; depth < barrier.loops.size(); ++depth) {
    there[barrier.loops[depth].counter] =
        depth < shared_depth(barrier, write) ? guess.iteration(depth) : graph.constant(0);
  }
  estrange(graph, {barrier.guard}, barrier.loops[with_read].first_node, there);
  return graph.substitute(barrier.guard, there);
}

// One that suffices alone is the cheapest to evaluate.
NodeId without(Graph& graph, NodeId remaining, const std::vector<NodeId>& cases) {
  const auto suffices = [&](NodeId covered) { return graph.implies(remaining, covered); };
  if (std::any_of(cases.begin(), cases.end(), suffices)) return Graph::kFalse;
  for (const NodeId covered : cases) remaining = graph.both(remaining, graph.opposite(covered));
  return remaining;
}

}  // namespace

ReadBack::ReadBack(Graph& graph, const std::vector<Event>& events)
    : graph_(graph), guesses_left_(kGuessesPerKernel) {
  for (const Event& event : events) {
    if (event.access() == nullptr) barriers_.push_back(&event);
  }
}

NodeId ReadBack::unwritten(const Reference& read, const std::vector<const Reference*>& writes,
                           bool thorough) {
  NodeId remaining = read.guard;
  std::vector<const Reference*> others;
  graph_.spend(writes.size() / 8);
  for (const Reference* write : writes) {
    if (!can_cover(*write, read)) continue;
    const bool is_same = write->event < read.event && write->offset == read.offset &&
                         shared_depth(*write->event, *read.event) == write->event->loops.size();
    if (is_same) remaining = graph_.both(remaining, graph_.opposite(write->guard));
    if (!is_same) others.push_back(write);
  }
  if (!thorough || remaining == Graph::kFalse || writes.size() > kMaxWritesSearched)
    return remaining;
  std::vector<NodeId> cases;
  for (const Reference* write : others) {
    const size_t depth = shared_depth(*write->event, *read.event);
    if (write->event < read.event && guesses_left_-- > 0)
      cases.push_back(Guess(graph_, *write, read, depth, false).is_right());
    if (depth == 0 || guesses_left_-- <= 0) continue;
    Guess earlier(graph_, *write, read, depth - 1, false);
    const NodeId now = read.event->loops[depth - 1].counter;
    const NodeId then = earlier.iteration(depth - 1);
    if (Polynomial::exactly(graph_, graph_.subtract(now, then)).constant().value_or(1) <= 0)
      continue;
    cases.push_back(graph_.both(graph_.less({}, then, now), earlier.is_right()));
  }
  return unwritten_by_block(read, writes, without(graph_, remaining, cases), nullptr);
}

// Only barriers after `last_write` count, if there is one.
NodeId ReadBack::unwritten_by_block(const Reference& read,
                                    const std::vector<const Reference*>& writes, NodeId remaining,
                                    const Event* last_write) {
  if (remaining == Graph::kFalse || barriers_.empty() || !passes_every_barrier(read))
    return remaining;
  std::vector<NodeId> cases;
  for (const Reference* write : writes) {
    auto barrier = std::upper_bound(barriers_.begin(), barriers_.end(),
                                    last_write != nullptr ? last_write : write->event);
    if (barrier == barriers_.end() || *barrier > read.event || !can_cover(*write, read) ||
        guesses_left_-- <= 0)
      continue;
    Guess guess(graph_, *write, read, shared_depth(*write->event, *read.event), true);
    NodeId ordered = Graph::kFalse;
    for (; barrier != barriers_.end() && *barrier < read.event; ++barrier) {
      ordered =
          graph_.either(ordered, is_passed(graph_, **barrier, *write->event, *read.event, guess));
    }
    cases.push_back(graph_.both(ordered, guess.is_right()));
  }
  return without(graph_, remaining, cases);
}

// Barriers pair up by count, not by place. So one orders a write before the read only if the
// reading thread has passed every barrier that any other has passed on the way to it.
bool ReadBack::passes_every_barrier(const Reference& read) {
  const Event& event = *read.event;
  const NodeId reaches = event.loops.empty() ? read.guard : event.loops.front().entry;
  return std::all_of(barriers_.begin(), barriers_.end(), [&](const Event* barrier) {
    graph_.spend();
    if (!std::get<Barrier>(barrier->instruction->action).whole_block) return false;
    if (barrier > &event && shared_depth(*barrier, event) == 0) return true;
    const auto is_uniform = [&](const Loop& loop) { return graph_.is_uniform(loop.counter); };
    if (!std::all_of(barrier->loops.begin(), barrier->loops.end(), is_uniform)) return false;
    Substitution anew;
    if (!barrier->loops.empty())
      estrange(graph_, {barrier->guard}, barrier->loops.front().first_node, anew);
    const NodeId passes = graph_.substitute(barrier->guard, anew);
    Substitution known;
    return graph_.implies(graph_.both(reaches, for_some_thread(passes, known)), passes);
  });
}

// Holds in all threads of a block if the condition holds in any.
NodeId ReadBack::for_some_thread(NodeId condition, Substitution& known) {
  if (graph_.is_uniform(condition)) return condition;
  if (const auto found = known.find(condition); found != known.end()) return found->second;
  const auto [test, if_true, if_false] = graph_[condition].operands;
  const NodeId yes = for_some_thread(if_true, known);
  const NodeId no = for_some_thread(if_false, known);
  return known[condition] = graph_.is_uniform(test) ? graph_.choose(graph_.truth(test), yes, no)
                                                    : graph_.either(yes, no);
}

// The condition that no two threads of a block write the same byte.
NodeId ReadBack::has_one_writer(const Reference& write) {
  std::array<Polynomial, 3> strides;
  const Polynomial offset = Polynomial::exactly(graph_, graph_.low_bits(write.offset, 32));
  for (const auto& [known, coefficient] : offset.terms()) {
    const auto is_uniform = [&](NodeId id) { return graph_.is_uniform(id); };
    Polynomial::Factors factors = known;
    const auto thread = std::find_if_not(factors.begin(), factors.end(), is_uniform);
    if (thread == factors.end()) continue;
    const Node node = graph_[*thread];
    factors.erase(thread);
    if (node.op != Op::kThread || !std::all_of(factors.begin(), factors.end(), is_uniform))
      return Graph::kFalse;
    strides[node.value % 3].add(factors, coefficient);
  }
  std::array axes{0, 1, 2};
  std::stable_sort(axes.begin(), axes.end(), [&](int a, int b) {
    return strides[a].order_of_magnitude() < strides[b].order_of_magnitude();
  });
  NodeId holds = Graph::kTrue;
  NodeId span = graph_.constant(write.access().size_bytes);
  for (const int axis : axes) {
    const NodeId extent = graph_.leaf(Op::kShape, expression::kBlockSize + axis);
    if (!strides[axis].terms().empty()) {
      const NodeId stride = strides[axis].node(graph_);
      holds = graph_.both(holds, graph_.at_most({}, span, stride));
      holds = graph_.both(holds, graph_.less({}, stride, graph_.constant(kMaxSharedStride)));
      span = graph_.multiply(stride, extent);
      continue;
    }
    const NodeId thread = graph_.leaf(Op::kThread, expression::kThreadInBlock + axis);
    const auto is_first = [&](Type type) {
      return graph_.implies(write.guard,
                            graph_.truth(graph_.make(Op::kEqual, type, thread, Graph::kFalse)));
    };
    if (is_first({32, 0}) || is_first({32, 1})) continue;
    holds = graph_.both(holds, graph_.at_most({}, extent, Graph::kTrue));
  }
  return holds;
}

NodeId ReadBack::racing(const Reference& read, const std::vector<const Reference*>& writes) {
  if (writes.empty() || read.writes() || !read.variable) return read.guard;
  Reference all = *writes.front();
  for (const Reference* write : writes) {
    if (write->variable != read.variable || write->offset != all.offset ||
        !can_cover(*write, read) || write->access().size_bytes != all.access().size_bytes ||
        !write->event->loops.empty() || write->event > read.event) {
      return read.guard;
    }
    all.guard = graph_.either(all.guard, write->guard);
  }
  const NodeId unset =
      unwritten_by_block(read, writes, unwritten(read, writes, false), writes.back()->event);
  return graph_.either(unset, graph_.both(read.guard, graph_.opposite(has_one_writer(all))));
}

}  // namespace reprise::ir
