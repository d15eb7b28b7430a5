#include "interceptor/hooks/launch.h"

#include <cerrno>
#include <thread>

#include "common/base/log.h"
#include "interceptor/device/library_call.h"
#include "interceptor/hooks/verdict_lines.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

constexpr std::string_view kGraphName = "cuGraphLaunch";
constexpr std::chrono::microseconds kSummaryPoll{500};

// Counts a launch that has been issued.
void record(Session& session, const LaunchReport& report) {
  const Attachment& attachment = session.attachment;
  session.gate.note_launch(report.kernel);
  if (attachment.verdicts) write_verdict(attachment, report, session.device.auditor.take_checked());
  RankBlock& block = attachment.block();
  block.sampled_launches.add(session.device.verifier.is_sampled());
  const Verdict verdict = report.judgement.verdict;
  Tally& tally = verdict == Verdict::kIdempotent      ? block.idempotent
                 : verdict == Verdict::kNotIdempotent ? block.not_idempotent
                                                      : block.unknown;
  tally.add(1);
}

// A report must be whole, an injected fault must take the same rung in every run, and what may run
// beside managed memory is decided from the summary.
bool waits_for_analysis(const Session& session) {
  const msg::RankSettings& settings = session.attachment.settings();
  return settings.verdicts || settings.awaits_analysis || session.device.injector.cuts_launches() ||
         session.device.managed.any();
}

bool needs_summary(const Session& session) {
  return waits_for_analysis(session) || session.device.verifier.is_sampled();
}

bool lacks_summary(Session& session, CUfunction function) {
  if (!needs_summary(session)) return false;
  const std::lock_guard lock(session.device.turn);
  Kernel& kernel = session.device.kernels.find(function);
  session.device.kernels.refresh(kernel, false);
  return kernel.request != 0;
}

// No footprint can name managed memory, or a mapping that is in no run.
bool is_beyond_footprints(const Device& device, DeviceAddress address) {
  const VirtualMemory& memory = device.virtual_memory;
  return device.managed.find(raw(address)) ||
         (memory.is_mapped(raw(address)) && !memory.is_in_run(raw(address)));
}

// The verdict of the library's call that the launch is part of, or null if it stands alone.
const Judgement* judge_as_part(Session& session, const Queue& queue, const Kernel& kernel,
                               ByteView arguments, const Footprint& own) {
  LibraryCall* call = LibraryCall::current();
  // Without its arguments, we know neither what it is given nor how to repeat it.
  if (call == nullptr || arguments.empty() || !session.attachment.settings().analysis)
    return nullptr;
  Device& device = session.device;
  const AllocationMap& allocations = device.allocations.map();
  const bool has_other_memory = device.managed.any() || device.virtual_memory.any();
  std::vector<DeviceRange>& given = device.given_scratch = kernel.variables;
  device.kernels.for_each_address(arguments, [&](DeviceAddress address) {
    if (has_other_memory && is_beyond_footprints(device, address)) call->give_up();
    if (const std::optional<DeviceRange> range = allocations.find(address)) given.push_back(*range);
  });
  return call->admit(queue, own, given, allocations);
}

// A launch with its verdict. It holds while the device's turn does.
struct Judged {
  const Launch& launch;
  const Queue& queue;
  Kernel& kernel;
  ByteView arguments;
  const Judgement& own;
  LibraryCall* call;           // Null if it stands alone.
  const Judgement& judgement;  // The call's, or else its own.
};

Judged judge(Session& session, const Launch& launch, const Queue& queue, Kernel& kernel) {
  Device& device = session.device;
  const ByteView arguments = kernel.pack(launch.parameters, launch.extra, device.argument_scratch);
  device.managed.admit(kernel, arguments);
  CUcontext context = kernel.names_variables
                          ? Queue::behind(launch.stream, launch.per_thread).context
                          : queue.context;
  const Judgement& own = device.kernels.judge(kernel, context, launch.shape, arguments);
  const Judgement* as_part = judge_as_part(session, queue, kernel, arguments, own.footprint);
  if (as_part == nullptr) return {launch, queue, kernel, arguments, own, nullptr, own};
  return {launch, queue, kernel, arguments, own, LibraryCall::current(), *as_part};
}

// Adds it to the open region, if it can join, and has `run` issue it.
CUresult submit(Device& device, const Judged& judged, Issue run) {
  const Launch& launch = judged.launch;
  const LaunchOperation operation{launch.function, launch.shape, launch.shared_bytes};
  if (judged.call == nullptr) {
    const Operation replay{operation, judged.arguments};
    return device.work.submit(judged.queue, judged.own.footprint, launch.plain ? &replay : nullptr,
                              run);
  }
  const std::optional<Operation> replay =
      with_attributes(operation, judged.arguments, launch.attributes, device.replay_scratch);
  return judged.call->submit(device.work, device.recipes, judged.queue, replay ? &*replay : nullptr,
                             run);
}

CUresult prepare_trial(Session& session, const Judged& judged,
                       std::optional<Verifier::Trial>& trial) {
  const Launch& launch = judged.launch;
  CUcontext context = judged.queue.context;
  const bool is_here = Queue::behind(launch.stream, launch.per_thread).context == context;
  return session.device.verifier.prepare(
      {judged.own.footprint, launch.plain && !judged.kernel.varies && context != nullptr && is_here,
       session.gate.is_alone() && !session.device.managed.any()},
      trial);
}

CUresult finish_trial(Session& session, Kernel& kernel, const Verifier::Trial& trial, Issue issue) {
  const CUresult checked = session.device.verifier.check(trial, issue, kernel.varies);
  if (kernel.varies) {
    say("rank {}: three runs of {} gave three results, so it has a data race or its GPU is broken; "
        "it is verified no more",
        session.attachment.welcome.rank, kernel.origin.name);
  }
  return checked;
}

CUresult issue_kernel(Session& session, const Launch& launch, Issue issue) {
  Device& device = session.device;
  const Queue queue = Queue::current(launch.stream, launch.per_thread);
  const std::lock_guard lock(device.turn);
  Kernel& kernel = device.kernels.find(launch.function);
  device.kernels.refresh(kernel, needs_summary(session));
  const std::string& name = kernel.origin.name;
  std::optional<Profiler::Launch> profiled = device.profiler.begin_launch(name, launch.shape);
  const Judged judged = judge(session, launch, queue, kernel);
  std::optional<Verifier::Trial> trial;
  if (device.verifier.is_sampled()) REPRISE_TRY_CUDA(prepare_trial(session, judged, trial));

  const auto reach = [&](auto& ranges) {
    device.kernels.add_reachable(kernel, judged.arguments, ranges);
  };
  const auto watched = [&] {
    const Footprint* of_call = judged.call != nullptr ? &judged.judgement.footprint : nullptr;
    return device.auditor.watch({name, judged.own, session.gate.is_alone(), of_call}, issue);
  };
  REPRISE_TRY_CUDA(submit(device, judged, [&] {
    return device.injector.launch(
        session.attachment.block().launches(), queue.stream, reach,
        [&] { return device.profiler.time(profiled, queue, watched); }, trial.has_value());
  }));

  if (profiled) {
    const auto operations = [&] { return kernel.operations.count(launch.shape, judged.arguments); };
    device.profiler.end_launch(*profiled, judged.judgement, operations, reach);
  }
  const std::string_view call = judged.call != nullptr ? judged.call->symbol() : std::string_view();
  record(session, {name, judged.judgement, call, trial.has_value()});
  return trial ? finish_trial(session, kernel, *trial, issue) : CUDA_SUCCESS;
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
  record(session, {kGraphName, judgement});
  return CUDA_SUCCESS;
}

// Runs `counted` after any cut that is due at this launch, or `issue` if it is only captured. The
// summary of `function`, if that is not null, is waited for between passes, where a cut can come.
CUresult in_order(CUfunction function, CUstream stream, bool per_thread, Issue issue,
                  Issue counted) {
  bool is_early = false;
  for (Session& own = session();; own.gate.hold_launch()) {
    if (std::exchange(is_early, false)) {
      const int saved_errno = errno;
      std::this_thread::sleep_for(kSummaryPoll);
      errno = saved_errno;
    }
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
    is_early = function != nullptr && lacks_summary(own, function);
    if (!is_early) return own.device.recovering(counted);
  }
}

}  // namespace

CUresult submit_launch(const Launch& launch, Issue issue) {
  if (launch.function == nullptr) return guarded(issue);
  return in_order(launch.function, launch.stream, launch.per_thread, issue,
                  [&] { return issue_kernel(session(), launch, issue); });
}

CUresult submit_graph(CUgraphExec instance, CUstream stream, bool per_thread, Issue issue) {
  return in_order(nullptr, stream, per_thread, issue, [&] {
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
