#include "analysis/footprint/footprint.h"

namespace reprise {

Footprint Footprint::fill(DeviceRange to) {
  Footprint footprint{.bounded = true, .deterministic = true};
  if (to.size_bytes() != 0) footprint.may_write = footprint.must_write = {Box::of(to)};
  return footprint;
}

Footprint Footprint::copy(DeviceRange to, DeviceRange from) {
  Footprint footprint = fill(to);
  if (from.size_bytes() != 0) footprint.may_read_first = {Box::of(from)};
  return footprint;
}

}  // namespace reprise
