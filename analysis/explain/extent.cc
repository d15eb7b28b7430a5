#include "analysis/explain/extent.h"

#include <algorithm>
#include <tuple>

namespace reprise::explain {
namespace {

using Access = KernelSummary::Access;
using Suppose = Facts::Suppose;

constexpr size_t kMaxCandidates = 12;
constexpr size_t kMaxReadableBytes = 90;

// A case, with the constant offsets of all the accesses that share it.
struct Span {
  Case place;
  int64_t begin;
  int64_t end;
};

std::vector<Span> spans_of(const KernelSummary& summary, uint32_t pointer, Access::Trait trait,
                           Vocabulary& vocabulary, Budget& budget) {
  std::map<std::pair<NodeId, NodeId>, Sample::Hull> groups;
  for (const Access& access : summary.accesses) {
    if (access.pointer != pointer || (access.traits & trait) == 0) continue;
    const Node& sum = summary.nodes[access.offset];
    const Node& addend = summary.nodes[sum.op == Op::kAdd ? sum.operands[1] : access.offset];
    const bool is_shifted = sum.op == Op::kAdd && addend.op == Op::kConstant &&
                            addend.value == static_cast<int32_t>(addend.value);
    const int64_t begin = is_shifted ? addend.value : 0;
    const Sample::Hull own{begin, begin + access.size_bytes};
    Sample::Hull& hull =
        groups.try_emplace({access.guard, is_shifted ? sum.operands[0] : access.offset}, own)
            .first->second;
    hull = {std::min(hull.begin, own.begin), std::max(hull.end, own.end)};
  }
  std::vector<Span> spans;
  for (const auto& [key, hull] : groups) {
    for (Case& place : cases_of(key.first, key.second, vocabulary, budget)) {
      spans.push_back({std::move(place), hull.begin, hull.end});
    }
  }
  return spans;
}

// Finds the end of an extent or, with a sign of -1, the negative of its beginning.
class EdgeFinder {
 public:
  EdgeFinder(std::vector<Span>& spans, int64_t sign, Atoms& atoms)
      : spans_(spans), sign_(sign), atoms_(atoms) {}

  void add_sample(const Sample& sample, Sample::Hull hull) {
    seen_.emplace_back(&sample, sign_ > 0 ? hull.end : -hull.begin);
  }

  Polynomial find(std::set<AtomId>& supposed) {
    const std::vector<Polynomial> all = candidates();
    for (const Polynomial& candidate : all) {
      if (holds_all({candidate}, supposed)) return candidate;
    }
    for (size_t second = 1; second < all.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        if (!holds_all({all[first], all[second]}, supposed)) continue;
        const Atom both{.kind = sign_ > 0 ? Atom::Kind::kMax : Atom::Kind::kMin,
                        .left = all[first] * sign_,
                        .right = all[second] * sign_};
        return atoms_.make(both) * sign_;
      }
    }
    throw TooHard{};
  }

 private:
  [[nodiscard]] Polynomial edge(const Span& span) const {
    return (span.place.offset + (sign_ > 0 ? span.end : span.begin)) * sign_;
  }

  // A bound must be short, and exact for some launch.
  [[nodiscard]] bool is_worth_reading(const Polynomial& bound) const {
    return atoms_.text(bound).size() <= kMaxReadableBytes &&
           std::any_of(seen_.begin(), seen_.end(),
                       [&](const auto& seen) { return value(bound, *seen.first) == seen.second; });
  }

  // Those in the arguments alone come first, then the closest.
  std::vector<Polynomial> candidates() {
    std::vector<Polynomial> all;
    if (sign_ < 0) all.emplace_back(0);
    for (const Span& span : spans_) {
      for (Polynomial& bound : Facts(span.place.facts).upper_bounds(edge(span), Suppose::kSigns)) {
        const bool is_new = std::find(all.begin(), all.end(), bound) == all.end();
        if (is_new && is_worth_reading(bound)) all.push_back(std::move(bound));
      }
    }
    const auto rank = [&](const Polynomial& bound) {
      double distance = 0;
      for (const auto& [sample, reached] : seen_) {
        distance += std::abs(static_cast<double>(value(bound, *sample)) - reached);
      }
      return std::tuple(atoms_.count(bound, Atom::Kind::kShape) > 0, distance,
                        atoms_.count(bound, Atom::Kind::kQuotient), bound.terms.size());
    };
    std::vector<std::pair<decltype(rank(0)), size_t>> order;
    order.reserve(all.size());
    for (size_t index = 0; index < all.size(); ++index) order.emplace_back(rank(all[index]), index);
    std::sort(order.begin(), order.end());
    order.resize(std::min(order.size(), kMaxCandidates));
    std::vector<Polynomial> best;
    best.reserve(order.size());
    for (const auto& entry : order) best.push_back(all[entry.second]);
    return best;
  }

  [[nodiscard]] int64_t value(const Polynomial& bound, const Sample& sample) const {
    return atoms_.value(bound, sample.shape, sample.arguments);
  }

  // Whether the largest of the bounds holds every sample and every case.
  bool holds_all(const std::vector<Polynomial>& bounds, std::set<AtomId>& supposed) {
    for (const auto& seen : seen_) {
      const auto holds = [&](const Polynomial& bound) {
        return value(bound, *seen.first) >= seen.second;
      };
      if (std::none_of(bounds.begin(), bounds.end(), holds)) return false;
    }
    std::set<AtomId> used;
    for (const Span& span : spans_) {
      Facts facts = span.place.facts;
      const auto holds = [&](Suppose suppose) {
        return std::any_of(bounds.begin(), bounds.end(), [&](const Polynomial& bound) {
          return facts.proves(bound - edge(span), suppose);
        });
      };
      if (!holds(Suppose::kNothing) && !holds(Suppose::kSigns)) return false;
      used.insert(facts.supposed().begin(), facts.supposed().end());
    }
    supposed.merge(used);
    return true;
  }

  std::vector<Span>& spans_;
  int64_t sign_;
  Atoms& atoms_;
  std::vector<std::pair<const Sample*, int64_t>> seen_;
};

}  // namespace

std::optional<Extent> extent_of(const KernelSummary& summary, uint32_t pointer, Access::Trait trait,
                                const std::vector<Sample>& samples, Vocabulary& vocabulary,
                                Budget& budget) try {
  std::vector<Span> spans = spans_of(summary, pointer, trait, vocabulary, budget);
  EdgeFinder below(spans, -1, vocabulary.atoms);
  EdgeFinder above(spans, 1, vocabulary.atoms);
  bool was_seen = false;
  for (const Sample& sample : samples) {
    const auto& hull = (trait == Access::kReads ? sample.read : sample.written)[pointer];
    if (!hull) continue;
    below.add_sample(sample, *hull);
    above.add_sample(sample, *hull);
    was_seen = true;
  }
  if (!was_seen) return std::nullopt;
  Extent extent;
  extent.end = above.find(extent.supposed);
  extent.begin = 0 - below.find(extent.supposed);
  return extent;
} catch (const TooHard&) {
  return std::nullopt;
}

}  // namespace reprise::explain
