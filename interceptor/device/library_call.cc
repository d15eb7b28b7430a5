#include "interceptor/device/library_call.h"

#include <algorithm>

namespace reprise::interceptor {
namespace {

bool overlaps(std::span<const Box> boxes, DeviceRange range) {
  return std::ranges::any_of(
      boxes, [&](const Box& box) { return box.begin < range.end && range.begin < box.hull().end; });
}

}  // namespace

LibraryCall::LibraryCall(const char* symbol, const contracts::Contract& contract)
    : symbol_(symbol), contract_(contract) {
  REPRISE_CHECK(std::exchange(innermost, this) == nullptr);
}

void LibraryCall::note_stranger() {
  if (innermost != nullptr) innermost->is_whole_ = false;
}

// Only a certain write proves anything: the analysis may overstate the rest.
bool LibraryCall::is_contradicted_by(const Footprint& own) const {
  if (!own.bounded || own.must_write.empty()) return false;
  RangeSet allowed;
  terms_->judgement.footprint.for_each_written_hull(
      [&](DeviceRange hull) { allowed.insert(hull); });
  return std::ranges::any_of(own.must_write, [&](const Box& box) {
    const DeviceRange first_run{box.begin, box.begin + box.run_bytes};
    const DeviceRange last_run{DeviceAddress{raw(box.hull().end) - box.run_bytes}, box.hull().end};
    return !allowed.contains(first_run) || !allowed.contains(last_run);
  });
}

// Such as the library's own workspace. It may hold counters that one call leaves for the next, so
// it is no scratch.
void LibraryCall::add_other_memory(const Footprint& own, DeviceRange range) {
  Judgement& judgement = terms_->judgement;
  const bool writes = !own.bounded || overlaps(own.may_write, range);
  if ((writes || overlaps(own.may_read_first, range)) && !other_read_.contains(range)) {
    other_read_.insert(range);
    judgement.footprint.may_read_first.push_back(Box::of(range));
  }
  if (!writes || other_written_.contains(range)) return;
  other_written_.insert(range);
  judgement.footprint.may_write.push_back(Box::of(range));
  judgement.footprint.may_write_unsteadily.push_back(Box::of(range));
  if (std::exchange(judgement.verdict, Verdict::kNotIdempotent) == Verdict::kIdempotent) {
    judgement.reason_parts = {"part of ", symbol_,
                              ", which may update memory that its contract does not name, such as "
                              "the library's own workspace"};
  }
}

const Judgement* LibraryCall::admit(const Footprint& own, std::span<const DeviceRange> given,
                                    const AllocationMap& allocations) {
  if (is_void_) return nullptr;
  if (!terms_) {
    terms_ = contracts::terms_of(contract_, symbol_, allocations);
  } else if (generation_ != allocations.generation()) {
    // The library may allocate as it goes, but nothing that we would copy may have been freed.
    is_void_ = std::ranges::any_of(terms_->judgement.footprint.may_write, [&](const Box& box) {
      const std::optional<DeviceRange> allocation = allocations.find(box.begin);
      return !allocation || box.hull().end > allocation->end;
    });
  }
  generation_ = allocations.generation();
  is_void_ |= !terms_;
  if (is_void_) return nullptr;
  for (const DeviceRange& range : given) {
    if (!terms_->allocations.contains(range)) add_other_memory(own, range);
  }
  is_void_ = is_contradicted_by(own);
  return is_void_ ? nullptr : &terms_->judgement;
}

CUresult LibraryCall::submit(Work& work, const Recipes& recipes, const Queue& queue,
                             const Operation* replay, Issue issue) {
  const bool is_first = parts_ == 0;
  part_ = terms_->judgement.footprint;
  part_.must_write.clear();
  bool follows = is_whole_ && is_first;
  if (is_whole_ && region_ && replay != nullptr)
    REPRISE_TRY_CUDA(work.would_join(*region_, queue, part_, follows));
  if (!follows) {
    part_.may_read_first.insert(part_.may_read_first.end(), part_.may_write.begin(),
                                part_.may_write.end());
  }
  const bool was_held = is_first || recipes.holds(this);
  const Work::Part part{this, terms_->is_tight, is_first ? terms_->scratch_bytes : UINT64_MAX};
  REPRISE_TRY_CUDA(work.submit(queue, part_, replay, issue, &part));

  region_ = follows ? work.open_region() : std::nullopt;
  if (parts_++ == 0) context_ = queue.context;
  is_repeatable_ &= was_held && replay != nullptr && queue.context == context_;
  if (is_repeatable_) append_part(*replay, log_);
  return CUDA_SUCCESS;
}

void LibraryCall::offer(Auditor& auditor, const Recipes& recipes, bool alone) const {
  if (!is_whole_ || !is_repeatable_ || !recipes.holds(this)) return;
  const ScopedContext scope(context_);
  auditor.repeat_call({symbol_, terms_->judgement, alone, nullptr, terms_->scratch},
                      [&] { return enqueue({CallOperation{}, log_}, CU_STREAM_LEGACY); });
}

void LibraryCall::end(Work& work, Recipes& recipes, bool succeeded) {
  const Footprint& footprint = terms_->judgement.footprint;
  const bool is_complete = succeeded && is_whole_;
  if (is_complete && region_) work.note_written(*region_, footprint.must_write);
  const Operation whole{CallOperation{}, log_};
  recipes.end_call(this, context_, footprint, is_complete && is_repeatable_ ? &whole : nullptr);
}

}  // namespace reprise::interceptor
