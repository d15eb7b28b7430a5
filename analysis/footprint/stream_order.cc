#include "analysis/footprint/stream_order.h"

#include "common/base/result.h"

namespace reprise {
namespace {

// A large graph that is launched again and again would otherwise take megabytes each time.
constexpr size_t kMostUnsorted = 16384;

bool touched_since(const StampedRanges& touched, const std::vector<Box>& boxes, uint32_t before) {
  bool found = false;
  for (const Box& box : boxes) {
    touched.for_each_inside(box.hull(),
                            [&](DeviceRange, uint32_t operation) { found |= operation > before; });
  }
  return found;
}

}  // namespace

void StreamOrder::Stream::sort() {
  for (const Touch& touch : unsorted) {
    (touch.writes ? written : read).stamp(touch.range, touch.operation);
  }
  unsorted.clear();
}

size_t StreamOrder::add_stream() {
  REPRISE_CHECK(count_ < kMostStreams);
  if (count_ == streams_.size()) streams_.emplace_back();
  Stream& added = streams_[count_];
  added.end = {};
  added.unsorted.clear();
  added.read.clear();
  added.written.clear();
  return count_++;
}

void StreamOrder::wait(size_t stream, const Point& point) {
  Point& end = streams_[stream].end;
  for (size_t other = 0; other < count_; ++other) end[other] = std::max(end[other], point[other]);
}

// A read that is not first is of bytes that the operation writes, so it needs no entry of its own.
bool StreamOrder::races(size_t stream, const Footprint& footprint) {
  for (size_t index = 0; index < count_; ++index) {
    Stream& other = streams_[index];
    const uint32_t before = streams_[stream].end[index];
    if (before == other.end[index]) continue;
    other.sort();
    if (touched_since(other.written, footprint.may_read_first, before) ||
        touched_since(other.written, footprint.may_write, before) ||
        touched_since(other.read, footprint.may_write, before)) {
      return true;
    }
  }
  return false;
}

void StreamOrder::add(size_t stream, const Footprint& footprint) {
  Stream& own = streams_[stream];
  const uint32_t operation = ++own.end[stream];
  for (const Box& box : footprint.may_read_first) {
    own.unsorted.push_back({box.hull(), operation, false});
  }
  for (const Box& box : footprint.may_write) own.unsorted.push_back({box.hull(), operation, true});
  if (own.unsorted.size() > kMostUnsorted) own.sort();
}

}  // namespace reprise
