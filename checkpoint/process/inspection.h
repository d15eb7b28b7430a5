// What the processes of a tree hold, read from the tree's own /proc. Exact while the tree is
// frozen.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/process/file_journal.h"
#include "common/base/result.h"

namespace reprise {

// Names the first shared mapping found, other than of memory, whose contents cannot be rolled back.
Status check_restorable(const std::string& proc_dir);

// The files that are mapped to be executed, in order, but those that the image holds itself.
Result<std::vector<std::string>> code_mapped_in(const std::string& proc_dir);

// A file in /dev/shm, a memfd or System V memory, open or mapped shared.
struct HeldMemory {
  std::string path;
  dev_t device;
  ino_t inode;
  bool is_writable;
  bool is_hidden;  // A mapping whose file we, and so CRIU, may not reach through /proc.
};

Result<std::vector<HeldMemory>> memory_held_in(const std::string& proc_dir);
// Of the process that has this folder in a /proc. It may be running, and may end meanwhile.
std::vector<HeldMemory> memory_held_by(const std::string& folder);

// The regular files with a name that are open for writing, or mapped so that they can be written,
// now or after mprotect. Their data is synced, since the image will depend on it, and another host
// may be the one to read it.
Result<std::vector<OpenFile>> sync_written_files(const std::string& proc_dir);

}  // namespace reprise
