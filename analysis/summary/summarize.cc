#include "analysis/summary/summarize.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/summary/arithmetic.h"
#include "analysis/summary/data_flow.h"
#include "analysis/summary/promotion.h"
#include "analysis/summary/publisher.h"

namespace reprise::ir {
namespace {

using Trait = KernelSummary::Access::Trait;

constexpr size_t kMaxAccesses = 1024;
constexpr size_t kMaxNodes = 16'384;

enum class Effort { kThorough, kPlain };

bool is_on_device(const Reference& reference) {
  return reference.space == Space::kGeneric || reference.space == Space::kConstant;
}

class Summarizer {
 public:
  Summarizer(const Kernel& kernel, Graph& graph, const std::vector<Event>& events,
             const std::vector<Reference>& references, Effort effort)
      : kernel_(kernel),
        graph_(graph),
        references_(references),
        effort_(effort),
        read_back_(graph, events),
        flow_(kernel, graph, references, effort == Effort::kThorough ? &read_back_ : nullptr) {}

  KernelSummary run() {
    summary_.sources = kernel_.sources;
    summary_.listing = kernel_.listing;
    summary_.tensor_maps = kernel_.tensor_maps;
    find_first_reads();
    for (const Reference& reference : references_) {
      summary_.deterministic &= commutes(reference);
      if (is_on_device(reference) && reference.writes()) note_write(reference);
    }
    for (const Reference& reference : references_) {
      try {
        if (is_on_device(reference)) add(reference);
      } catch (NotUnderstood& failure) {
        failure.reason += ", at " + kernel_.describe(reference.event->instruction->site);
        throw;
      }
    }
    summary_.deterministic &=
        !flow_.has_origin(flow_.sources_of(outputs_, true), Origin::kScheduling);
    return std::move(summary_);
  }

 private:
  struct Write {
    uint32_t traits = Trait::kWrites;
    NodeId scheduled = Graph::kFalse;  // Where scheduling may choose the bytes.
  };

  // Any two pointers into one space may be the same.
  bool commutes(const Reference& reference) {
    const Access& access = reference.access();
    if (access.update.empty()) return !access.order_matters;
    return updates_.try_emplace(reference.space, access.update).first->second == access.update;
  }

  void find_first_reads() {
    for (const Reference& reference : references_) {
      if (is_on_device(reference) && reference.writes())
        writes_to_[reference.base].push_back(&reference);
    }
    // Memory that is read before anything is written to it is an input, and not worth the search.
    std::map<NodeId, bool> is_output;
    for (const Reference& reference : references_) {
      if (!is_on_device(reference)) continue;
      const bool thorough = is_output.try_emplace(reference.base, !reference.reads()).first->second;
      const auto writes = writes_to_.find(reference.base);
      if (!reference.reads() || writes == writes_to_.end()) continue;
      const NodeId first =
          read_back_.unwritten(reference, writes->second, thorough && effort_ == Effort::kThorough);
      if (first == reference.guard) continue;
      first_reads_[&reference] = first;
      flow_.note_read_back(reference);
    }
  }

  bool is_loaded(NodeId offset) {
    return graph_.is_vague(offset) &&
           flow_.has_origin(flow_.sources_of({offset}, false), Origin::kLoaded);
  }

  void note_write(const Reference& reference) {
    const Nodes steering = flow_.sources_of({reference.guard, reference.offset}, true);
    Write& write = writes_[&reference];
    write.scheduled = graph_.both(reference.guard, flow_.scheduled(steering));
    if (flow_.has_origin(steering, Origin::kLoaded)) write.traits |= Trait::kUnsteady;
    if (is_loaded(reference.offset)) {
      if (is_scaled(graph_, reference.unaligned_offset))
        trusted_.insert(steering.begin(), steering.end());
      // Two threads may scatter to one place.
      summary_.deterministic &= reference.reads();
    }
    const Event& event = *reference.event;
    outputs_.insert(outputs_.end(), event.stored.begin(), event.stored.end());
    outputs_.insert(outputs_.end(), {reference.guard, reference.offset});
    for (const Loop& loop : event.loops) outputs_.push_back(loop.counter);
  }

  void add(const Reference& reference) {
    const std::vector<NodeId>& loaded = reference.event->loaded;
    const bool is_trusted =
        std::any_of(loaded.begin(), loaded.end(), [&](NodeId id) { return trusted_.contains(id); });
    const uint32_t reads = Trait::kReads | (is_trusted ? Trait::kTrusted : 0U);
    if (add_as_whole_variable(reference, reads)) return;
    const bool is_indexed =
        is_loaded(reference.offset) && is_scaled(graph_, reference.unaligned_offset);
    const uint32_t indexed =
        (is_indexed ? Trait::kIndexed : 0U) | (reference.is_stray ? Trait::kStray : 0U);
    if (const auto far = is_indexed ? far_part(graph_, reference.offset) : std::nullopt)
      publish(reference, reference.guard, *far, 1, Trait::kAnchor);
    const auto first = first_reads_.find(&reference);
    const bool all_are_first = reference.reads() && first == first_reads_.end();
    if (first != first_reads_.end()) add_part(reference, first->second, reads | indexed);
    uint32_t traits = indexed | (all_are_first ? reads : 0U);
    if (!reference.writes())
      return add_part(reference, all_are_first ? reference.guard : Graph::kFalse, traits);
    const Write& write = writes_.at(&reference);
    traits |= write.traits;
    if (write.scheduled != reference.guard) add_part(reference, reference.guard, traits);
    add_part(reference, write.scheduled, traits | Trait::kUnsteady | Trait::kScheduled);
  }

  // A table that is only read costs a launch nothing to evaluate in this way.
  bool add_as_whole_variable(const Reference& reference, uint32_t traits) {
    if (!reference.variable || writes_to_.contains(reference.base)) return false;
    const uint64_t size_bytes = kernel_.variables[*reference.variable].size_bytes;
    const bool is_table = reference.space == Space::kConstant || graph_.is_vague(reference.offset);
    if (!is_table || size_bytes == 0 || size_bytes > UINT32_MAX) return false;
    publish(reference, Graph::kTrue, graph_.constant(0), size_bytes, traits);
    return true;
  }

  void add_part(const Reference& reference, NodeId guard, uint32_t traits) {
    if (guard == Graph::kFalse) return;
    publish(reference, guard, narrowed(graph_, reference.offset, reference.guard),
            reference.access().size_bytes, traits);
  }

  void publish(const Reference& reference, NodeId guard, NodeId offset, uint32_t size_bytes,
               uint32_t traits) {
    if (!distinct_.insert({reference.base, guard, offset, size_bytes, traits}).second) return;
    if (distinct_.size() > kMaxAccesses) throw NotUnderstood{"it has too many loads and stores"};
    const Site site = reference.event->instruction->site;
    summary_.accesses.push_back({pointer_of(reference), nodes_.publish(guard),
                                 nodes_.publish(offset), size_bytes, traits, site.line,
                                 site.source});
  }

  uint32_t pointer_of(const Reference& reference) {
    const auto [entry, is_new] = pointers_.try_emplace(reference.base, summary_.pointers.size());
    if (!is_new) return entry->second;
    if (reference.variable) {
      const std::string& name = kernel_.variables[*reference.variable].name;
      summary_.pointers.push_back({0, "the variable " + name, name});
    } else {
      const auto offset = static_cast<uint32_t>(graph_[reference.base].value);
      summary_.pointers.push_back({offset, name_of_argument_at(offset)});
    }
    return entry->second;
  }

  [[nodiscard]] std::string name_of_argument_at(uint32_t offset,
                                                size_t size_bytes = sizeof(DeviceAddress)) const {
    for (const KernelSummary::TensorMap& map : kernel_.tensor_maps) {
      if (map.bounds_offset == offset)
        return "the tensor of " + name_of_argument_at(map.argument_offset, kTensorMapBytes);
    }
    for (size_t index = 0; index < kernel_.arguments.size(); ++index) {
      const Argument& argument = kernel_.arguments[index];
      if (offset < argument.offset || offset >= argument.offset + argument.size_bytes) continue;
      if (argument.size_bytes == size_bytes) return fmt::format("argument {}", index);
      return fmt::format("the member at byte {} of argument {}", offset - argument.offset, index);
    }
    throw NotUnderstood{"it reads a pointer from outside its arguments"};
  }

  const Kernel& kernel_;
  Graph& graph_;
  const std::vector<Reference>& references_;
  Effort effort_;
  ReadBack read_back_;
  DataFlow flow_;
  std::map<NodeId, std::vector<const Reference*>> writes_to_;  // For each base.
  // The guards of the reads that are not always first.
  std::map<const Reference*, NodeId> first_reads_;
  std::map<const Reference*, Write> writes_;
  std::map<Space, std::string> updates_;  // Of the first atomic in each.
  Nodes trusted_;
  std::vector<NodeId> outputs_;
  std::set<std::array<uint32_t, 5>> distinct_;
  std::map<NodeId, uint32_t> pointers_;
  KernelSummary summary_{.unknown_reason = {}, .deterministic = true};
  Publisher nodes_{graph_, summary_.nodes, kMaxNodes};
};

KernelSummary summarize_accesses(Kernel kernel) {
  promote_local_variables(kernel);
  Graph graph;
  const std::vector<Event> events = trace(kernel, graph);
  const std::vector<Reference> references = find_references(kernel, graph, events);
  // The search for what was written before must not cost a kernel its bounds.
  try {
    Graph copy = graph;
    return Summarizer(kernel, copy, events, references, Effort::kThorough).run();
  } catch (const NotUnderstood&) {
    return Summarizer(kernel, graph, events, references, Effort::kPlain).run();
  }
}

}  // namespace

KernelSummary summarize(const std::function<Kernel()>& lower) {
  KernelSummary summary;
  Arithmetic arithmetic;
  try {
    Kernel lowered = lower();
    arithmetic = count_operations(lowered);
    summary = summarize_accesses(std::move(lowered));
  } catch (const NotUnderstood& failure) {
    summary = KernelSummary::unknown(failure.reason);
  }
  summary.arithmetic = std::move(arithmetic);
  return summary;
}

}  // namespace reprise::ir
