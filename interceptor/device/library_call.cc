#include "interceptor/device/library_call.h"

#include <algorithm>

namespace reprise::interceptor {
namespace {

bool overlaps(std::span<const Box> boxes, DeviceRange range) {
  return std::ranges::any_of(
      boxes, [&](const Box& box) { return box.begin < range.end && range.begin < box.hull().end; });
}

RangeSet written_by(const Footprint& footprint) {
  RangeSet written;
  footprint.for_each_written_hull([&](DeviceRange hull) { written.insert(hull); });
  return written;
}

void append(std::vector<Box>& to, std::span<const Box> boxes) {
  to.insert(to.end(), boxes.begin(), boxes.end());
}

}  // namespace

LibraryCall::LibraryCall(const char* symbol, const contracts::Contract& contract)
    : symbol_(symbol), contract_(contract) {
  REPRISE_CHECK(std::exchange(innermost, this) == nullptr);
}

void LibraryCall::note_stranger() {
  if (innermost != nullptr) innermost->is_whole_ = innermost->is_unbroken_ = false;
}

void LibraryCall::note_exchange(DeviceRange written) {
  if (innermost == nullptr) return;
  innermost->is_whole_ = false;
  innermost->is_unbroken_ &= !innermost->has_parts();
  if (written.size_bytes() != 0) innermost->uploaded_.insert(written);
}

// Only a certain write proves anything: the analysis may overstate the rest.
bool LibraryCall::is_contradicted_by(const Footprint& own) const {
  if (!own.bounded || own.must_write.empty()) return false;
  const RangeSet allowed = written_by(terms_->judgement.footprint);
  return std::ranges::any_of(own.must_write, [&](const Box& box) {
    const DeviceRange first_run{box.begin, box.begin + box.run_bytes};
    const DeviceRange last_run{DeviceAddress{raw(box.hull().end) - box.run_bytes}, box.hull().end};
    return !allowed.contains(first_run) || !allowed.contains(last_run);
  });
}

// The contract holds for a part that finds what the earlier ones were to leave. It may take
// addresses or tensor maps from that, so on garbage only its own analysis bounds it.
bool LibraryCall::may_stray(const Footprint& own) const {
  if (!own.bounded) return true;
  const RangeSet allowed = written_by(terms_->judgement.footprint);
  return std::ranges::any_of(own.may_write_unsteadily,
                             [&](const Box& box) { return !allowed.contains(box.hull()); });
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

const Judgement* LibraryCall::admit(const Queue& queue, const Footprint& own,
                                    std::span<const DeviceRange> given,
                                    const AllocationMap& allocations) {
  // Parts on two streams would seem to race, and each would wait and copy.
  is_void_ |= has_parts() && queue != queue_;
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
  const auto add = [&](DeviceRange range) {
    if (!terms_->allocations.contains(range)) add_other_memory(own, range);
  };
  std::ranges::for_each(given, add);
  Footprint& whole = terms_->judgement.footprint;
  trusted_by_part_.clear();
  if (own.bounded) {
    // An offset may lead out of the allocation that an argument points into.
    for (const auto* boxes : {&own.may_read_first, &own.may_write}) {
      for (const Box& box : *boxes) {
        if (const std::optional<DeviceRange> range = allocations.find(box.begin)) add(*range);
      }
    }
    whole.deterministic &= own.deterministic;
    trusted_by_part_ = own.trusted_reads;
  }
  if ((has_parts() || !is_unbroken_) && may_stray(own)) append(trusted_by_part_, whole.may_write);
  is_void_ = is_contradicted_by(own);
  return is_void_ ? nullptr : &terms_->judgement;
}

CUresult LibraryCall::submit(Work& work, const Recipes& recipes, const Queue& queue,
                             const Operation* replay, Issue issue) {
  const bool is_first = parts_ == 0;
  part_ = terms_->judgement.footprint;
  part_.must_write.clear();
  append(part_.trusted_reads, trusted_by_part_);
  part_.for_each_written_hull([&](DeviceRange hull) {
    uploaded_.for_each_inside(
        hull, [&](DeviceRange input) { part_.may_read_first.push_back(Box::of(input)); });
  });
  bool follows = is_unbroken_ && is_first;
  if (is_unbroken_ && region_ && replay != nullptr)
    REPRISE_TRY_CUDA(work.would_join(*region_, queue, part_, follows));
  if (!follows) append(part_.may_read_first, part_.may_write);
  const bool was_held = is_first || recipes.holds(this);
  const Work::Part part{this, terms_->is_tight, is_first ? terms_->scratch_bytes : UINT64_MAX};
  REPRISE_TRY_CUDA(work.submit(queue, part_, replay, issue, &part));

  region_ = follows ? work.open_region() : std::nullopt;
  if (parts_++ == 0) queue_ = queue;
  is_repeatable_ &= was_held && replay != nullptr;
  if (is_repeatable_) append_part(*replay, log_);
  return CUDA_SUCCESS;
}

void LibraryCall::offer(Auditor& auditor, const Recipes& recipes, bool alone) const {
  if (!is_whole_ || !is_repeatable_ || !recipes.holds(this)) return;
  const ScopedContext scope(queue_.context);
  auditor.repeat_call({symbol_, terms_->judgement, alone, nullptr, terms_->scratch},
                      [&] { return enqueue({CallOperation{}, log_}, CU_STREAM_LEGACY); });
}

void LibraryCall::end(Work& work, Recipes& recipes, bool succeeded) {
  const Footprint& footprint = terms_->judgement.footprint;
  const bool is_complete = succeeded && is_whole_;
  if (is_complete && region_) work.note_written(*region_, footprint.must_write);
  const Operation whole{CallOperation{}, log_};
  recipes.end_call(this, queue_.context, footprint,
                   is_complete && is_repeatable_ ? &whole : nullptr);
}

}  // namespace reprise::interceptor
