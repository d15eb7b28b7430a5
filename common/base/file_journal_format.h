// The folder in which a job's processes note what its files were before they changed them.
//
//   CUT/             a generation: the state at that cut of each path changed since
//   CUT/intact       removed, which takes no free space, when a change goes unrecorded
//   CUT/HASH.whole   a path's absence, or all of it
//   CUT/HASH.length  a file's length; undone after HASH.whole, which may hold later appends
//   CUT/HASH.trail   what the job did to the path, as in file_trail.h; older journals have none
//   restoring/RANK   there until that rank is restored; meanwhile no process changes a path
//   displaced/N/     what a rollback took out of files
//
// An entry appears complete or not at all, and its first writer wins, across processes and hosts.
// Paths are absolute, with no symbolic link before their last part.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/fd.h"
#include "common/base/file_trail.h"
#include "common/base/result.h"

namespace reprise {

// Holds the folder's absolute path in the application's environment.
inline constexpr const char* kFileJournalVariable = "REPRISE_FILE_JOURNAL";

namespace file_journal {

// A process holds a shared flock on this from before it journals a change until it has made it, and
// a dump holds it exclusively. So no cut falls between the two. Each tree has a /proc of its own.
inline constexpr const char* kGatePath = "/proc";

inline constexpr const char* kRestoring = "/restoring";

enum class Kind : uint32_t { kAbsent, kFile, kDirectory, kSymlink, kLength };

struct Entry {
  Kind kind;
  mode_t mode;
  uint64_t size_bytes;  // Of the file, or of the link's target.
  uint64_t inode;
  timespec modified;
  std::string path;
  std::string stored_in;  // A kFile's or kSymlink's data is in this file, at kDataOffset.
};

// Past any path, and on a block boundary so that a file system can share the data's blocks.
inline constexpr uint64_t kDataOffset = 8 * kKiB;

class Generation {
 public:
  explicit Generation(std::string folder) : folder_(std::move(folder)) {}
  static Generation of(const std::string& journal_dir, uint64_t cut);

  [[nodiscard]] const std::string& folder() const { return folder_; }

  // Makes the folder, empty and intact.
  Status create() const;
  // Each returns once the generation can undo a change to `path`: any change, appends alone, or its
  // creation, which has just happened. Devices, pipes and sockets are passed over.
  Status save_whole(const std::string& path) const;
  Status save_length(const std::string& path) const;
  Status save_absence(const std::string& path) const;
  // Makes entries() fail from now on, with `reason` if there is room to keep it.
  Status mark_broken(const std::string& reason) const;

  [[nodiscard]] bool has_whole(const std::string& path) const;
  [[nodiscard]] bool has_length(const std::string& path) const;
  [[nodiscard]] Trail trail(const std::string& path) const;
  // Makes it as if the job had not touched a path that has only a whole entry.
  Status forget(const std::string& path) const;

  // Sorted by path.
  Result<std::vector<Entry>> entries() const;

 private:
  [[nodiscard]] std::string entry_file(const std::string& path, std::string_view suffix) const;

  std::string folder_;
};

// The cuts that have a generation, oldest first.
Result<std::vector<uint64_t>> list_cuts(const std::string& journal_dir);

// False under /dev, /proc and /sys.
[[nodiscard]] bool holds_job_files(std::string_view path);

// Copies `size_bytes` from `offset` in `from` to the position of `to`.
Status copy_bytes(int from, uint64_t offset, uint64_t size_bytes, int to);

}  // namespace file_journal
}  // namespace reprise
