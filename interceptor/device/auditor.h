// Holds footprints against what the device does, for --check-footprints. Under the turn.
//
// With the device idle, all allocations are hashed before and after an operation. It must change
// nothing outside its may-write set. If it is idempotent and deterministic, its must-write set is
// then spoiled, and a second run has to leave every byte as the first did. Otherwise the job stops.
// A launch inside a library's call answers to its own footprint and to the call's.
#pragma once

#include <string_view>

#include "analysis/footprint/launch_evaluator.h"
#include "interceptor/device/allocations.h"
#include "interceptor/device/work.h"

namespace reprise::interceptor {

class Auditor {
 public:
  struct Subject {
    std::string_view name;
    const Judgement& judgement;
    bool alone;  // No other thread is in a call that could write.
    const Footprint* of_call = nullptr;
    std::span<const Box> scratch;  // Is spoiled too, and may differ from run to run.
  };

  Auditor(const Attachment& attachment, const Allocations& allocations, Work& work,
          Transfers& transfers)
      : attachment_(attachment), allocations_(allocations), work_(work), transfers_(transfers) {}

  // Issues the operation, and checks it if it is in the sample and nothing else can write.
  CUresult watch(const Subject& subject, Issue issue) {
    return attachment_.settings().audit_rate == 0 ? issue() : sample(subject, issue);
  }
  // The second run alone, for a library's call that has just been issued.
  void repeat_call(const Subject& subject, Issue issue);
  // Whether an operation has been checked since the last call.
  [[nodiscard]] bool take_checked() { return std::exchange(checked_, false); }

 private:
  struct Piece {
    DeviceRange allocation;
    DeviceRange range;
    // Of its bytes, with zeros for the scratch, the may-write set, or that of the call.
    msg::ChunkHash lasting;
    msg::ChunkHash unwritten;
    msg::ChunkHash unwritten_by_call;
  };
  using Survey = std::vector<Piece>;

  CUresult sample(const Subject& subject, Issue issue);
  [[nodiscard]] bool draws(const Subject& subject);
  [[nodiscard]] bool repeat(const Subject& subject, const Survey& first, Issue issue) const;
  [[nodiscard]] CUresult wait_for_all_contexts() const;
  [[nodiscard]] CUresult survey(const Subject& subject, Survey& pieces) const;
  static void spoil(const Subject& subject);
  void expect_same(const Subject& subject, const Survey& one, const Survey& other,
                   msg::ChunkHash Piece::* part, std::string_view offence) const;

  const Attachment& attachment_;
  const Allocations& allocations_;
  Work& work_;
  Transfers& transfers_;
  uint64_t operations_ = 0;
  bool checked_ = false;
};

}  // namespace reprise::interceptor
