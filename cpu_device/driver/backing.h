// The host memory that holds one allocation's bytes. It is freed with its last reference.
//
// Work on a stream holds a reference for as long as it uses bytes(), so freeing or unmapping device
// memory under a running kernel cannot harm the host.
#pragma once

#include <memory>

#include "common/base/fd.h"
#include "common/base/types.h"

namespace reprise::cpu {

class Backing {
 public:
  enum class Kind {
    kDevice,
    kShareable,  // Device memory in a memory file, which other processes can import.
    kImported,
    kManaged,
    kPinned,
    kRegistered,  // The application's own memory.
  };

  // Zeroed memory of a kind that is neither imported nor registered. Null if there is no room.
  static std::shared_ptr<Backing> allocate(Kind kind, int device, uint64_t size_bytes);
  // Null unless `fd` came from share(), on a device that is visible here. The descriptor stays the
  // caller's.
  static std::shared_ptr<Backing> import(int fd);

  // Of each device. Memory is counted in the process that created it, and only there.
  [[nodiscard]] static uint64_t total_bytes();
  [[nodiscard]] static uint64_t free_bytes(int device);

  Backing(Kind kind, int device, std::byte* start, uint64_t size_bytes);
  Backing(const Backing&) = delete;
  ~Backing();

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] std::span<std::byte> bytes() const { return {start_, size_bytes_}; }
  [[nodiscard]] bool is_host() const {
    return kind_ == Kind::kPinned || kind_ == Kind::kRegistered;
  }

  // A new descriptor for import(). Empty unless the memory is shareable.
  [[nodiscard]] Fd share();

  // Why a process checkpoint cannot save this memory, or null.
  [[nodiscard]] const char* checkpoint_obstacle() const;
  // Copy device memory to private anonymous memory, and back. Each does nothing a second time, and
  // leaves the bytes where they were if it fails.
  [[nodiscard]] bool evacuate();
  [[nodiscard]] bool bring_back();

 private:
  [[nodiscard]] bool is_own_device_memory() const;
  [[nodiscard]] std::byte* map_new();
  void move_to(std::byte* start);

  Kind kind_;
  int device_;
  uint64_t id_;
  std::byte* start_;
  uint64_t size_bytes_;
  Fd file_;
  bool exported_ = false;
  bool evacuated_ = false;
};

}  // namespace reprise::cpu
