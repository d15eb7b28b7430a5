// Which of a region's operations, on several streams, are known to come before which.
//
// Two operations conflict if a hull that one may write overlaps a hull that the other may touch.
// While every conflicting pair is ordered, each execution that the device may choose equals the one
// in issue order, as Region needs. That includes the copies aside, which lie in their operation's
// written hulls and on its stream. An order that nobody reports only makes races() say yes more
// often. Clearing keeps its memory. Not thread-safe.
#pragma once

#include <array>
#include <vector>

#include "analysis/footprint/footprint.h"
#include "analysis/footprint/stamped_ranges.h"

namespace reprise {

class StreamOrder {
 public:
  static constexpr size_t kMostStreams = 32;
  // How many operations of each stream come before some point.
  using Point = std::array<uint32_t, kMostStreams>;

  // Streams are numbered from 0 as they are added.
  size_t add_stream();
  // What an event that is recorded there now stands for.
  [[nodiscard]] const Point& end_of(size_t stream) const { return streams_[stream].end; }
  // What comes next on the stream comes after that point.
  void wait(size_t stream, const Point& point);

  // Whether an operation, next on that stream, would conflict with one that is not before it.
  [[nodiscard]] bool races(size_t stream, const Footprint& footprint);
  void add(size_t stream, const Footprint& footprint);
  void clear() { count_ = 0; }

 private:
  struct Touch {
    DeviceRange range;
    uint32_t operation;
    bool writes;
  };
  struct Stream {
    Point end{};
    // Sorted into the two below only when another stream asks, so that a lone one pays little.
    std::vector<Touch> unsorted;
    StampedRanges read;  // By the latest operation, counted from 1.
    StampedRanges written;

    void sort();
  };

  std::vector<Stream> streams_;
  size_t count_ = 0;  // The others are spare.
};

}  // namespace reprise
