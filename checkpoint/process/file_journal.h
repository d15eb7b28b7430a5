// Rolls the files that a job writes back to how they were at a cut. One object serves a whole job.
//
// The journal is a folder with a generation for each cut. The application's processes add to the
// newest by themselves (interceptor/files), given the folder's absolute path in
// REPRISE_FILE_JOURNAL. All state is in the folder, and any call may be killed and made again.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "common/base/file_journal_format.h"
#include "common/base/result.h"

namespace reprise {

struct OpenFile {
  std::string path;
  bool append_only;
  uint64_t inode;

  bool operator==(const OpenFile&) const = default;
};

class FileJournal {
 public:
  explicit FileJournal(std::string folder) : folder_(std::move(folder)) {}

  // Makes the files' present state one that undo_to(cut) returns to. Cut 0 comes before any
  // application process starts, and discards whatever the folder held. Later cuts only grow, and
  // come while every rank is frozen and has called ProcessTree::record_open_files. They need never
  // be committed, and must not be if this fails.
  Status begin(uint64_t cut);

  // Names files that will be written after `cut` without being opened again. begin(cut) saves them,
  // since only then has every rank that shares them stopped, and fails if a path has meanwhile come
  // to name another file. Any process may call this.
  Status announce(uint64_t cut, const std::vector<OpenFile>& files);

  // Call it while no application process exists. Later cuts are forgotten; `cut` and earlier ones
  // can be returned to again. Refuses if any change since `cut` could not be journalled.
  // What it takes out of files is kept, and it says where.
  Status undo_to(uint64_t cut);

  // Between undo_to() and the restore: no process changes a path until each of so many ranks has
  // been through end_restore(), which may follow a failure too.
  Status begin_restore(uint32_t ranks);
  Status end_restore(uint32_t rank);
  // Makes an image of `cut` accept the files that the journal answers for, whatever their sizes.
  Status adapt_image(uint64_t cut, const std::string& image_dir) const;

  // Frees what only undoing to a cut before `cut` would need.
  Status forget_before(uint64_t cut);

 private:
  std::string folder_;
};

}  // namespace reprise
