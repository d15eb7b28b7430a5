#include "cli/report/lanes.h"

#include <fmt/core.h>

#include "cli/report/document.h"

namespace reprise::cli {
namespace {

using msg::SpanKind;

class Layout {
 public:
  explicit Layout(const JobProfile& job) : job_(job) {}

  Lanes run() {
    add_job();
    for (uint32_t rank = 0; rank < job_.trace.ranks.size(); ++rank) add_rank(rank);
    return std::move(result_);
  }

 private:
  // Bars that overlap without nesting go to further lanes of the same name.
  struct Stack {
    std::vector<Bar> bars;
    std::vector<int64_t> open;  // The ends of those that hold the latest.
  };
  using Group = std::vector<Stack>;
  static constexpr size_t kMostStacks = 16;

  static void place(Group& group, Bar bar, bool nests) {
    for (size_t index = 0;; ++index) {
      Stack& stack = index < group.size() ? group[index] : group.emplace_back();
      while (!stack.open.empty() && stack.open.back() <= bar.time.begin) stack.open.pop_back();
      const bool fits = stack.open.empty() || (nests && stack.open.back() >= bar.time.end);
      if (!fits && index + 1 < kMostStacks) continue;
      if (!fits) bar.time.end = std::min(bar.time.end, stack.open.back());
      bar.depth = stack.open.size();
      stack.open.push_back(bar.time.end);
      return stack.bars.push_back(bar);
    }
  }

  void keep(std::optional<uint32_t> rank, const std::string& name, Group& group) {
    for (Stack& stack : group) result_.lanes.push_back({rank, name, std::move(stack.bars)});
  }

  uint32_t index_of(const std::string& name) {
    const auto [entry, is_new] = by_text_.try_emplace(name, result_.names.size());
    if (is_new) result_.names.push_back(json_text(name));
    return entry->second;
  }

  uint32_t index_of(const msg::Span& span) {
    const bool is_kernel = span.kind == SpanKind::kLaunch || span.kind == SpanKind::kKernel;
    const auto [entry, is_new] = by_id_[is_kernel].try_emplace(span.name);
    if (is_new) entry->second = index_of(job_.name(span.name, is_kernel));
    return entry->second;
  }

  void add_job() {
    Group phases;
    for (const auto& [name, time] : job_.goodput.phases)
      place(phases, {time, index_of(name)}, false);
    keep(std::nullopt, "phases", phases);
    const profile::Goodput& goodput = job_.goodput;
    std::vector<Bar> bars;
    for (const auto& [name, times] : {std::pair{"useful", &goodput.useful},
                                      {"stalled", &goodput.stalled},
                                      {"lost", &goodput.lost},
                                      {"recovering", &goodput.recovering}}) {
      for (const profile::Interval time : times->parts()) bars.push_back({time, index_of(name)});
    }
    std::ranges::sort(bars, {}, [](const Bar& bar) { return bar.time.begin; });
    result_.lanes.push_back({std::nullopt, "goodput", std::move(bars)});
  }

  void add_rank(uint32_t rank) {
    const profile::RankTrace& trace = job_.trace.ranks[rank];
    Group steps;
    for (const profile::RankTrace::Step& step : trace.steps)
      place(steps, {step.time, index_of("step")}, false);
    keep(rank, "steps", steps);
    std::map<std::pair<bool, uint16_t>, Group> groups;
    std::map<uint16_t, int64_t> stream_ends;
    for (const msg::Span& span : trace.spans) {
      const bool on_device = profile::is_on_device(span.kind);
      Bar bar{profile::time_of(span), index_of(span), 0, &span};
      // A stream runs one thing at a time, so a slight overlap is the error of its clock.
      if (on_device) {
        int64_t& end = stream_ends[span.track];
        if (end < bar.time.end)
          bar.time.begin = std::max(bar.time.begin, std::exchange(end, bar.time.end));
      }
      place(groups[{on_device, span.track}], bar, !on_device);
    }
    for (auto& [key, group] : groups) {
      const auto [on_device, track] = key;
      keep(rank,
           track == 0 ? "phases" : fmt::format("{} {}", on_device ? "stream" : "thread", track),
           group);
    }
  }

  const JobProfile& job_;
  Lanes result_;
  std::unordered_map<std::string, uint32_t> by_text_;
  std::array<std::unordered_map<uint64_t, uint32_t>, 2> by_id_;
};

}  // namespace

Lanes Lanes::of(const JobProfile& job) { return Layout(job).run(); }

const char* category_of(const Bar& bar) {
  constexpr const char* kKinds[] = {"job",     "range",  "launch", "call",    "wait",
                                    "message", "kernel", "copy",   "transfer"};
  return kKinds[bar.span != nullptr ? static_cast<size_t>(bar.span->kind) : 0];
}

}  // namespace reprise::cli
