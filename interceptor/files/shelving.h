// Keeps the rank's shelf (common/base/shelf.h) true of what this process does to shared memory and
// temporary folders. Hold the FileGate around each call and the change that it is about.
//
// Where there is no shelf, or no room on it, nothing is recorded. A dump then takes such memory for
// another program's.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "common/base/fd.h"

namespace reprise::file_hooks::shelving {

// Whether an absolute path with no links in it is directly in /dev/shm.
[[nodiscard]] bool is_memory(std::string_view path);

// Makes a shared memory object, which has its record and its `contents` before it has its name.
// Nothing if it cannot, as when the name is taken.
Fd make_object(const std::string& path, int flags, mode_t mode, ByteView contents);

// Without root, CRIU cannot bring back a memfd that is mapped. A file on the shelf does as well,
// unless it is to be sealed, or of huge pages, or /dev/shm forbids running code.
[[nodiscard]] bool replaces_memfd(unsigned flags);
Fd make_memfd(unsigned flags);

// After a call that may have made the file or folder.
void note_made_file(const std::string& path);
void note_made_folder(const std::string& path);
// Before a call that opens the memory.
void note_use(const std::string& path);

// Takes the name from memory that the rank made. False if the caller must remove it after all.
[[nodiscard]] bool shelve(const std::string& path);

}  // namespace reprise::file_hooks::shelving
