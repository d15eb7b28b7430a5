#include "common/api/entry_points.h"

#include <tuple>

namespace reprise::api {
namespace {

constexpr EntryPoint kEntryPoints[] = {
#include "common/api/table.inc"
};

}  // namespace

std::span<const EntryPoint> entry_points() { return kEntryPoints; }

const EntryPoint* find_driver_entry(std::string_view name, int version, bool per_thread) {
  const EntryPoint* best = nullptr;
  for (const EntryPoint& entry : kEntryPoints) {
    if (entry.name != name || entry.since > version || (entry.per_thread && !per_thread)) continue;
    if (best == nullptr ||
        std::tie(entry.per_thread, entry.since) > std::tie(best->per_thread, best->since)) {
      best = &entry;
    }
  }
  return best;
}

}  // namespace reprise::api
