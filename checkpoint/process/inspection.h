// What the processes of a tree hold, read from the tree's own /proc. Exact while the tree is
// frozen.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/process/file_journal.h"
#include "common/base/result.h"

namespace reprise {

// Names the first thing found that CRIU would bring back with other contents, or no longer shared.
Status check_restorable(const std::string& proc_dir);

// The regular files with a name that are open for writing, or mapped so that they can be written,
// now or after mprotect. Their data is synced, since the image will depend on it, and another host
// may be the one to read it.
Result<std::vector<OpenFile>> sync_written_files(const std::string& proc_dir);

}  // namespace reprise
