#include "common/base/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/shelf.h"

namespace reprise {
namespace {

constexpr const char* kMemory = "/dev/shm";
constexpr const char* kPrefix = "reprise-scratch-";
constexpr const char* kLock = "/lock";

Status remove_scratch(const std::string& path) {
  shelf::release_names(path + shelf::kName);
  return remove_tree(path);
}

// The lock gets its name only once it is held, so a folder whose lock is free has lost its owner.
void remove_abandoned() {
  const Result<std::vector<std::string>> names = list_directory(kMemory);
  if (!names) return;
  for (const std::string& name : *names) {
    const std::string path = fmt::format("{}/{}", kMemory, name);
    struct stat info{};
    if (!name.starts_with(kPrefix) || lstat(path.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) ||
        info.st_uid != geteuid()) {
      continue;
    }
    const Result<Fd> lock = open_file(path + kLock, O_RDONLY);
    if (lock && flock(lock->get(), LOCK_EX | LOCK_NB) == 0) (void)remove_scratch(path);
  }
}

}  // namespace

Result<Scratch> Scratch::make(uint32_t ranks) {
  remove_abandoned();
  // With less, Open MPI hangs as it starts.
  const uint64_t needed_bytes = (16 + 4 * ranks) * kMiB;
  std::error_code error;
  const uint64_t free_bytes = std::filesystem::space(kMemory, error).available;
  if (!error && free_bytes < needed_bytes) {
    return Error{fmt::format("{} has {} MiB free, and starting takes {}", kMemory,
                             free_bytes / kMiB, needed_bytes / kMiB),
                 "make room there, or give the container a larger --shm-size"};
  }
  return make_small();
}

Result<Scratch> Scratch::make_small() {
  const std::string path = fmt::format("{}/{}{:016x}", kMemory, kPrefix, random_u64());
  if (mkdir(path.c_str(), 0700) != 0)
    return errno_error("cannot make " + path, "Reprise needs a writable /dev/shm");
  Scratch scratch(path);
  const std::string draft = path + kLock + ".new";
  scratch.lock_ = REPRISE_TRY(open_file(draft, O_RDONLY | O_CREAT));
  if (flock(scratch.lock_.get(), LOCK_EX) != 0 ||
      rename(draft.c_str(), (path + kLock).c_str()) != 0) {
    return errno_error("cannot lock " + path);
  }
  return scratch;
}

Scratch::~Scratch() {
  if (path_.empty()) return;
  if (const Status removed = remove_scratch(path_); !removed) say_line(removed.error().text());
  remove_abandoned();
}

}  // namespace reprise
