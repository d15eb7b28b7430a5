#include "interceptor/hooks/launch.h"

#include <fmt/core.h>

#include <cerrno>
#include <thread>

#include "common/base/log.h"
#include "interceptor/device/library_call.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

constexpr std::string_view kGraphName = "cuGraphLaunch";
constexpr std::chrono::microseconds kSummaryPoll{500};

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c < ' ' || c > '~' ? fmt::format("\\u{:04x}", c) : std::string(1, c);
  }
  return quoted + '"';
}

void record(Session& session, std::string_view name, const Judgement& judgement,
            bool is_verified = false, const LibraryCall* call = nullptr) {
  const Attachment& attachment = session.attachment;
  session.gate.note_launch(name);
  RankBlock& block = attachment.block();
  if (attachment.verdicts) {
    const std::string line = fmt::format(
        "{{\"rank\":{},\"launch\":{},\"kernel\":{},\"verdict\":\"{}\",\"reason\":{}{}{}{}}}\n",
        attachment.welcome.rank, block.launches(), json_string(name), name_of(judgement.verdict),
        json_string(judgement.reason()),
        call != nullptr ? R"(,"call":)" + json_string(call->symbol()) : "",
        is_verified ? R"(,"verified":true)" : "",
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
bool points_outside_allocations(Device& device, ByteView arguments) {
  bool found = false;
  if (!device.managed.any() && !device.virtual_memory.any()) return false;
  device.kernels.for_each_address(arguments, [&](DeviceAddress address) {
    const VirtualMemory& memory = device.virtual_memory;
    found |= device.managed.find(raw(address)) ||
             (!memory.is_in_run(raw(address)) && memory.is_mapped(raw(address)));
  });
  return found;
}

// The verdict of the library's call that the launch is part of, or null if it stands alone.
const Judgement* judge_as_part(Session& session, const Queue& queue, const Kernel& kernel,
                               ByteView arguments, const Footprint& own) {
  LibraryCall* call = LibraryCall::current();
  // Without its arguments, we know neither what it is given nor how to repeat it.
  if (call == nullptr || arguments.empty() || !session.attachment.settings().analysis)
    return nullptr;
  if (points_outside_allocations(session.device, arguments)) call->give_up();
  std::vector<DeviceRange> given;
  session.device.kernels.add_reachable(kernel, arguments, given);
  return call->admit(queue, own, given, session.device.allocations.map());
}

CUresult judge_and_issue(Session& session, const Launch& launch, Issue issue) {
  Device& device = session.device;
  const Queue queue = Queue::current(launch.stream, launch.per_thread);
  const std::lock_guard lock(device.turn);
  Kernel& kernel = device.kernels.find(launch.function);
  device.kernels.refresh(kernel, needs_summary(session));
  std::optional<Profiler::Launch> profiled =
      device.profiler.begin_launch(kernel.origin.name, launch.shape);
  const ByteView arguments = kernel.pack(launch.parameters, launch.extra, device.argument_scratch);
  device.managed.admit(kernel, arguments);
  CUcontext context = kernel.names_variables
                          ? Queue::behind(launch.stream, launch.per_thread).context
                          : queue.context;
  const Judgement& own = device.kernels.judge(kernel, context, launch.shape, arguments);
  const Judgement* as_part = judge_as_part(session, queue, kernel, arguments, own.footprint);
  LibraryCall* call = as_part != nullptr ? LibraryCall::current() : nullptr;
  const Judgement& judgement = as_part != nullptr ? *as_part : own;

  const LaunchOperation operation{launch.function, launch.shape, launch.shared_bytes};
  const auto reach = [&](auto& ranges) { device.kernels.add_reachable(kernel, arguments, ranges); };
  std::optional<Verifier::Trial> trial;
  if (device.verifier.is_sampled()) {
    const bool is_here = Queue::behind(launch.stream, launch.per_thread).context == queue.context;
    REPRISE_TRY_CUDA(device.verifier.prepare(
        {own.footprint, launch.plain && !kernel.varies && queue.context != nullptr && is_here,
         session.gate.is_alone() && !device.managed.any()},
        trial));
  }
  const auto watched = [&] {
    return device.auditor.watch({kernel.origin.name, own, session.gate.is_alone(),
                                 call != nullptr ? &judgement.footprint : nullptr},
                                issue);
  };
  const auto run = [&] {
    return device.injector.launch(
        session.attachment.block().launches(), queue.stream, reach,
        [&] { return device.profiler.time(profiled, queue, watched); }, trial.has_value());
  };
  if (call != nullptr) {
    Bytes storage;
    const auto replay = with_attributes(operation, arguments, launch.attributes, storage);
    REPRISE_TRY_CUDA(
        call->submit(device.work, device.recipes, queue, replay ? &*replay : nullptr, run));
  } else {
    const Operation replay{operation, arguments};
    REPRISE_TRY_CUDA(
        device.work.submit(queue, own.footprint, launch.plain ? &replay : nullptr, run));
  }
  if (profiled) {
    device.profiler.end_launch(
        *profiled, judgement, [&] { return kernel.operations.count(launch.shape, arguments); },
        reach);
  }
  record(session, kernel.origin.name, judgement, trial.has_value(), call);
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
                  [&] { return judge_and_issue(session(), launch, issue); });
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
