#include "interceptor/hooks/launch.h"

#include <fmt/core.h>

#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c < ' ' || c > '~' ? fmt::format("\\u{:04x}", c) : std::string(1, c);
  }
  return quoted + '"';
}

void record(const Attachment& attachment, std::string_view name, const Judgement& judgement) {
  RankBlock& block = attachment.block();
  if (attachment.verdicts) {
    const std::string line = fmt::format(
        "{{\"rank\":{},\"launch\":{},\"kernel\":{},\"verdict\":\"{}\",\"reason\":{}}}\n",
        attachment.welcome.rank, block.launches(), json_string(name), name_of(judgement.verdict),
        json_string(judgement.reason()));
    if (const Status written = write_all(attachment.verdicts.get(), bytes_of(line)); !written) {
      stop_job({written.error().within("verdicts").cause, "make room in the job directory"});
    }
  }
  Tally& tally = judgement.verdict == Verdict::kIdempotent      ? block.idempotent
                 : judgement.verdict == Verdict::kNotIdempotent ? block.not_idempotent
                                                                : block.unknown;
  tally.add(1);
}

CUresult judge_and_issue(Session& session, const Launch& launch, Issue issue) {
  Device& device = session.device;
  const Queue queue = Queue::current(launch.stream, launch.per_thread);
  const std::lock_guard lock(device.turn);
  Kernel& kernel = device.kernels.find(launch.function);
  const ByteView arguments = kernel.pack(launch.parameters, launch.extra, device.argument_scratch);
  device.managed.admit(kernel, arguments);
  const AllocationMap& allocations = device.allocations.map();
  const Judgement& judgement = kernel.evaluator.judge(launch.shape, arguments, allocations);

  const Operation replay{LaunchOperation{launch.function, launch.shape, launch.shared_bytes},
                         arguments};
  REPRISE_TRY_CUDA(
      device.work.submit(queue, judgement.footprint, launch.plain ? &replay : nullptr, [&] {
        return device.injector.launch(session.attachment.block().launches(), queue.stream,
                                      arguments, allocations, issue);
      }));
  record(session.attachment, kernel.name, judgement);
  return CUDA_SUCCESS;
}

CUresult issue_graph(Session& session, const Queue& queue, Issue issue) {
  const Judgement judgement{.reason_parts = {"a graph may read and write anything"}};
  Device& device = session.device;
  const std::lock_guard lock(device.turn);
  device.managed.admit_graph();
  // Its nodes may also carry results to the host.
  REPRISE_TRY_CUDA(device.work.settle());
  REPRISE_TRY_CUDA(device.work.submit(queue, judgement.footprint, nullptr, [&] {
    return device.injector.launch(session.attachment.block().launches(), queue.stream, {},
                                  device.allocations.map(), issue);
  }));
  record(session.attachment, "cuGraphLaunch", judgement);
  return CUDA_SUCCESS;
}

// Runs `counted` after any cut that is due at this launch, or `issue` if it is only captured.
CUresult in_order(CUstream stream, bool per_thread, Issue issue, Issue counted) {
  for (Session& own = session();; own.gate.hold_launch()) {
    const Pass pass;
    if (own.device.captures.takes(stream, per_thread)) return own.device.recovering(issue);
    // During a capture, the cut is left to a later launch.
    if (!own.gate.pinned()) {
      const uint64_t number = own.attachment.block().launches();
      if (own.device.injector.fires(msg::InjectionKind::kPreempt, number)) own.gate.expect_cut();
      if (own.gate.is_due(number)) continue;
    }
    return own.device.recovering(counted);
  }
}

}  // namespace

CUresult submit_launch(const Launch& launch, Issue issue) {
  if (launch.function == nullptr) return guarded(issue);
  return in_order(launch.stream, launch.per_thread, issue,
                  [&] { return judge_and_issue(session(), launch, issue); });
}

CUresult submit_graph(CUstream stream, bool per_thread, Issue issue) {
  return in_order(stream, per_thread, issue, [&] {
    return issue_graph(session(), Queue::current(stream, per_thread), issue);
  });
}

}  // namespace reprise::interceptor::hooks
