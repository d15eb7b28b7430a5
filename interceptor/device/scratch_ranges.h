// Device bytes whose contents the application has given up. They are zeroed at a cut, and so are
// stored as the one chunk of zeros. Under the turn.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base/types.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor {

class ScratchRanges {
 public:
  struct Declared {
    CUcontext context;
    DeviceRange range;
  };

  void declare(CUcontext context, DeviceRange range) {
    note_write(range);
    declared_.push_back({context, range});
  }
  // A write to any part of a declared range ends its declaration.
  void note_write(DeviceRange range) {
    std::erase_if(declared_, [&](const Declared& each) {
      return each.range.begin < range.end && range.begin < each.range.end;
    });
  }
  [[nodiscard]] std::vector<Declared> take() { return std::exchange(declared_, {}); }

 private:
  std::vector<Declared> declared_;
};

}  // namespace reprise::interceptor
