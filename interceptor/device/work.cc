#include "interceptor/device/work.h"

#include <algorithm>

#include "interceptor/device/library_call.h"

namespace reprise::interceptor {
namespace {

// About what a GPU copies in the time that it stands idle for a wait.
constexpr uint64_t kCloseCostBytes = 4 * kMiB;
// Bounds the log, and the work that one replay repeats.
constexpr uint64_t kMostOperations = 1024;
// A wrong guess of a wait's length costs at most this, and this part of the guess.
constexpr Clock::duration kMostSlack = std::chrono::microseconds(300);
constexpr int kSlackFraction = 4;
constexpr Clock::duration kLeastRise = std::chrono::microseconds(20);

bool is_hardware_fault(CUresult result) {
  return result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_NVLINK_UNCORRECTABLE ||
         result == CUDA_ERROR_CONTAINED || result == CUDA_ERROR_MPS_CLIENT_TERMINATED ||
         result == CUDA_ERROR_EXTERNAL_DEVICE;
}

template <typename T>
void add_once(std::vector<T>& values, const T& value) {
  if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
}

}  // namespace

bool is_fault(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
      return true;
    default:
      return is_hardware_fault(result);
  }
}

CUresult Work::submit(const Queue& queue, const Footprint& footprint, const Operation* replay,
                      Issue issue, const Part* part) {
  if (part == nullptr) LibraryCall::note_stranger();
  redoable_.reset();
  const Region::Plan* plan = nullptr;
  // An injected fault must take the same rung wherever the pauses fall.
  const bool is_pausing = back_off_.is_pausing() && !injector_.spoils_launches();
  if (replay != nullptr && footprint.bounded && queue.context != nullptr && !is_pausing &&
      attachment_.settings().analysis && !captures_.any()) {
    REPRISE_TRY_CUDA(plan_for(queue, footprint, plan));
  }
  if (plan != nullptr) {
    // The driver may refuse a copy of ours, as from another device. The application must not see
    // it.
    const auto copy = [&] { return log_.copy_aside(queue, plan->copy_aside); };
    const CUresult copied =
        plan->copy_aside.empty() ? copy() : profiler_.time_copy(queue, "copy aside", copy);
    if (is_fault(copied)) return copied;
    if (copied != CUDA_SUCCESS) {
      REPRISE_TRY_CUDA(abandon_plan(queue));
      plan = nullptr;
    }
  }
  if (plan == nullptr && region_open()) {
    REPRISE_TRY_CUDA(settle());
    back_off_.note_interruption();
  }

  if (footprint.bounded) {
    footprint.for_each_written_hull([&](DeviceRange range) { make_way_for_write(range); });
  } else {
    make_way_for_write(kAllMemory);
  }
  if (unproven_.empty()) unproven_launches_from_ = attachment_.block().launches();

  if (const CUresult issued = issue(); issued != CUDA_SUCCESS) {
    // Its copies are in no log, and the order that it would have given the streams does not hold.
    if (plan != nullptr && !is_fault(issued)) REPRISE_TRY_CUDA(abandon_plan(queue));
    return issued;
  }
  part == nullptr ? recipes_.note(queue.context, footprint, replay)
                  : recipes_.note_part(part->call, footprint);
  if (plan != nullptr) join_region(queue, footprint, *plan, *replay, part);
  back_off_.note_operation(plan != nullptr);
  add_once(unproven_, queue);
  ++unproven_operations_;
  note_context(queue.context);
  return CUDA_SUCCESS;
}

CUresult Work::would_join(uint64_t region, const Queue& queue, const Footprint& footprint,
                          bool& joins) {
  const Region::Plan* plan = nullptr;
  if (open_region() == region && !captures_.any()) {
    REPRISE_TRY_CUDA(plan_for(queue, footprint, plan));
    if (!region_open()) back_off_.note_interruption();
  }
  joins = open_region() == region;
  return CUDA_SUCCESS;
}

void Work::note_written(uint64_t region, const std::vector<Box>& boxes) {
  if (open_region() == region) region_->add({.bounded = true, .must_write = boxes}, {});
}

// A stream that the driver does not take has no copies, and could never be waited for.
CUresult Work::abandon_plan(const Queue& queue) {
  if (log_.has_staged_copies()) add_once(unproven_, queue);
  return settle();
}

void Work::join_region(const Queue& queue, const Footprint& footprint, const Region::Plan& plan,
                       const Operation& replay, const Part* part) {
  log_.append(replay);
  lanes_.add(queue, footprint);
  region_->add(footprint, plan);
  region_is_tight_ &=
      plan.skipped_bytes == 0 ||
      (part != nullptr ? part->is_tight : footprint.may_write == footprint.must_write);
  RankBlock& block = attachment_.block();
  block.copied_aside_bytes.add(plan.copy_bytes);
  const uint64_t uncounted_bytes = part != nullptr ? part->uncounted_bytes : 0;
  block.copy_skipped_bytes.add(plan.skipped_bytes - std::min(plan.skipped_bytes, uncounted_bytes));
  block.region_launches.add(replay.is_launch());
  block.region_copied_bytes.add(plan.copy_bytes);
}

CUresult Work::plan_for(const Queue& queue, const Footprint& footprint, const Region::Plan*& plan) {
  const uint64_t budget_bytes = attachment_.settings().undo_bytes;
  if (!region_) region_.emplace(budget_bytes, kCloseCostBytes);
  if (region_open() &&
      (region_->operations() >= kMostOperations || !lanes_.admits(queue, footprint))) {
    REPRISE_TRY_CUDA(settle());
  }
  const Region::Plan* found = &region_->plan(footprint);
  if (!found->protectable) return CUDA_SUCCESS;
  if (found->close_first || !region_open()) REPRISE_TRY_CUDA(settle());
  if (!log_.has_room(queue.context, found->copy_bytes)) {
    REPRISE_TRY_CUDA(settle());
    // Freeing the old space may wait for the whole device.
    if (!unproven_.empty() ||
        (log_.reserved_bytes(queue.context) != 0 && !transfers_.may_wait_for(nullptr)))
      return CUDA_SUCCESS;
    found = &region_->plan(footprint);
    if (!found->protectable || !log_.make_room(queue.context, found->copy_bytes, budget_bytes)) {
      return CUDA_SUCCESS;
    }
  }
  if (!region_open() && !unproven_.empty()) return CUDA_SUCCESS;  // It could not be waited for.

  // A copy may cover more than the operation writes. Taken while another queue writes there, it
  // would put stale bytes back. Other exchanges are left to overlap with the region.
  for (const Queue& other : other_writers(queue, found->copy_aside)) {
    if (!transfers_.may_wait_for(&other)) return CUDA_SUCCESS;
    REPRISE_TRY_CUDA(wait_for(other));
  }
  plan = found;
  return CUDA_SUCCESS;
}

std::vector<Queue> Work::other_writers(const Queue& queue,
                                       std::span<const DeviceRange> ranges) const {
  std::vector<Queue> writers;
  for (const Exchanges& other : exchanges_) {
    const auto written = [&](DeviceRange range) { return other.written.overlaps(range); };
    if (other.queue != queue && std::ranges::any_of(ranges, written))
      writers.push_back(other.queue);
  }
  return writers;
}

CUresult Work::before_exchange(const Queue& queue, DeviceRange written) {
  LibraryCall::note_exchange(written);
  REPRISE_TRY_CUDA(settle());
  note_context(queue.context);
  if (written.size_bytes() == 0) return CUDA_SUCCESS;
  before_overwrite(written);
  if (written != kAllMemory)
    note_effect(attachment_, msg::EffectKind::kWrite, virtual_memory_.as_saved(written));
  auto same = std::find_if(exchanges_.begin(), exchanges_.end(),
                           [&](const Exchanges& known) { return known.queue == queue; });
  if (same == exchanges_.end()) same = exchanges_.insert(same, {.queue = queue});
  same->written.insert(written);
  return CUDA_SUCCESS;
}

CUresult Work::before_download(const Queue& queue) {
  const bool closes_one = region_open() && region_is_tight_;
  const Redoable closed{closes_one ? unproven_.front() : queue,
                        attachment_.block().region_launches.get()};
  REPRISE_TRY_CUDA(before_exchange(queue, {}));
  if (closes_one && unproven_.empty()) redoable_ = closed;
  return CUDA_SUCCESS;
}

void Work::note_host_work(const Queue& queue) {
  const msg::RankSettings& settings = attachment_.settings();
  if (settings.verify_rate != 0 || settings.audit_rate != 0) add_once(host_work_, queue);
}

bool Work::has_host_work() {
  std::erase_if(host_work_, [](const Queue& queue) {
    const ScopedContext scope(queue.context);
    return queue.reachable() && driver().cuStreamQuery(queue.stream) != CUDA_ERROR_NOT_READY;
  });
  return !host_work_.empty();
}

void Work::before_overwrite(DeviceRange range) {
  recipes_.note_write(virtual_memory_.as_saved(range));
  redoable_.reset();
  make_way_for_write(range);
}

CUresult Work::zero_scratch() {
  for (const auto& [context, range] : scratch_.take()) {
    const ScopedContext scope(context);
    before_overwrite(range);
    REPRISE_TRY_CUDA(driver().cuMemsetD8Async(raw(range.begin), 0, range.size_bytes(), nullptr));
    REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
  }
  return CUDA_SUCCESS;
}

void Work::make_way_for_write(DeviceRange range) {
  scratch_.note_write(range);
  const std::optional<SaveBoard>& board = attachment_.board;
  if (!board || board->finished()) return;
  range = virtual_memory_.as_saved(range);
  if (board->is_safe(range)) return;
  const int64_t start = unix_nanoseconds();
  // A save that stands still is given up, and the agent says so. The job goes on either way.
  (void)board->wait_for(range);
  attachment_.block().save_wait_nanoseconds.add(record_phase("wait for the save", start));
}

CUresult Work::wait_for(const Queue& queue) {
  const ScopedContext scope(queue.context);
  REPRISE_TRY_CUDA(injector_.after_wait(queue.reachable()
                                            ? driver().cuStreamSynchronize(queue.stream)
                                            : driver().cuCtxSynchronize()));
  std::erase_if(exchanges_, [&](const Exchanges& known) { return known.queue == queue; });
  return CUDA_SUCCESS;
}

// While a transfer runs, the wait is a poll, which takes a core from others. It can be rare if the
// work behind the transfer is long, and in a loop that work is about as long as it was last time.
CUresult Work::settle() {
  redoable_.reset();
  if (unproven_.empty()) return CUDA_SUCCESS;
  Clock::duration& expected = recent_waits_[unproven_operations_ % recent_waits_.size()];
  for (const Queue& queue : unproven_) {
    if (transfers_.may_wait_for(&queue, std::min(kMostSlack, expected / kSlackFraction))) continue;
    drop_region();
    return CUDA_SUCCESS;
  }
  const Deadline start = Clock::now();
  REPRISE_TRY_CUDA(prove());
  // It rises slowly, so that one long wait among short ones misleads nobody.
  expected = std::min(Clock::now() - start, 2 * expected + kLeastRise);
  return CUDA_SUCCESS;
}

CUresult Work::prove() {
  if (unproven_.empty()) return CUDA_SUCCESS;
  for (const Queue& queue : unproven_) REPRISE_TRY_CUDA(wait_for(queue));
  forget_work();
  return CUDA_SUCCESS;
}

CUresult Work::wait_for_all() {
  CUresult first_error = CUDA_SUCCESS;
  for (const Queue& queue : unproven_) {
    const CUresult result = wait_for(queue);
    if (first_error == CUDA_SUCCESS) first_error = result;
  }
  return first_error;
}

CUresult Work::drain() {
  REPRISE_TRY_CUDA(prove());
  for (CUcontext context : contexts_) {
    const ScopedContext scope(context);
    REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
  }
  exchanges_.clear();
  return CUDA_SUCCESS;
}

CUresult Work::wait_if_safe(const Queue& queue, bool& waited) {
  REPRISE_TRY_CUDA(settle());
  waited = unproven_.empty() && transfers_.may_wait_for(&queue);
  return waited ? wait_for(queue) : CUDA_SUCCESS;
}

CUresult Work::forget(CUstream stream) {
  const RelaxedCaptureMode relaxed(captures_);
  std::erase_if(host_work_, [&](const Queue& queue) { return queue.stream == stream; });
  REPRISE_TRY_CUDA(settle());
  const auto unproven = std::ranges::find(unproven_, stream, &Queue::stream);
  if (unproven != unproven_.end()) {
    REPRISE_TRY_CUDA(wait_for(*unproven));
    unproven_.erase(unproven);
  }
  for (const Exchanges& known : exchanges_) {
    if (known.queue.stream == stream) return wait_for(Queue(known.queue));
  }
  return CUDA_SUCCESS;
}

CUresult Work::before_change(const void* graph_instance) {
  redoable_.reset();
  return log_.holds(graph_instance) ? settle() : CUDA_SUCCESS;
}

void Work::release() {
  forget_work();
  log_.free_space();
  profiler_.release();
  transfers_.release();
  exchanges_.clear();
  host_work_.clear();
  contexts_.clear();
  region_.reset();
}

void Work::note_context(CUcontext context) {
  if (context != nullptr) add_once(contexts_, context);
}

void Work::forget_work() {
  drop_region();
  unproven_.clear();
  unproven_operations_ = 0;
}

void Work::drop_region() {
  if (region_) region_->clear();
  region_is_tight_ = true;
  redoable_.reset();
  lanes_.clear();
  log_.clear();
  ++settlements_;
  attachment_.block().region_launches.set(0);
  attachment_.block().region_copied_bytes.set(0);
}

void Work::clear_suspects(const std::optional<Queue>& only, uint64_t launches) {
  if (only && std::ranges::any_of(unproven_, [&](const Queue& queue) { return queue != *only; }))
    return;
  unproven_launches_from_ = std::max(unproven_launches_from_, launches);
}

msg::Fault Work::describe(msg::FaultKind kind, int code, std::string text) const {
  const uint64_t launches = attachment_.block().launches();
  const uint64_t first = unproven_.empty() ? launches : unproven_launches_from_;
  return {.kind = kind,
          .code = code,
          .text = std::move(text),
          .first_suspect = first,
          .last_suspect = std::max(first + 1, launches) - 1,
          .region_launches = attachment_.block().region_launches.get()};
}

bool Work::recover(CUresult fault, uint64_t settlements_before) {
  // If work was forgotten since the call began, the fault may have been in that.
  bool replayable = region_open() && settlements() == settlements_before;
  // The service thread has no context of its own.
  const ScopedContext scope(current_context() != nullptr || contexts_.empty() ? current_context()
                                                                              : contexts_.front());
  while (!handed_over_) {
    // An error that comes again is sticky. Asking also lets the rest of the region end.
    const CUresult again = unproven_.empty() ? driver().cuCtxSynchronize() : wait_for_all();
    const bool sticky = is_fault(again);
    msg::Fault report = describe(sticky ? msg::FaultKind::kSticky : msg::FaultKind::kDevice, fault,
                                 driver().name_of(fault));
    report.hardware = is_hardware_fault(fault);
    report.replayable = std::exchange(replayable, false) && again == CUDA_SUCCESS;
    if (link_.decide(report) == msg::Rung::kHandOver) {
      handed_over_ = sticky;
      recipes_.forget();
      forget_work();
      break;
    }
    REPRISE_CHECK(report.replayable);
    attachment_.block().replayed_launches.add(report.region_launches);
    const int64_t start = unix_nanoseconds();
    fault = log_.replay(unproven_.front());
    if (fault == CUDA_SUCCESS) fault = prove();
    attachment_.block().replay_nanoseconds.add(record_phase("re-execute", start));
    if (fault == CUDA_SUCCESS) return true;
  }
  return false;
}

bool Work::redo_for(std::string complaint) {
  const std::optional<Redoable> closed = std::exchange(redoable_, std::nullopt);
  const uint64_t launches = attachment_.block().launches();
  msg::Fault report{.kind = msg::FaultKind::kBadResult,
                    .text = std::move(complaint),
                    .replayable = closed && !captures_.any() && transfers_.may_wait_for(nullptr),
                    .first_suspect = launches,
                    .last_suspect = launches,
                    .region_launches = closed ? closed->launches : 0};
  if (link_.decide(report) == msg::Rung::kHandOver) return false;
  REPRISE_CHECK(closed && report.replayable);
  attachment_.block().replayed_launches.add(closed->launches);
  const int64_t start = unix_nanoseconds();
  const ScopedContext scope(closed->queue.context);
  log_.reopen();
  CUresult result = driver().cuCtxSynchronize();
  if (result == CUDA_SUCCESS) result = log_.replay(closed->queue);
  if (result == CUDA_SUCCESS) result = driver().cuCtxSynchronize();
  log_.clear();
  attachment_.block().replay_nanoseconds.add(record_phase("re-execute", start));
  return result == CUDA_SUCCESS || recover(result, settlements());
}

uint64_t Work::unreserved_bytes() const {
  const uint64_t budget_bytes = attachment_.settings().undo_bytes;
  return budget_bytes - std::min(budget_bytes, log_.reserved_bytes(current_context()));
}

}  // namespace reprise::interceptor
