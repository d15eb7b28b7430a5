#include "checkpoint/catalog/job_history.h"

#include <algorithm>

#include "common/protocol/machines/progress_ledger.h"

namespace reprise {

JobHistory JobHistory::of(std::span<const JobEvent> events) {
  JobHistory history;
  for (const JobEvent& event : events) history.apply(event);
  return history;
}

void JobHistory::apply(const JobEvent& event) {
  if (epoch != 0 && !end && event.kind != EventKind::kStarted) {
    run_seconds += std::max(0.0, event.unix_seconds - last_unix_seconds);
  }
  last_unix_seconds = event.unix_seconds;
  epoch = std::max(epoch, event.epoch);
  launches = event.launches;
  add(effort, event.effort);

  switch (event.kind) {
    case EventKind::kStarted:
      end.reset();
      break;
    case EventKind::kInjected:
      injected.insert(event.text);
      break;
    case EventKind::kCommitted:
      ++committed;
      last_commit_unix_seconds = event.unix_seconds;
      skipped += event.saved.device_stored == 0;
      add(saved, event.saved);
      break;
    case EventKind::kAbandoned:
      ++abandoned;
      break;
    case EventKind::kRecovery:
      reexecutions += event.rung == RecoveryRung::kReexecute;
      rollbacks += event.rung == RecoveryRung::kRollback;
      relaunches += event.rung == RecoveryRung::kRelaunch;
      if (!event.corrupting_device.empty()) ++corruptions[event.corrupting_device];
      // Replays are counted as effort.
      if (event.rung != RecoveryRung::kReexecute) lost_launches += event.lost_launches;
      break;
    case EventKind::kFinished:
      end = event;
      break;
    case EventKind::kTakeover:
      break;
  }
}

}  // namespace reprise
