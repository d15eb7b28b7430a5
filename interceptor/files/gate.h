// Keeps dumps away while a change to a file and its record are made. See file_journal::kGatePath.
#pragma once

#include <string>

#include "common/base/fd.h"

namespace reprise::file_hooks {

// Empty if there is none. Never destroyed, since programs write files while they exit.
const std::string& journal_dir();

class FileGate {
 public:
  FileGate() = default;
  FileGate(const FileGate&) = delete;
  FileGate& operator=(const FileGate&) = delete;
  ~FileGate();  // Keeps errno.

  // Waits while a dump is about to freeze us, and while other ranks are being restored.
  Status hold();

 private:
  Fd lock_;
};

}  // namespace reprise::file_hooks
