// Which rank the others wait for. A collective ends only once its last rank has begun it.
#include <algorithm>

#include "analysis/profile/profile.h"

namespace reprise::profile {
namespace {

// A straggler is the cause of this share of all delay, and of this share of the recorded time.
constexpr double kLeastShareOfDelay = 0.75;
constexpr double kLeastShareOfTime = 0.05;
// One late arrival, as at the start, makes none.
constexpr uint64_t kLeastArrivals = 3;

struct Arrival {
  uint64_t collective;
  const msg::Span* span;
  uint32_t rank;
};

std::vector<Arrival> arrivals_in(const Trace& trace) {
  std::vector<Arrival> arrivals;
  for (uint32_t rank = 0; rank < trace.ranks.size(); ++rank) {
    const RankTrace& own = trace.ranks[rank];
    // Setting up takes ranks different times, and says nothing of their steps.
    const int64_t from = own.steps.empty() ? 0 : own.steps.front().time.begin;
    for (const msg::Span& span : own.spans) {
      const bool communicates =
          span.kind == msg::SpanKind::kTransfer || span.kind == msg::SpanKind::kMessage;
      if (communicates && span.number != 0 && span.begin >= from)
        arrivals.push_back({span.number, &span, rank});
    }
  }
  std::ranges::sort(arrivals, {},
                    [](const Arrival& it) { return std::pair(it.collective, it.span->begin); });
  return arrivals;
}

}  // namespace

void find_straggler(const Trace& trace, const Intervals& disturbed, Profile& profile) {
  const std::vector<Arrival> arrivals = arrivals_in(trace);
  std::vector<uint64_t> times_last(profile.ranks.size());
  int64_t all_delay = 0;
  for (auto first = arrivals.begin(), end = first; first != arrivals.end(); first = end) {
    end = std::find_if(first, arrivals.end(),
                       [&](const Arrival& it) { return it.collective != first->collective; });
    const Arrival& last = end[-1];
    if (end - first < 2 || disturbed.overlaps({first->span->begin, last.span->end})) continue;
    for (const Arrival& any : std::span(first, end))
      profile.collectives[any.span->name].matched_time += any.span->end - any.span->begin;
    // A rank may leave some collectives, such as a broadcast, before the last has come.
    int64_t wait = 0;
    for (const Arrival& early : std::span(first, end - 1)) {
      wait = std::min(last.span->begin, early.span->end) - early.span->begin;
      profile.ranks[early.rank].waited += wait;
      profile.collectives[early.span->name].wait_time += wait;
    }
    profile.ranks[last.rank].delayed += wait;
    all_delay += wait;
    ++times_last[last.rank];
  }
  for (uint32_t rank = 0; rank < profile.ranks.size(); ++rank) {
    const RankTotal& total = profile.ranks[rank];
    if (times_last[rank] >= kLeastArrivals && total.delayed > kLeastShareOfDelay * all_delay &&
        total.delayed > kLeastShareOfTime * total.recorded)
      profile.straggler = rank;
  }
}

}  // namespace reprise::profile
