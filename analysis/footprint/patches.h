// What a survey finds: lattices of bytes, relative to the launch's pointers, that together hold
// every access. They are compared as they are, and outlined as a geometry for the footprint.
// Nothing is allocated after construction.
#pragma once

#include <memory>
#include <vector>

#include "analysis/footprint/lattice.h"

namespace reprise {

// A list in memory that another owns.
template <typename T>
class FixedList {
 public:
  FixedList() = default;
  explicit FixedList(std::span<T> room) : begin_(room.data()), room_(room.size()) {}

  [[nodiscard]] const T* begin() const { return begin_; }
  [[nodiscard]] const T* end() const { return begin_ + size_; }
  T& back() { return begin_[size_ - 1]; }
  void clear() { size_ = 0; }
  void push_back(const T& value) {
    REPRISE_CHECK(size_ < room_);
    begin_[size_++] = value;
  }

 private:
  T* begin_ = nullptr;
  uint32_t room_ = 0;
  uint32_t size_ = 0;
};

struct Geometry {
  // Offsets of this magnitude stand for any that is larger.
  static constexpr int64_t kFar = int64_t{1} << 60;

  struct Reach {
    uint32_t pointer = 0;
    uint32_t traits = 0;  // Of KernelSummary::Access.
    // The accesses that go furthest.
    uint32_t lowest = 0;
    uint32_t highest = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };
  struct Certain {
    uint32_t pointer = 0;
    int64_t begin = 0;
    int64_t run_bytes = 0;
    expression::Lattice::Stride rows{0, 1};
  };

  FixedList<Reach> reaches;
  FixedList<Certain> certain_writes;
  // A thorough survey might give shorter reaches.
  bool improvable = false;
};

// Two accesses, of which the one may write what the other reads.
struct Conflict {
  uint32_t write = 0;
  uint32_t read = 0;
  // A thorough survey might part them.
  bool improvable = false;
};

class Patches {
 public:
  enum class Quality : uint8_t {
    kCertain,     // Every byte is accessed.
    kPossible,    // Data decides, or the summary does not tell.
    kImprovable,  // Smaller cells would tell more.
  };

  // The summary must outlive it.
  explicit Patches(const KernelSummary& summary);

  // The most that a geometry can hold, of reaches with all the given traits and of certain writes.
  [[nodiscard]] size_t most_reaches(uint32_t traits) const;
  [[nodiscard]] size_t most_certain_writes() const;

  [[nodiscard]] size_t size() const { return count_; }
  // Drops the later ones. Their accesses must have had none before.
  void keep_first(size_t count) { count_ = count; }
  // The lattice is moved by `shift_bytes`, and must then lie within Geometry::kFar of 0.
  void add(uint32_t access, const expression::Lattice& bytes, int64_t shift_bytes, Quality quality);
  // For offsets that may be of any size.
  void add_hull(uint32_t access, expression::Interval offsets, Quality quality);

  void outline(Geometry& geometry);
  // Between writes through one pointer and reads through another that is `distance_bytes` higher.
  [[nodiscard]] std::optional<Conflict> conflict(uint32_t written, uint32_t read,
                                                 int64_t distance_bytes) const;

 private:
  static constexpr size_t kReachesPerKind = 4;

  struct Patch {
    uint32_t access;
    uint32_t pointer;
    uint32_t traits;
    Quality quality;
    expression::Lattice bytes;
  };
  // The accesses with one pointer and the same traits.
  struct Kind {
    uint32_t pointer = 0;
    uint32_t traits = 0;
    size_t most = 0;
    size_t count = 0;
    std::array<Geometry::Reach, kReachesPerKind> reaches;
  };

  [[nodiscard]] std::span<const Patch> patches() const { return {patches_.get(), count_}; }
  static void widen(Kind& kind, const Patch& patch);
  static void move_reaches(Kind& kind, Geometry& geometry);
  void add_certain_writes(uint32_t pointer, Geometry& geometry);

  std::span<const KernelSummary::Access> accesses_;
  std::vector<Kind> kinds_;
  std::vector<uint32_t> kind_of_;  // For each access.
  std::vector<uint32_t> latest_;   // For each access, its last patch, if it has one.
  std::vector<uint32_t> written_pointers_;
  size_t room_;  // Beyond this many patches, only an access without any gets one.
  std::unique_ptr<Patch[]> patches_;
  size_t count_ = 0;
  std::vector<const expression::Lattice*> certain_;  // Scratch.
};

}  // namespace reprise
