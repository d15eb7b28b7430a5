#include "analysis/explain/condition.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/explain/bounds.h"
#include "analysis/explain/extent.h"

namespace reprise::explain {
namespace {

using Access = KernelSummary::Access;
using Accesses = std::vector<const Access*>;
using Words = std::vector<std::string>;

// Steps of search: for one extent, for all of a kernel's, and for its guards.
constexpr int64_t kExtentSteps = 30'000;
constexpr int64_t kKernelSteps = 60'000;
constexpr int64_t kGuardSteps = 400'000;
// More would not be read.
constexpr size_t kMaxPointers = 48;
constexpr size_t kMaxEscapes = 3;

bool has(const Access& access, Access::Trait trait) { return (access.traits & trait) != 0; }

// "a, b or c".
std::string listed(const Words& words, std::string_view comma, std::string_view last) {
  std::string text;
  for (size_t index = 0; index < words.size(); ++index) {
    if (index > 0) text += index + 1 == words.size() ? last : comma;
    text += words[index];
  }
  return text;
}

class Explainer {
 public:
  Explainer(const KernelSummary& summary, const ArgumentNames& names, const Guards& guards,
            std::vector<Sample> samples)
      : summary_(summary),
        names_(names),
        guards_(guards),
        vocabulary_{summary.nodes, guards, names},
        samples_(std::move(samples)),
        reads_(summary.pointers.size()),
        writes_(summary.pointers.size()) {
    for (const Access& access : summary.accesses) {
      if (has(access, Access::kReads)) reads_[access.pointer].push_back(&access);
      if (has(access, Access::kWrites)) writes_[access.pointer].push_back(&access);
      if (has(access, Access::kWrites)) all_writes_.push_back(&access);
    }
  }

  Explanation run() {
    for (uint32_t pointer = 0; pointer < writes_.size(); ++pointer) {
      if (writes_[pointer].empty()) continue;
      if (!settle_own_reads(pointer) || !settle_scheduling(pointer)) {
        return {Idempotency::kNever, {}, reason_};
      }
    }
    // In the samples no two pointers meet, so the clauses so far must explain every refusal.
    const auto refused = std::ranges::find(samples_, Verdict::kNotIdempotent, &Sample::verdict);
    if (refused != samples_.end() && clauses_.empty()) return left_to_launches(refused->reason);
    if (writes_.size() > kMaxPointers) return left_to_launches("it has too many pointers to list");
    for (uint32_t pointer = 0; pointer < writes_.size(); ++pointer) {
      if (!writes_[pointer].empty()) settle_other_reads(pointer);
    }
    if (clauses_.empty()) return {Idempotency::kAlways, {}, why_always()};
    for (const AtomId id : supposed_) clauses_.push_back(vocabulary_.atoms[id].name + " >= 0");
    return {Idempotency::kConditional, clauses_, reason_};
  }

  static Explanation left_to_launches(std::string reason) {
    return {Idempotency::kConditional, {"its launch is judged so"}, std::move(reason)};
  }

 private:
  [[nodiscard]] std::string name(uint32_t pointer) const {
    const KernelSummary::Pointer& it = summary_.pointers[pointer];
    return is_variable(pointer) ? demangled(it.symbol) : names_.at(it.argument_offset);
  }
  [[nodiscard]] bool is_variable(uint32_t pointer) const {
    return !summary_.pointers[pointer].symbol.empty();
  }
  [[nodiscard]] std::string place(const Access& access) const {
    const std::string& source = summary_.sources[access.source];
    return source.empty() ? place_in(summary_.listing, access.line) : source;
  }

  [[nodiscard]] std::string why_always() const {
    if (all_writes_.empty()) return "it writes no global memory";
    const bool reads = std::ranges::any_of(reads_, [](const Accesses& it) { return !it.empty(); });
    return reads ? "it writes nothing that it reads" : "it reads nothing from global memory first";
  }

  void note_overwrite(const Access& write, const Access& read, const char* verb) {
    reason_ = fmt::format("writes through {} ({}) {} what it reads through {} ({})",
                          name(write.pointer), place(write), verb, name(read.pointer), place(read));
  }

  void add_clause(const Words& alternatives) {
    const std::string any = listed(alternatives, " or ", " or ");
    const std::string clause = alternatives.size() > 1 ? "(" + any + ")" : any;
    if (std::ranges::find(clauses_, clause) == clauses_.end()) clauses_.push_back(clause);
  }

  bool can_happen(const Accesses& accesses, const Outcomes& given) {
    return std::ranges::any_of(accesses, [&](const Access* access) {
      return guards_.can_be(true, access->guard, given, guard_budget_);
    });
  }

  // Outcomes of tests of the arguments, each of which rules out the access.
  Outcomes stoppers(const Access& access) {
    Outcomes found;
    for (const auto& [test, needed] :
         guards_.needs(access.guard, {}, guard_budget_).value_or(Outcomes())) {
      if (guards_.is_uniform(test) && !guards_.text(test, !needed, names_).empty()) {
        found[test] = !needed;
      }
    }
    return found;
  }

  // Sets of outcomes that rule out all the accesses, and still let the kernel write something.
  std::vector<Outcomes> escapes(const Accesses& accesses) {
    std::vector<Outcomes> found;
    if (accesses.empty()) return found;
    for (const auto& outcome : stoppers(*accesses.front())) {
      const Outcomes alone{outcome};
      if (!can_happen(accesses, alone) && can_happen(all_writes_, alone)) found.push_back(alone);
    }
    if (!found.empty()) return found;
    Outcomes together;
    for (const Access* access : accesses) {
      for (const auto& outcome : stoppers(*access)) {
        Outcomes more = together;
        more.insert(outcome);
        if (can_happen({access}, together) && can_happen(all_writes_, more)) together = more;
      }
    }
    if (!can_happen(accesses, together) && together.size() <= kMaxEscapes)
      found.push_back(together);
    return found;
  }

  // Nothing if one of them always holds.
  [[nodiscard]] std::optional<Words> texts(const std::vector<Outcomes>& ways) const {
    Words alternatives;
    for (const Outcomes& way : ways) {
      if (way.empty()) return std::nullopt;
      const Outcomes opposite{{way.begin()->first, !way.begin()->second}};
      if (way.size() == 1 && std::ranges::find(ways, opposite) != ways.end()) return std::nullopt;
      Words parts;
      for (const auto& [test, outcome] : way) parts.push_back(guards_.text(test, outcome, names_));
      const std::string all = listed(parts, " and ", " and ");
      const std::string text = parts.size() > 1 ? "(" + all + ")" : all;
      if (std::ranges::find(alternatives, text) == alternatives.end()) alternatives.push_back(text);
    }
    alternatives.resize(std::min(alternatives.size(), kMaxEscapes));
    return alternatives;
  }

  [[nodiscard]] bool was_ever_idempotent(uint32_t pointer) const {
    return std::ranges::any_of(samples_, [&](const Sample& sample) {
      return sample.verdict == Verdict::kIdempotent && sample.written[pointer];
    });
  }

  const std::optional<Extent>& extent(uint32_t pointer, Access::Trait trait) {
    const auto [entry, is_new] = extents_.try_emplace({pointer, trait});
    if (!is_new || is_indexed(pointer, trait) || steps_left_ <= 0) return entry->second;
    Budget budget(kExtentSteps);
    entry->second = extent_of(summary_, pointer, trait, samples_, vocabulary_, budget);
    steps_left_ -= kExtentSteps - budget.left();
    return entry->second;
  }

  [[nodiscard]] bool is_indexed(uint32_t pointer, Access::Trait trait) const {
    return std::ranges::any_of((trait == Access::kReads ? reads_ : writes_)[pointer],
                               [](const Access* it) { return has(*it, Access::kIndexed); });
  }

  std::string bytes_text(uint32_t pointer, Access::Trait trait) {
    if (const std::optional<Extent>& range = extent(pointer, trait)) {
      supposed_.insert(range->supposed.begin(), range->supposed.end());
      return fmt::format("{}[{}, {})", name(pointer), vocabulary_.atoms.text(range->begin),
                         vocabulary_.atoms.text(range->end));
    }
    if (is_indexed(pointer, trait)) return "the allocation of " + name(pointer);
    return vague_text(pointer, trait);
  }

  [[nodiscard]] std::string vague_text(uint32_t pointer, Access::Trait trait) const {
    return fmt::format("what it {} through {}", trait == Access::kReads ? "reads" : "writes",
                       name(pointer));
  }

  // A write and a read through the pointer that the evaluator always finds to meet.
  std::optional<std::pair<const Access*, const Access*>> collision(uint32_t pointer) {
    for (const Access* write : writes_[pointer]) {
      const auto needs = guards_.needs(write->guard, {}, guard_budget_);
      for (const Access* read : reads_[pointer]) {
        const bool meet = write->offset == read->offset || has(*write, Access::kIndexed) ||
                          has(*read, Access::kIndexed);
        if (meet && needs && can_happen({read}, *needs)) return std::pair(write, read);
      }
    }
    return std::nullopt;
  }

  // 1 if the extents read and written through the pointer are always apart, -1 if they are never
  // apart in a sample, and otherwise 0.
  int compare_extents(uint32_t pointer) {
    const std::optional<Extent>& written = extent(pointer, Access::kWrites);
    const std::optional<Extent>& read = extent(pointer, Access::kReads);
    if (!written || !read) return -1;
    const std::array gaps{read->begin - written->end, written->begin - read->end};
    Facts facts(vocabulary_.atoms, guard_budget_);
    bool was_apart = false;
    for (const Polynomial& gap : gaps) {
      if (written->supposed.empty() && read->supposed.empty() &&
          facts.proves(gap, Facts::Suppose::kNothing)) {
        return 1;
      }
      was_apart |= std::ranges::any_of(samples_, [&](const Sample& sample) {
        return sample.written[pointer] && sample.read[pointer] &&
               vocabulary_.atoms.value(gap, sample.shape, sample.arguments) >= 0;
      });
    }
    return was_apart ? 0 : -1;
  }

  // False if no condition keeps the kernel from overwriting what it reads through this pointer.
  bool settle_own_reads(uint32_t pointer) {
    if (reads_[pointer].empty()) return true;
    std::vector<Outcomes> ways = escapes(reads_[pointer]);
    for (Outcomes& way : escapes(writes_[pointer])) ways.push_back(std::move(way));
    std::optional<Words> alternatives = texts(ways);
    if (!alternatives) return true;
    const auto pair = collision(pointer);
    if (pair && (!alternatives->empty() || !was_ever_idempotent(pointer))) {
      note_overwrite(*pair->first, *pair->second, "overwrite");
      if (!alternatives->empty()) add_clause(*alternatives);
      return !alternatives->empty();
    }
    const int order = compare_extents(pointer);
    if (order > 0) return true;
    const auto bytes = [&](Access::Trait trait) {
      return order == 0 ? bytes_text(pointer, trait) : vague_text(pointer, trait);
    };
    alternatives->push_back(bytes(Access::kWrites) + " does not overlap " + bytes(Access::kReads));
    add_clause(*alternatives);
    note_overwrite(*writes_[pointer].front(), *reads_[pointer].front(), "may overwrite");
    return true;
  }

  // False if no condition keeps scheduling from choosing what is written through this pointer.
  bool settle_scheduling(uint32_t pointer) {
    Accesses scheduled = writes_[pointer];
    std::erase_if(scheduled, [](const Access* it) { return !has(*it, Access::kScheduled); });
    if (scheduled.empty()) return true;
    std::optional<Words> alternatives = texts(escapes(scheduled));
    if (!alternatives) return true;
    reason_ = fmt::format("which bytes it writes through {} ({}) may depend on scheduling",
                          name(pointer), place(*scheduled.front()));
    if (alternatives->empty() && !was_ever_idempotent(pointer)) return false;
    if (alternatives->empty()) {
      alternatives->push_back("scheduling does not choose " + vague_text(pointer, Access::kWrites));
    }
    add_clause(*alternatives);
    return true;
  }

  void settle_other_reads(uint32_t pointer) {
    const auto bytes = [&](uint32_t which, Access::Trait trait) {
      return is_variable(which) ? name(which) : bytes_text(which, trait);
    };
    Words others;
    Words without_range;  // They come last, where they cannot be misread.
    for (uint32_t other = 0; other < reads_.size(); ++other) {
      if (other == pointer || reads_[other].empty()) continue;
      if (is_variable(pointer) && is_variable(other)) continue;
      const std::string text = bytes(other, Access::kReads);
      (text.ends_with(')') ? others : without_range).push_back(text);
      if (reason_.empty()) {
        note_overwrite(*writes_[pointer].front(), *reads_[other].front(), "may overwrite");
      }
    }
    others.insert(others.end(), without_range.begin(), without_range.end());
    if (others.empty()) return;
    add_clause(
        {bytes(pointer, Access::kWrites) + " does not overlap " + listed(others, ", ", " or ")});
  }

  const KernelSummary& summary_;
  const ArgumentNames& names_;
  const Guards& guards_;
  Vocabulary vocabulary_;
  std::vector<Sample> samples_;
  std::vector<Accesses> reads_;  // For each pointer.
  std::vector<Accesses> writes_;
  Accesses all_writes_;
  std::map<std::pair<uint32_t, uint32_t>, std::optional<Extent>> extents_;
  int64_t steps_left_ = kKernelSteps;
  Budget guard_budget_{kGuardSteps};
  Words clauses_;
  std::set<AtomId> supposed_;
  std::string reason_;
};

}  // namespace

std::string_view name_of(Idempotency idempotency) {
  constexpr std::array kNames{"always", "conditional", "never", "unknown"};
  return kNames[static_cast<size_t>(idempotency)];
}

std::string Explanation::condition() const {
  return clauses.empty() ? std::string(name_of(idempotency)) : listed(clauses, ", and ", ", and ");
}

Explanation explain(const KernelSummary& summary, const ArgumentNames& names) {
  if (!summary.unknown_reason.empty()) return {.reason = summary.unknown_reason};
  const Guards guards(summary.nodes);
  if (std::string why = without_bound(summary, guards); !why.empty()) return {.reason = why};
  std::vector<Sample> samples = sample_launches(summary);
  if (std::ranges::count(samples, Verdict::kUnknown, &Sample::verdict) == std::ssize(samples)) {
    return Explainer::left_to_launches("its arguments must agree in a way that no sample did");
  }
  try {
    return Explainer(summary, names, guards, std::move(samples)).run();
  } catch (const TooHard&) {
    return Explainer::left_to_launches("its guards are too involved to put into words");
  }
}

}  // namespace reprise::explain
