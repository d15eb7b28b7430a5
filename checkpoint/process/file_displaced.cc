#include "checkpoint/process/file_displaced.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/base/file_journal_format.h"
#include "common/base/files.h"
#include "common/base/progress.h"

namespace reprise {
namespace {

constexpr const char* kDisplaced = "/displaced";

uint64_t size_bytes_below(const std::string& folder) {
  uint64_t size_bytes = 0;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (struct stat info{}; lstat(entry->path().c_str(), &info) == 0 && S_ISREG(info.st_mode))
      size_bytes += info.st_size;
  }
  return size_bytes;
}

}  // namespace

DisplacedTotal DisplacedTotal::in(const std::string& journal_dir) {
  return {journal_dir + kDisplaced, size_bytes_below(journal_dir + kDisplaced)};
}

std::string DisplacedTotal::advice() const {
  if (size_bytes == 0) return {};
  return fmt::format(
      "{} holds {} that rollbacks took out of the job's files; the job does not need it, so remove "
      "it unless another program wrote to those files",
      folder, size_text(size_bytes));
}

DisplacedFiles::DisplacedFiles(const std::string& journal_dir) : root_(journal_dir + kDisplaced) {}

Result<std::string> DisplacedFiles::place_for(const std::string& path) {
  for (int number = 1; folder_.empty(); ++number) {
    REPRISE_TRY(make_directories(root_));
    const std::string folder = fmt::format("{}/{}", root_, number);
    // The directories on the way to a file may have been what kept others from it.
    if (mkdir(folder.c_str(), S_IRWXU) == 0) {
      folder_ = folder;
    } else if (errno != EEXIST) {
      return errno_error("cannot make " + folder);
    }
  }
  // A path is met once for each cut that is undone, and may be a file at one and a folder at
  // another.
  std::filesystem::path place = folder_;
  const std::filesystem::path parts = std::filesystem::path(path).relative_path();
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const bool is_last = std::next(part) == parts.end();
    std::filesystem::path next = place / *part;
    struct stat info{};
    for (int version = 2; lstat(next.c_str(), &info) == 0 && (is_last || !S_ISDIR(info.st_mode));) {
      next = place / fmt::format("{}.~{}~", part->string(), version++);
    }
    place = next;
  }
  REPRISE_TRY(make_directories(place.parent_path()));
  return place.string();
}

Status DisplacedFiles::copy(const std::string& path, uint64_t offset) {
  const Fd from = REPRISE_TRY(open_file(path, O_RDONLY));
  const uint64_t size_bytes = REPRISE_TRY(size_of(from.get()));
  if (size_bytes <= offset) return {};
  const std::string place = REPRISE_TRY(place_for(path));
  const Fd to = REPRISE_TRY(open_file(place, O_WRONLY | O_CREAT | O_EXCL));
  Status copied = file_journal::copy_bytes(from.get(), offset, size_bytes - offset, to.get());
  if (copied && fdatasync(to.get()) != 0) copied = errno_error("cannot sync " + place);
  if (copied) {
    kept_.push_back(path);
  } else {
    unlink(place.c_str());
  }
  return copied;
}

void DisplacedFiles::keep(const std::string& path, uint64_t offset) {
  if (const Status copied = copy(path, offset); !copied) {
    note(fmt::format("anything that another program wrote to {} since the checkpoint is lost: {}",
                     path, copied.error().cause));
  }
}

void DisplacedFiles::keep_before_unlink(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_size == 0) return;
  // One with another name could still change.
  if (info.st_nlink == 1) {
    const Result<std::string> place = place_for(path);
    if (place && link(path.c_str(), place->c_str()) == 0) return kept_.push_back(path);
  }
  keep(path);
}

std::vector<std::string> DisplacedFiles::notes() const {
  std::vector<std::string> lines = notes_;
  if (kept_.empty()) return lines;
  const bool only_one = std::ranges::count(kept_, kept_.front()) == std::ssize(kept_);
  lines.push_back(
      fmt::format("what going back took out of {}{} is kept in {} ({}), in case another program "
                  "wrote some of it; "
                  "if none did, you may remove that folder",
                  kept_.front(), only_one ? "" : " and other files", folder_,
                  size_text(size_bytes_below(folder_))));
  return lines;
}

}  // namespace reprise
