// The driver's checkpoint unmaps its device files, and its restore needs the same addresses back.
// This keeps anything else from being mapped there meanwhile.
#pragma once

#include <cstdint>
#include <vector>

#include "common/base/result.h"

namespace reprise::interceptor {

class VacatedRanges {
 public:
  // Just before the checkpoint, just after it, and just before the restore.
  Status survey();
  void hold();
  void give_back();

 private:
  struct Range {
    void* start;
    size_t size_bytes;
    bool held = false;
  };

  std::vector<Range> ranges_;
};

}  // namespace reprise::interceptor
