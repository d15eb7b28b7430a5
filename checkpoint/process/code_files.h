// The programs and libraries that an image maps, and so needs to find unchanged. CRIU itself
// compares only their sizes and build ids, and a file need have no build id.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/protocol/image.h"

namespace reprise {

// Reads at most 64 MiB of it.
Result<msg::CodeFile> identify_code(const std::string& path);

// Remembers what it has read for as long as the file seems untouched. For any thread.
class CodeFiles {
 public:
  enum class State : uint8_t { kSame, kChanged, kMissing };
  // By path, a text that any change of the file would change.
  using Stamps = std::map<std::string, std::string>;

  // Reads no file, so it is quick enough for a frozen tree. Leaves out what is not a regular file.
  static Stamps stamp(const std::vector<std::string>& paths);
  // Leaves out a file that has changed since: the job's own may, and then roll back.
  std::vector<msg::CodeFile> identify(const Stamps& stamps);

  State state_of(const msg::CodeFile& wanted);
  // The error names the files that are not as wanted.
  Status check(const std::vector<msg::CodeFile>& wanted);

 private:
  std::mutex mutex_;
  std::map<std::string, msg::CodeFile> known_;  // By path and stamp.
};

}  // namespace reprise
