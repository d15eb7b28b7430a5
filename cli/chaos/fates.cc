#include "cli/chaos/fates.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "checkpoint/catalog/event_log.h"

namespace reprise::cli::chaos {
namespace {

bool goes_back(const JobEvent& event) {
  return event.kind == EventKind::kRecovery && event.rung != RecoveryRung::kReexecute;
}

bool answers(const JobEvent& event, const JobEvent& fault) {
  const std::string kind = kind_of(fault.text);
  if (kind == "disk-full") {
    return event.kind == EventKind::kAbandoned &&
           event.text.find(std::strerror(ENOSPC)) != std::string::npos;
  }
  if (kind == "coordinator" && event.kind == EventKind::kTakeover) return true;
  if (event.kind != EventKind::kRecovery) return false;
  if (kind == "node" || kind == "gpu-lost" || kind == "preempt")
    return event.rung == RecoveryRung::kRelaunch;
  return goes_back(event) ||
         (event.rank == fault.rank && (kind == "kernel" || kind == "corrupt" || kind == "nccl"));
}

// When the work began that `answer` threw away.
double undone_since(const std::vector<JobEvent>& events, const JobEvent& fault,
                    const JobEvent& answer) {
  double since = fault.unix_seconds;
  if (!goes_back(answer)) return since;
  for (const JobEvent* event = events.data(); event != &fault; ++event) {
    if (event->kind == EventKind::kStarted || goes_back(*event) ||
        (event->kind == EventKind::kCommitted && event->checkpoint <= answer.checkpoint))
      since = event->unix_seconds;
  }
  return since;
}

const char* rung_of(const JobEvent& answer) {
  if (answer.kind == EventKind::kRecovery) return name_of(answer.rung);
  return answer.kind == EventKind::kTakeover ? "takeover" : "abandon";
}

}  // namespace

std::vector<Fate> fates_in(const std::vector<JobEvent>& events) {
  std::vector<Fate> fates;
  for (auto fault = events.begin(); fault != events.end(); ++fault) {
    if (fault->kind != EventKind::kInjected) continue;
    // Without the number that `run` gives to a text that is repeated.
    Fate fate{fault->text.substr(0, fault->text.find(" #"))};
    const auto answer = std::find_if(fault, events.end(),
                                     [&](const JobEvent& event) { return answers(event, *fault); });
    if (answer != events.end()) {
      fate.rung = rung_of(*answer);
      if (answer->kind != EventKind::kAbandoned)
        fate.lost_seconds = answer->unix_seconds - undone_since(events, *fault, *answer);
    } else if (kind_of(fate.fault) == "disk-full") {
      continue;  // No save met it.
    }
    fates.push_back(fate);
  }
  return fates;
}

Target target_in(const std::vector<JobEvent>& events, uint32_t ranks) {
  const JobEvent& first = events.front();
  const double launched = first.phases.empty() ? first.unix_seconds : first.phases[0].unix_seconds;
  return {.ranks = ranks,
          .launches = (events.back().launches.total + ranks - 1) / ranks,
          .start_seconds = std::max(0.0, first.unix_seconds - launched),
          .run_seconds = std::max(0.0, events.back().unix_seconds - first.unix_seconds)};
}

}  // namespace reprise::cli::chaos
