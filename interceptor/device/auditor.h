// Holds footprints against what the device does, for --check-footprints. Under the turn.
//
// With the device idle, all allocations are hashed before and after an operation. It must change
// nothing outside its may-write set. If it is idempotent and deterministic, its must-write set is
// then spoiled, and a second run has to leave every byte as the first did. Otherwise the job stops.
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
  };

  Auditor(const Attachment& attachment, const Allocations& allocations, Work& work,
          Transfers& transfers)
      : attachment_(attachment), allocations_(allocations), work_(work), transfers_(transfers) {}

  // Issues the operation, and checks it if it is in the sample and nothing else can write.
  CUresult watch(const Subject& subject, Issue issue) {
    return attachment_.settings().audit_rate == 0 ? issue() : sample(subject, issue);
  }
  // Whether an operation has been checked since the last call.
  [[nodiscard]] bool take_checked() { return std::exchange(checked_, false); }

 private:
  struct Piece {
    DeviceRange allocation;
    DeviceRange range;
    msg::ChunkHash whole;
    msg::ChunkHash unwritten;  // With zeros for the may-write set.
  };
  using Survey = std::vector<Piece>;

  CUresult sample(const Subject& subject, Issue issue);
  [[nodiscard]] CUresult survey(const Footprint& footprint, Survey& pieces) const;
  void spoil(const Footprint& footprint) const;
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
