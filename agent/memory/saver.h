// Stores one rank's snapshot in the background, while the job runs.
//
// The application must wait on the board before it overwrites or frees device memory. If it does
// not, the save fails: no chunk is stored that differs from its hash at the cut. A waiter is held
// for a copy while the staging arena has room, then for writes, and never for a sync.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/memory/device_memory.h"
#include "checkpoint/store/file_system.h"
#include "common/base/result.h"
#include "common/protocol/job.h"

namespace reprise {

struct SaveRequest {
  std::string store;  // JobPaths::store().
  uint64_t cut = 0;
  uint32_t rank = 0;
  ChunkTable table;
  std::string folder;   // Of regular files only. Each is removed once it is stored.
  msg::RankImage base;  // Of a committed checkpoint, whose chunks are not stored again.
  std::vector<msg::ChunkHash> elsewhere;  // Left to other ranks.
  std::vector<DeviceRange> next_written;  // Copied first, in this order, as fast as staging allows.
  bool local = false;                     // Whether packs go to the node's own tier.
  bool job_resumes =
      false;  // The files then leave it the cores, until note_resumed() or for a while.
  // Gives the image's `code`, on the saver's thread.
  std::function<std::vector<msg::CodeFile>()> identify_code;
};

class Saver {
 public:
  // One at a time for each DeviceMemory.
  static Result<std::unique_ptr<Saver>> start(DeviceMemory& memory, SaveRequest request,
                                              FileSystem& files = real_file_system());
  // Cancels the save, releases all waiters and joins the threads. What it wrote is left for
  // Store::collect.
  ~Saver();

  // For SaveBoard::attach.
  [[nodiscard]] int board_fd() const;
  // Becomes readable when the save has ended, and stays so.
  [[nodiscard]] int done_fd() const;
  void note_resumed() const;
  [[nodiscard]] msg::Transfer progress() const;
  // Only once done_fd() is readable. The image has `slabs`, `allocations`, `files` and `saved`, and
  // all that it names is synced.
  [[nodiscard]] Result<msg::RankImage> result();

 private:
  class Work;
  explicit Saver(std::unique_ptr<Work> work);

  std::unique_ptr<Work> work_;
};

}  // namespace reprise
