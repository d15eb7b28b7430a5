#include "analysis/explain/bounds.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/explain/samples.h"
#include "analysis/footprint/surveyor.h"

namespace reprise::explain {
namespace {

using Access = KernelSummary::Access;
using Indices = std::vector<size_t>;

// Bisection is slow where it fails, and then it seldom succeeds for other arguments.
constexpr int kVainBisections = 3;

enum class Reach { kNone, kNear, kFar };

// Finds how far some of a kernel's accesses go, as the evaluator does, but for each apart.
class Gauge {
 public:
  explicit Gauge(KernelSummary summary)
      : summary_(apart(std::move(summary))), surveyor_(summary_), patches_(summary_) {}

  // With `matters`, an access that goes far is looked at more closely if it is set.
  std::vector<Reach> measure(const Launch& launch, const std::vector<bool>& matters = {}) {
    std::vector<Reach> rough = survey(launch, {});
    std::vector<Surveyor::Goal> goals(rough.size());
    Indices doubted;
    for (size_t index = 0; index < matters.size(); ++index) {
      if (rough[index] != Reach::kFar || !matters[index]) continue;
      goals[index].reads = {-kRoomBytes, kRoomBytes - 1};
      doubted.push_back(index);
    }
    if (doubted.empty() || !improvable_ || vain_bisections_ == kVainBisections) return rough;
    std::vector<Reach> reaches = survey(launch, goals);
    vain_bisections_ +=
        std::ranges::all_of(doubted, [&](size_t index) { return reaches[index] == Reach::kFar; });
    return reaches;
  }

 private:
  static KernelSummary apart(KernelSummary summary) {
    summary.pointers.resize(summary.accesses.size());
    for (uint32_t index = 0; index < summary.accesses.size(); ++index) {
      summary.accesses[index].pointer = index;
      summary.accesses[index].traits = Access::kReads;
    }
    return summary;
  }

  std::vector<Reach> survey(const Launch& launch, std::span<const Surveyor::Goal> goals) {
    surveyor_.survey(launch.shape, launch.arguments, goals, patches_);
    std::vector<Geometry::Reach> room(patches_.most_reaches(0));
    Geometry geometry{.reaches = FixedList<Geometry::Reach>(room)};
    patches_.outline(geometry);
    improvable_ = geometry.improvable;
    std::vector<Reach> reaches(summary_.accesses.size());
    for (const Geometry::Reach& it : geometry.reaches) {
      reaches[it.pointer] =
          it.begin < -kRoomBytes || it.end > kRoomBytes ? Reach::kFar : Reach::kNear;
    }
    return reaches;
  }

  KernelSummary summary_;
  Surveyor surveyor_;
  Patches patches_;
  bool improvable_ = false;
  int vain_bisections_ = 0;
};

void drop_guard(KernelSummary& summary, Access& access) {
  const Node always{.value = 1};
  if (summary.nodes.back() != always) summary.nodes.push_back(always);
  access.guard = summary.nodes.size() - 1;
}

// What is left of the offsets if all that the summary does not model is 0.
KernelSummary with_zeros(KernelSummary summary, const Guards& guards, size_t known_nodes) {
  for (Node& node : summary.nodes) {
    if (node.op == Op::kOpaque) node = {};
  }
  for (Access& access : summary.accesses) {
    if (access.guard < known_nodes && guards.is_obscure(access.guard)) drop_guard(summary, access);
  }
  return summary;
}

std::string blame(const KernelSummary& summary, const Access& access, std::string_view why) {
  const std::string& source = summary.sources[access.source];
  const char* what = (access.traits & Access::kWrites) != 0  ? "writes through"
                     : (access.traits & Access::kReads) != 0 ? "reads through"
                                                             : "indices into";
  return fmt::format("{} {} ({}{}{}) {}", what, summary.pointers[access.pointer].name,
                     place_in(summary.listing, access.line), source.empty() ? "" : ", ", source,
                     why);
}

// Leaves in `summary` the obscure accesses that no launch reached.
std::string judge_accesses(KernelSummary& summary, const Guards& guards, size_t known_nodes,
                           std::span<const Launch> launches) {
  const std::vector<Access>& accesses = summary.accesses;
  const auto is_obscure = [&](size_t index) { return guards.is_obscure(accesses[index].offset); };
  Gauge gauge(summary);
  std::optional<Gauge> gauge_with_zeros;
  std::vector<bool> was_near(accesses.size());
  std::vector<bool> was_far(accesses.size());
  for (size_t round = 0; round < launches.size(); ++round) {
    const bool is_usual = round < kSamples;
    std::vector<bool> matters(accesses.size());
    for (size_t index = 0; index < accesses.size(); ++index) {
      matters[index] =
          is_usual ? is_obscure(index) || !was_near[index] : was_far[index] && !was_near[index];
    }
    if (std::ranges::count(matters, true) == 0) break;
    const std::vector<Reach> reaches = gauge.measure(launches[round], matters);
    std::vector<Reach> reaches_with_zeros;
    for (size_t index = 0; index < accesses.size(); ++index) {
      if (!matters[index] || reaches[index] == Reach::kNone) continue;
      (reaches[index] == Reach::kNear ? was_near : was_far)[index] = true;
      if (reaches[index] == Reach::kNear || !is_obscure(index)) continue;
      if (!gauge_with_zeros) gauge_with_zeros.emplace(with_zeros(summary, guards, known_nodes));
      if (reaches_with_zeros.empty())
        reaches_with_zeros = gauge_with_zeros->measure(launches[round]);
      if (reaches_with_zeros[index] == Reach::kFar) continue;
      return blame(summary, accesses[index], "are not known to stay inside one device allocation");
    }
  }
  std::vector<Access> unreached;
  for (size_t index = 0; index < accesses.size(); ++index) {
    if (was_near[index]) continue;
    if (was_far[index]) {
      return blame(summary, accesses[index], "were not confined in any sample launch");
    }
    if (is_obscure(index)) unreached.push_back(accesses[index]);
  }
  summary.accesses = std::move(unreached);
  return {};
}

}  // namespace

std::string without_bound(const KernelSummary& summary, const Guards& guards) {
  for (const Access& access : summary.accesses) {
    if ((access.traits & Access::kStray) != 0)
      return blame(summary, access, "may go through a loaded pointer instead");
  }
  KernelSummary doubtful = summary;
  std::erase_if(doubtful.accesses, [&](const Access& access) {
    const bool is_variable = !summary.pointers[access.pointer].symbol.empty();
    return (access.traits & Access::kIndexed) != 0 ||
           (is_variable && (access.traits & (Access::kWrites | Access::kAnchor)) == 0);
  });
  if (doubtful.accesses.empty()) return {};
  const std::vector<Launch> launches = made_up_launches(summary);
  std::string why = judge_accesses(doubtful, guards, summary.nodes.size(), launches);
  if (!why.empty() || doubtful.accesses.empty()) return why;
  for (Access& access : doubtful.accesses) drop_guard(doubtful, access);
  return judge_accesses(doubtful, guards, summary.nodes.size(), launches);
}

}  // namespace reprise::explain
