// All ranks' spans on one clock, each with its parent.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/profile/intervals.h"
#include "common/protocol/trace.h"

namespace reprise::profile {

inline constexpr uint32_t kNoSpan = UINT32_MAX;

constexpr bool is_on_device(msg::SpanKind kind) { return kind >= msg::SpanKind::kKernel; }
constexpr Interval time_of(const msg::Span& span) { return {span.begin, span.end}; }

struct RankTrace {
  struct Step {
    Interval time;       // From its first launch to that of the next, or to the end of its work.
    uint32_t first = 0;  // The span of that launch.
    bool timed = false;  // Another step follows at once.
  };

  // By begin, and the longer first. A collective's number also tells its epoch.
  std::vector<msg::Span> spans;
  // Of a span on the host, the innermost that holds it on its thread. Of one on the device, the
  // call or launch that it is the work of.
  std::vector<uint32_t> parents;
  Intervals recorded;  // When the host's spans were.
  std::vector<uint64_t> step_kernels;
  std::vector<Step> steps;

  int64_t clock_offset = 0;
  int64_t clock_error = 0;
  uint64_t dropped = 0;
  bool cupti = false;
};

struct Trace {
  std::vector<RankTrace> ranks;
  std::unordered_map<uint64_t, std::string> names;

  [[nodiscard]] std::string name(uint64_t id) const;
};

class TraceBuilder {
 public:
  explicit TraceBuilder(uint32_t ranks);

  // A rank's blocks come in the order in which they were written. Nonsense in them is left out.
  void add(uint32_t rank, const msg::TraceBlock& block);
  // `known` gives each rank's step its first launch, where the job has found one.
  [[nodiscard]] Trace finish(const msg::StepShapes& known = {}) &&;

 private:
  Trace trace_;
  std::vector<std::unordered_map<int64_t, Interval>> windows_;
};

}  // namespace reprise::profile
