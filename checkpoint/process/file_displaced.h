// Keeps what a rollback takes out of the job's files, since some of it may not be the job's.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "common/base/result.h"

namespace reprise {

// All that a job's rollbacks have kept. Only the user can know that it is not needed, so nothing in
// Reprise removes it.
struct DisplacedTotal {
  static DisplacedTotal in(const std::string& journal_dir);
  // How much it is, and that it may be removed. Empty if there is nothing.
  [[nodiscard]] std::string advice() const;

  std::string folder;
  uint64_t size_bytes = 0;  // Of the files that can be reached.
};

// One for each rollback. It makes a new numbered folder when it first needs one, in which
// a file's contents lie under its absolute path. Failing to keep something is noted, and does not
// stop the rollback: the likely cause is a full disk, from which the job must still recover.
class DisplacedFiles {
 public:
  explicit DisplacedFiles(const std::string& journal_dir);

  // What `path` holds from `offset` on.
  void keep(const std::string& path, uint64_t offset = 0);
  // For a file that is about to be unlinked, which may need no copy.
  void keep_before_unlink(const std::string& path);

  void note(std::string text) { notes_.push_back(std::move(text)); }
  // All that the user must be told, a line each.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  Result<std::string> place_for(const std::string& path);
  Status copy(const std::string& path, uint64_t offset);

  std::string root_;
  std::string folder_;
  std::vector<std::string> kept_;
  std::vector<std::string> notes_;
};

}  // namespace reprise
