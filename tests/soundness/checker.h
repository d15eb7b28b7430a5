// Holds the analysis of one launch against what the oracle sees it do.
#pragma once

#include <string>
#include <vector>

#include "tests/soundness/dice.h"
#include "tests/soundness/subject.h"

namespace reprise::soundness {

enum class Rule {
  kWellFormed,     // Boxes lie where they may, and the verdict agrees with `bounded`.
  kReadsCovered,   // Every byte read first is in may_read_first.
  kWritesCovered,  // Every byte written is in may_write.
  kStaysInside,    // A bounded launch does not fault on an address.
  kMustWrite,      // A complete execution writes all of must_write.
  kSteady,         // Outside may_write_unsteadily, complete executions write the same bytes.
  kDeterministic,  // Without a race, a deterministic launch ignores the schedule.
  kIdempotent,     // A launch judged idempotent meets the design's sufficient condition.
  kRerun,          // Stopped anywhere and run again, it gives the undisturbed result.
  kReplay,         // A region that is cut short, put back and replayed does too.
};

[[nodiscard]] std::string_view name_of(Rule rule);

struct Violation {
  Rule rule;
  std::string text;
};

struct CheckOptions {
  uint64_t seed = 1;
  // Complete runs in other orders of blocks and warps. With none, the bytes written are taken not
  // to depend on scheduling.
  unsigned other_schedules = 1;
  // How often a launch judged idempotent is stopped and run again.
  unsigned reruns = 1;
  // The same mappings with other contents, for which the footprint must hold too.
  const Memory* other_contents = nullptr;
  // The launch may break the design's one assumption, so a fault is not held against the analysis.
  bool indices_may_stray = false;
  // For a launch that may never end. Beyond it, only what holds of a partial execution is checked.
  uint64_t max_steps = UINT64_MAX;
};

struct Findings {
  Verdict verdict = Verdict::kUnknown;
  std::string reason;
  exec::Observation undisturbed;  // In the ordinary order.
  // The oracle's own judgement: the launch completes, writes no byte that it reads first, and
  // writes the same bytes under every schedule tried.
  bool is_idempotent = false;
  std::vector<Violation> violations;  // Empty if the analysis was sound.
};

// `memory` is as it is before the launch, and stays so: the runs are on copies.
[[nodiscard]] Findings check_launch(Subject& subject, const KernelLaunch& launch,
                                    const Memory& memory, const CheckOptions& options = {});

// A schedule that stops a launch somewhere, or now and then lets it end.
[[nodiscard]] exec::Schedule random_stop(Dice& dice, const exec::Observation& undisturbed);

}  // namespace reprise::soundness
