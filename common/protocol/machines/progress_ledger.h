// Adds up what ranks report, so that each piece of effort is put in exactly one event.
#pragma once

#include <vector>

#include "common/protocol/job.h"

namespace reprise {

void add(msg::LaunchCounts& sum, const msg::LaunchCounts& more);
void add(msg::SavedBytes& sum, const msg::SavedBytes& more);
void add(msg::Effort& sum, const msg::Effort& more);

class ProgressLedger {
 public:
  explicit ProgressLedger(uint32_t ranks) : ranks_(ranks) {}

  void note_effort(uint32_t rank, const msg::Effort& total);
  void note_transfer(uint32_t rank, const msg::Transfer& now) { ranks_[rank].transfer = now; }
  void note_position(uint32_t rank, const msg::Progress& progress);

  [[nodiscard]] const std::vector<msg::Progress>& ranks() const { return ranks_; }
  [[nodiscard]] msg::LaunchCounts launches() const;
  // What has been noted since the last call.
  msg::Effort take_effort();

 private:
  std::vector<msg::Progress> ranks_;
  msg::Effort untaken_;
};

}  // namespace reprise
