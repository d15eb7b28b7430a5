#include "interceptor/hooks/launch.h"

#include <fmt/core.h>

#include "common/base/log.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

constexpr std::string_view kGraphName = "cuGraphLaunch";

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c < ' ' || c > '~' ? fmt::format("\\u{:04x}", c) : std::string(1, c);
  }
  return quoted + '"';
}

void record(Session& session, std::string_view name, const Judgement& judgement,
            bool is_verified = false) {
  const Attachment& attachment = session.attachment;
  session.gate.note_launch(name);
  RankBlock& block = attachment.block();
  if (attachment.verdicts) {
    const std::string line = fmt::format(
        "{{\"rank\":{},\"launch\":{},\"kernel\":{},\"verdict\":\"{}\",\"reason\":{}{}{}}}\n",
        attachment.welcome.rank, block.launches(), json_string(name), name_of(judgement.verdict),
        json_string(judgement.reason()), is_verified ? R"(,"verified":true)" : "",
        session.device.auditor.take_checked() ? R"(,"checked":true)" : "");
    if (const Status written = write_all(attachment.verdicts.get(), bytes_of(line)); !written) {
      stop_job({written.error().within("verdicts").cause, "make room in the job directory"});
    }
  }
  block.sampled_launches.add(session.device.verifier.is_sampled());
  Tally& tally = judgement.verdict == Verdict::kIdempotent      ? block.idempotent
                 : judgement.verdict == Verdict::kNotIdempotent ? block.not_idempotent
                                                                : block.unknown;
  tally.add(1);
}

// A report must be whole, an injected fault must take the same rung in every run, and what may run
// beside managed memory is decided from the summary.
bool waits_for_analysis(const Session& session) {
  const msg::RankSettings& settings = session.attachment.settings();
  return settings.verdicts || settings.awaits_analysis || settings.verify_rate != 0 ||
         session.device.injector.cuts_launches() || session.device.managed.any();
}

CUresult judge_and_issue(Session& session, const Launch& launch, Issue issue) {
  Device& device = session.device;
  const Queue queue = Queue::current(launch.stream, launch.per_thread);
  const std::lock_guard lock(device.turn);
  Kernel& kernel = device.kernels.find(launch.function);
  device.kernels.refresh(kernel, waits_for_analysis(session));
  std::optional<Profiler::Launch> profiled =
      device.profiler.begin_launch(kernel.origin.name, launch.shape);
  const ByteView arguments = kernel.pack(launch.parameters, launch.extra, device.argument_scratch);
  device.managed.admit(kernel, arguments);
  CUcontext context = kernel.names_variables
                          ? Queue::behind(launch.stream, launch.per_thread).context
                          : queue.context;
  const Judgement& judgement = device.kernels.judge(kernel, context, launch.shape, arguments);

  const Operation replay{LaunchOperation{launch.function, launch.shape, launch.shared_bytes},
                         arguments};
  const auto reach = [&](auto& ranges) { device.kernels.add_reachable(kernel, arguments, ranges); };
  std::optional<Verifier::Trial> trial;
  if (device.verifier.is_sampled()) {
    const bool is_here = Queue::behind(launch.stream, launch.per_thread).context == queue.context;
    REPRISE_TRY_CUDA(device.verifier.prepare(
        {judgement.footprint, launch.plain && !kernel.varies && queue.context != nullptr && is_here,
         session.gate.is_alone() && !device.managed.any()},
        trial));
  }
  const auto watched = [&] {
    return device.auditor.watch({kernel.origin.name, judgement, session.gate.is_alone()}, issue);
  };
  REPRISE_TRY_CUDA(
      device.work.submit(queue, judgement.footprint, launch.plain ? &replay : nullptr, [&] {
        return device.injector.launch(
            session.attachment.block().launches(), queue.stream, reach,
            [&] { return device.profiler.time(profiled, queue, watched); }, trial.has_value());
      }));
  if (profiled) {
    device.profiler.end_launch(
        *profiled, judgement, [&] { return kernel.operations.count(launch.shape, arguments); },
        reach);
  }
  record(session, kernel.origin.name, judgement, trial.has_value());
  if (!trial) return CUDA_SUCCESS;
  const CUresult checked = device.verifier.check(*trial, issue, kernel.varies);
  if (kernel.varies) {
    say("rank {}: three runs of {} gave three results, so it has a data race or its GPU is broken; "
        "it is verified no more",
        session.attachment.welcome.rank, kernel.origin.name);
  }
  return checked;
}

CUresult issue_graph(Session& session, CUgraphExec instance, const Queue& queue, Issue issue) {
  Device& device = session.device;
  const std::lock_guard lock(device.turn);
  device.managed.admit_graph();
  const Judgement unanalysed{.reason_parts = {"analysis is off"}};
  const Judgement& judgement =
      session.attachment.settings().analysis
          ? device.graphs.judge(instance, device.allocations.map(), waits_for_analysis(session))
          : unanalysed;
  // Its nodes may also carry results to the host.
  if (!judgement.footprint.bounded) {
    REPRISE_TRY_CUDA(device.work.settle());
    device.work.note_host_work(queue);
  }
  const Operation replay{GraphOperation{instance}};
  const auto reach = [&](auto& ranges) {
    device.graphs.add_reachable(instance, device.allocations.map(), ranges);
  };
  std::optional<Profiler::Launch> profiled = device.profiler.begin_launch(kGraphName, {});
  const auto watched = [&] {
    return device.auditor.watch({kGraphName, judgement, session.gate.is_alone()}, issue);
  };
  REPRISE_TRY_CUDA(device.work.submit(queue, judgement.footprint, &replay, [&] {
    return device.injector.launch(session.attachment.block().launches(), queue.stream, reach,
                                  [&] { return device.profiler.time(profiled, queue, watched); });
  }));
  if (profiled) device.profiler.end_launch(*profiled, judgement, [] { return -1.0; }, reach);
  record(session, kGraphName, judgement);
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
      if (own.device.injector.fires(msg::InjectionKind::kPreempt, number) &&
          !own.attachment.settings().forwards_preemption)
        own.gate.expect_cut();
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

CUresult submit_graph(CUgraphExec instance, CUstream stream, bool per_thread, Issue issue) {
  return in_order(stream, per_thread, issue, [&] {
    return issue_graph(session(), instance, Queue::current(stream, per_thread), issue);
  });
}

void note_attributes(const CUlaunchConfig& config) {
  if (config.attrs == nullptr) return;
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE) continue;
    in_turn([](Device& device) {
      device.graphs.note_updates_from_device();
      return CUDA_SUCCESS;
    });
  }
}

}  // namespace reprise::interceptor::hooks
