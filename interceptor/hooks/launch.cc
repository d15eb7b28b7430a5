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

void record(const Attachment& attachment, const Kernel& kernel, const Judgement& judgement) {
  RankBlock& block = attachment.block();
  if (attachment.verdicts) {
    const std::string line = fmt::format(
        "{{\"rank\":{},\"launch\":{},\"kernel\":{},\"verdict\":\"{}\",\"reason\":{}}}\n",
        attachment.welcome.rank, block.launches(), json_string(kernel.name),
        name_of(judgement.verdict), json_string(judgement.reason()));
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
  const AllocationMap& allocations = device.allocations.map();
  const Judgement& judgement = kernel.evaluator.judge(launch.shape, arguments, allocations);

  const Operation replay{LaunchOperation{launch.function, launch.shape, launch.shared_bytes},
                         arguments};
  REPRISE_TRY_CUDA(
      device.work.submit(queue, judgement.footprint, launch.plain ? &replay : nullptr, [&] {
        return device.injector.launch(session.attachment.block().launches(), queue.stream,
                                      arguments, allocations, issue);
      }));
  record(session.attachment, kernel, judgement);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult submit_launch(const Launch& launch, Issue issue) {
  if (launch.function == nullptr) return guarded(issue);
  for (Session& own = session();; own.gate.hold_launch()) {
    const Pass pass;
    const uint64_t number = own.attachment.block().launches();
    if (own.device.injector.fires(msg::InjectionKind::kPreempt, number)) own.gate.expect_cut();
    if (own.gate.is_due(number)) continue;
    return own.device.recovering([&] { return judge_and_issue(own, launch, issue); });
  }
}

}  // namespace reprise::interceptor::hooks
