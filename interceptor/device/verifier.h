// Finds silent corruption, by running a sample of deterministic launches twice. Under the turn.
//
// The device is idle around each run, and the bytes that a launch may write are hashed after it. If
// two runs differ, a third decides, and its result stands. Before a run is repeated, the bytes that
// it may write are put back, but for those that it certainly overwrites without reading them.
#pragma once

#include <optional>

#include "interceptor/device/work.h"

namespace reprise::interceptor {

class Verifier {
 public:
  struct Trial {
    RangeSet written;
    std::vector<std::pair<DeviceAddress, Bytes>> kept;
    bool repairs = true;  // No stray write can outlast a repeated run.
  };
  // Of a launch.
  struct Facts {
    const Footprint& footprint;
    bool can_repeat;  // It is an ordinary launch, of a kernel that has not been seen to vary.
    bool alone;       // Nothing else can write beside it, where it only may.
  };

  Verifier(AgentLink& link, const Attachment& attachment, Work& work, Transfers& transfers)
      : link_(link), attachment_(attachment), work_(work), transfers_(transfers) {}

  [[nodiscard]] bool is_sampled() const;
  // Before a sampled launch is submitted. Leaves `trial` empty if it cannot be verified.
  CUresult prepare(const Facts& facts, std::optional<Trial>& trial);
  // Once it has been submitted and counted. A fault that this returns is to be handed over, or
  // takes a rollback. `varies` is set if three runs gave three results, as a data race can.
  CUresult check(const Trial& trial, Issue issue, bool& varies);

 private:
  [[nodiscard]] static CUresult hash(const Trial& trial, msg::ChunkHash& digest);
  [[nodiscard]] static CUresult repeat(const Trial& trial, Issue issue, msg::ChunkHash& digest);
  void report(const Trial& trial);

  AgentLink& link_;
  const Attachment& attachment_;
  Work& work_;
  Transfers& transfers_;
};

}  // namespace reprise::interceptor
