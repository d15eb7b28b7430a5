// Remembers the latest operations on the device. At a cut it makes a recipe of them, which goes
// into the snapshot with the rest of this process, and is run when that is restored. Under the
// turn.
#pragma once

#include "analysis/footprint/history.h"
#include "interceptor/device/allocations.h"
#include "interceptor/device/kernels.h"
#include "interceptor/device/operation_log.h"

namespace reprise::interceptor {

class Recipes {
 public:
  Recipes(const Attachment& attachment, const Allocations& allocations, const Kernels& kernels)
      : attachment_(attachment), allocations_(allocations), kernels_(kernels) {}

  // It has been issued. `replay` is null if it cannot be run again.
  void note(CUcontext context, const Footprint& footprint, const Operation* replay);
  // A part of a library's call has been issued, with a footprint that includes the earlier parts'.
  // It is held back until anything else is noted, which leaves the call without a recipe.
  void note_part(const void* call, const Footprint& footprint);
  [[nodiscard]] bool holds(const void* call) const {
    return held_call_ == call && kernels_generation_ == kernels_.generation();
  }
  // `replay` is null unless the call is complete, and each of its parts found it held.
  void end_call(const void* call, CUcontext context, const Footprint& footprint,
                const Operation* replay);
  // Of any other write to device memory, or of its end.
  void note_write(DeviceRange range);
  // Memory may hold anything.
  void forget(bool at_launch = false);

  // With the device idle. `step_launches` is 0 if it is not known.
  [[nodiscard]] msg::Outlook prepare(uint64_t step_launches);
  // Runs the recipe that was prepared last, and waits for it.
  [[nodiscard]] CUresult regenerate() const;

 private:
  // Of an operation.
  struct Occasion {
    CUcontext context;
    uint64_t launches;  // Made before it.
  };

  // False if nothing is remembered.
  bool make_room();
  void add(CUcontext context, const Footprint& footprint, const Operation* replay, bool is_launch);
  // `replay` is null if it is to be in no recipe.
  void append(CUcontext context, const Operation* replay);
  void forget_oldest(size_t count);
  void tell_profile(bool repeatable, bool is_launch) const;
  [[nodiscard]] std::vector<msg::Extent> next_written(uint64_t step_launches) const;

  const Attachment& attachment_;
  const Allocations& allocations_;
  const Kernels& kernels_;
  uint64_t kernels_generation_ = 0;
  size_t least_operations_ = 512;  // Remembered, and at most twice that.
  // These three number the operations alike.
  History history_;
  OperationLog operations_;
  std::vector<Occasion> occasions_;
  // And so do these two.
  OperationLog recipe_;
  std::vector<CUcontext> recipe_contexts_;
  const void* held_call_ = nullptr;
  Footprint held_;
};

}  // namespace reprise::interceptor
