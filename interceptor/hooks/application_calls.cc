// The functions that include/reprise.h looks for. Their names and meanings never change.

#include <unistd.h>

#include "interceptor/session.h"

#define REPRISE_FOR_APPLICATION extern "C" __attribute__((visibility("default")))

namespace reprise::interceptor {
namespace {

constexpr size_t kMostWordsBytes = 200;

// A data loader's worker may run the same code as its parent, and has no part in the job.
const pid_t kLoadedIn = getpid();
bool is_ignored() { return (getpid() != kLoadedIn && !has_session()) || Pass::held(); }

}  // namespace
}  // namespace reprise::interceptor

using namespace reprise;
using namespace reprise::interceptor;

REPRISE_FOR_APPLICATION void reprise_v1_request_checkpoint() noexcept {
  if (is_ignored()) return;
  {
    const Pass attached;
  }
  session().gate.ask_for_cut();
}

REPRISE_FOR_APPLICATION void reprise_v1_mark_step() noexcept {
  if (is_ignored()) return;
  bool is_due = false;
  {
    const Pass pass;
    Session& own = session();
    const uint64_t steps = ++own.steps;
    own.attachment.block().steps.set(steps);
    const uint64_t every = own.attachment.settings().every_steps;
    is_due = every != 0 && steps % every == 0 && pass.rank() == 0;
  }
  if (is_due) session().gate.ask_for_cut();
}

REPRISE_FOR_APPLICATION void reprise_v1_hold_checkpoints() noexcept {
  if (is_ignored()) return;
  const Pass pass;
  session().gate.hold_off();
}

REPRISE_FOR_APPLICATION void reprise_v1_allow_checkpoints() noexcept {
  if (!is_ignored() && session().gate.allow()) session().gate.ask_for_cut();
}

REPRISE_FOR_APPLICATION void reprise_v1_declare_scratch(const void* start,
                                                        size_t size_bytes) noexcept {
  if (is_ignored() || size_bytes == 0) return;
  const DeviceAddress begin{reinterpret_cast<uintptr_t>(start)};
  const Pass pass;
  Device& device = session().device;
  const std::lock_guard lock(device.turn);
  const std::optional<DeviceRange> allocation = device.allocations.map().find(begin);
  if (!allocation) return;  // As with managed memory.
  if (size_bytes > raw(allocation->end) - raw(begin)) {
    stop_job({"reprise_declare_scratch was given more bytes than their allocation has",
              "give it the size of one buffer, in bytes"});
  }
  // Memory that is not the agent's to save is left as it is.
  if (CUcontext context = device.allocations.context_of(raw(allocation->begin)))
    device.work.scratch().declare(context, {begin, begin + size_bytes});
}

REPRISE_FOR_APPLICATION int reprise_v1_report_bad_result(const char* what) noexcept {
  if (is_ignored()) return 0;
  const Pass pass;
  Device& device = session().device;
  const std::lock_guard lock(device.turn);
  const std::string words =
      what != nullptr ? std::string(what, strnlen(what, kMostWordsBytes)) : "";
  return device.work.redo_for(words.empty() ? "a bad result" : "a bad result (" + words + ")");
}
