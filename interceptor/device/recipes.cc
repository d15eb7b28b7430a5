#include "interceptor/device/recipes.h"

#include <algorithm>

#include "common/device/kernels.h"
#include "interceptor/profile/profiler.h"

namespace reprise::interceptor {
namespace {

using msg::EffectKind;

constexpr size_t kMostOperations = 1 << 17;

}  // namespace

bool Recipes::make_room() {
  if (std::exchange(held_call_, nullptr) != nullptr) add(nullptr, held_, nullptr, false);
  if (attachment_.settings().save == msg::SaveMode::kDriver) return false;
  // A kernel's handle may now be another's.
  if (std::exchange(kernels_generation_, kernels_.generation()) != kernels_generation_) forget();
  if (operations_.size() >= 2 * least_operations_)
    forget_oldest(operations_.size() - least_operations_);
  return true;
}

void Recipes::append(CUcontext context, const Operation* replay) {
  operations_.append(replay != nullptr ? *replay : Operation{});
  occasions_.push_back({context, attachment_.block().launches()});
}

void Recipes::forget_oldest(size_t count) {
  history_.forget_oldest(count);
  operations_.forget_oldest(count);
  occasions_.erase(occasions_.begin(), occasions_.begin() + count);
}

void Recipes::forget(bool at_launch) {
  held_call_ = nullptr;
  if (operations_.empty()) return;
  forget_oldest(operations_.size());
  if (follows_memory(attachment_))
    recorder::add(
        {attachment_.block().launches() + at_launch, 0, 0, EffectKind::kUnboundedOperation});
}

void Recipes::note(CUcontext context, const Footprint& footprint, const Operation* replay) {
  add(context, footprint, replay, replay == nullptr || replay->is_launch());
}

void Recipes::note_part(const void* call, const Footprint& footprint) {
  if (held_call_ != call && !make_room()) return;
  held_call_ = call;
  held_ = footprint;
}

void Recipes::end_call(const void* call, CUcontext context, const Footprint& footprint,
                       const Operation* replay) {
  if (held_call_ != call) return;
  if (!holds(call)) replay = nullptr;
  held_call_ = nullptr;
  add(context, footprint, replay, false);
}

void Recipes::add(CUcontext context, const Footprint& footprint, const Operation* replay,
                  bool is_launch) {
  if (!footprint.bounded) return forget(is_launch);
  if (!make_room()) return;
  // An instance of a graph can be changed before the cut.
  const bool repeatable = replay != nullptr && footprint.deterministic && context != nullptr &&
                          !std::holds_alternative<GraphOperation>(replay->what);
  history_.add_operation(footprint, repeatable);
  append(context, repeatable ? replay : nullptr);
  if (follows_memory(attachment_)) tell_profile(repeatable, is_launch);
}

void Recipes::note_write(DeviceRange range) {
  // Outside the allocations lie constants, and no footprint shows who reads those.
  const std::optional<DeviceRange> allocation = allocations_.map().find(range.begin);
  if (!allocation || range.end > allocation->end) return forget();
  if (!make_room()) return;
  history_.begin_operation(false);
  history_.add({range, History::Use::kMayWrite});
  append(nullptr, nullptr);
  if (follows_memory(attachment_)) tell_profile(false, false);
}

void Recipes::tell_profile(bool repeatable, bool is_launch) const {
  const uint64_t launches = attachment_.block().launches() + is_launch;
  recorder::add(
      {launches, 0, 0, repeatable ? EffectKind::kRepeatableOperation : EffectKind::kOperation});
  for (const auto& [range, use] : history_.accesses_of(history_.size() - 1)) {
    const EffectKind kind = use == History::Use::kRead       ? EffectKind::kRead
                            : use == History::Use::kMayWrite ? EffectKind::kMayWrite
                                                             : EffectKind::kMustWrite;
    recorder::add({launches, raw(range.begin), range.size_bytes(), kind});
  }
}

// The next step will write as the last one did.
std::vector<msg::Extent> Recipes::next_written(uint64_t step_launches) const {
  const uint64_t now = attachment_.block().launches();
  const uint64_t from = step_launches == 0 ? 0 : now - std::min(now, step_launches);
  RangeSet seen;
  std::vector<msg::Extent> extents;
  for (size_t operation = 0; operation < operations_.size(); ++operation) {
    if (occasions_[operation].launches < from) continue;
    for (const auto& [range, use] : history_.accesses_of(operation)) {
      if (use != History::Use::kMayWrite || seen.contains(range)) continue;
      seen.insert(range);
      extents.push_back({raw(range.begin), range.size_bytes()});
    }
  }
  return extents;
}

msg::Outlook Recipes::prepare(uint64_t step_launches) {
  recipe_.clear();
  recipe_contexts_.clear();
  if (!make_room()) return {};
  // Copies and fills are operations too.
  least_operations_ = std::clamp<size_t>(2 * step_launches, least_operations_, kMostOperations);
  std::vector<DeviceRange> saved;
  for (const msg::Allocation& allocation : allocations_.in_slabs()) {
    const DeviceAddress begin{allocation.address};
    saved.push_back({begin, begin + allocation.size_bytes});
  }
  const Recipe recipe = history_.recipe(saved, kChunkBytes);
  for (const size_t operation : recipe.operations) {
    recipe_.append(operations_[operation]);
    recipe_contexts_.push_back(occasions_[operation].context);
  }
  msg::Outlook outlook{.recipe_operations = recipe_.size(),
                       .next_written = next_written(step_launches)};
  for (const DeviceRange& chunk : recipe.chunks)
    outlook.regenerable.push_back({raw(chunk.begin), chunk.size_bytes()});
  return outlook;
}

// All on one stream at a time: issue order is one that every event allows.
CUresult Recipes::regenerate() const {
  for (size_t step = 0; step < recipe_.size(); ++step) {
    const ScopedContext scope(recipe_contexts_[step]);
    REPRISE_TRY_CUDA(enqueue(recipe_[step], CU_STREAM_LEGACY));
    if (step + 1 == recipe_.size() || recipe_contexts_[step + 1] != recipe_contexts_[step])
      REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
  }
  return CUDA_SUCCESS;
}

}  // namespace reprise::interceptor
