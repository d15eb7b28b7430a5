// A call of a library that has a contract, while it is in progress on this thread.
//
// The launches, fills and copies that the library issues meanwhile are its parts. They all have the
// call's footprint, and a region that holds the first replays the rest behind it. A part that
// cannot rely on that counts as reading all that the call may write, so a region may close, a fault
// be repaired or a cut fall between any two. A part that data could steer out of that footprint
// runs only once the earlier ones are known to be good. The call's certain writes count only once
// it has succeeded. The methods from give_up() on are called under the device's turn.
#pragma once

#include "interceptor/contracts/contract.h"
#include "interceptor/device/auditor.h"
#include "interceptor/device/work.h"

namespace reprise::interceptor {

class LibraryCall {
 public:
  // Both must outlive it.
  LibraryCall(const char* symbol, const contracts::Contract& contract);
  LibraryCall(const LibraryCall&) = delete;
  LibraryCall& operator=(const LibraryCall&) = delete;
  ~LibraryCall() { innermost = nullptr; }

  [[nodiscard]] static LibraryCall* current() { return innermost; }
  // This thread is issuing something that is no part of its call, if it is in one.
  static void note_stranger();
  // The same for a transfer, which writes these bytes.
  static void note_exchange(DeviceRange written);

  [[nodiscard]] std::string_view symbol() const { return symbol_; }
  [[nodiscard]] bool has_parts() const { return parts_ != 0; }

  // The rest of the call has no contract.
  void give_up() { is_void_ = true; }
  // Takes the next part, given what is known of it by itself and the memory that it is given. Null
  // if the contract does not cover it. The result is valid until the next admit().
  const Judgement* admit(const Queue& queue, const Footprint& own,
                         std::span<const DeviceRange> given, const AllocationMap& allocations);
  // As Work::submit, for the part that was admitted.
  CUresult submit(Work& work, const Recipes& recipes, const Queue& queue, const Operation* replay,
                  Issue issue);
  // Once the library has succeeded, and before end(): lets the auditor run the parts again.
  void offer(Auditor& auditor, const Recipes& recipes, bool alone) const;
  // The library has returned.
  void end(Work& work, Recipes& recipes, bool succeeded);

 private:
  [[nodiscard]] bool is_contradicted_by(const Footprint& own) const;
  [[nodiscard]] bool may_stray(const Footprint& own) const;
  void add_other_memory(const Footprint& own, DeviceRange range);

  static inline thread_local LibraryCall* innermost = nullptr;

  const char* symbol_;
  const contracts::Contract& contract_;
  std::optional<contracts::Terms> terms_;  // With the other memory that parts were given.
  uint64_t generation_ = 0;                // Of the allocations that they hold for.
  bool is_void_ = false;
  RangeSet other_read_;
  RangeSet other_written_;
  std::vector<Box> trusted_by_part_;  // By the one that was admitted.
  Footprint part_;

  uint64_t parts_ = 0;
  bool is_whole_ = true;     // Nothing but parts has been issued.
  bool is_unbroken_ = true;  // Or parts, and before them the transfers that wrote `uploaded_`.
  RangeSet uploaded_;
  // Work::settlements() of the region that holds every part.
  std::optional<uint64_t> region_;
  bool is_repeatable_ = true;
  Queue queue_;  // Of the first part.
  Bytes log_;    // The arguments of a CallOperation.
};

}  // namespace reprise::interceptor
