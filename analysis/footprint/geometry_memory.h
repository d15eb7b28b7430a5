// The geometries of a kernel's latest launches, by what they depend on. Each lies in few cache
// lines, since a launch with new sizes writes where nothing has been for a while. Nothing is
// allocated after construction.
#pragma once

#include <vector>

#include "analysis/footprint/patches.h"

namespace reprise {

class GeometryMemory {
 public:
  // What comparing the patches of two pointers gave.
  struct Comparison {
    uint32_t written;
    uint32_t read;
    int64_t distance_bytes;
    std::optional<Conflict> conflict;
  };
  struct Memo {
    Geometry geometry;
    size_t comparison_count = 0;  // Of all that were made; the latest are kept.
    std::array<Comparison, 6> comparisons;
  };

  GeometryMemory(size_t key_words, const Patches& patches);

  // If the key is not among the latest, replaces the oldest memo by an empty one and says true.
  std::pair<Memo&, bool> find_or_add(const uint64_t* key);

 private:
  static constexpr size_t kMemos = 64;

  std::array<int16_t, kMemos> tags_{};  // Of each key. They differ, and are odd once in use.
  size_t added_ = 0;
  size_t key_words_;
  size_t most_reaches_;
  size_t most_certain_writes_;
  std::vector<uint64_t> keys_;
  std::vector<Geometry::Reach> reaches_;
  std::vector<Geometry::Certain> certain_writes_;
  std::vector<Memo> memos_;
};

}  // namespace reprise
