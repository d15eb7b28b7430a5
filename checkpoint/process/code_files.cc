#include "checkpoint/process/code_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <xxhash.h>

#include <memory>

#include "checkpoint/process/process_tree.h"
#include "common/base/fd.h"

namespace reprise {
namespace {

// A framework has gigabytes of libraries, most of which it never reads. Each end of a file says
// much: the build id is at one, and the symbols at the other.
constexpr uint64_t kEndBytes = 32 * kMiB;
constexpr size_t kMostNamed = 5;

// Empty unless it is a regular file.
std::string stamp_of(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  return fmt::format("{} {} {} {}.{}", info.st_dev, info.st_ino, info.st_size, info.st_ctim.tv_sec,
                     info.st_ctim.tv_nsec);
}

Status hash_range(int fd, uint64_t begin, uint64_t end, XXH3_state_t* state) {
  Bytes piece(256 * kKiB);
  for (; begin < end; begin += piece.size()) {
    piece.resize(std::min<uint64_t>(piece.size(), end - begin));
    REPRISE_TRY(read_exactly_at(fd, piece, begin));
    XXH3_128bits_update(state, piece.data(), piece.size());
  }
  return {};
}

}  // namespace

Result<msg::CodeFile> identify_code(const std::string& path) {
  const Fd file = REPRISE_TRY(open_file(path, O_RDONLY));
  const uint64_t size_bytes = REPRISE_TRY(size_of(file.get()));
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  XXH3_128bits_reset(state.get());
  const uint64_t head_bytes = std::min(size_bytes, kEndBytes);
  const uint64_t tail_bytes = std::min(size_bytes - head_bytes, kEndBytes);
  REPRISE_TRY(hash_range(file.get(), 0, head_bytes, state.get()));
  REPRISE_TRY(hash_range(file.get(), size_bytes - tail_bytes, size_bytes, state.get()));
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return msg::CodeFile{path, size_bytes, fmt::format("{:016x}{:016x}", hash.high64, hash.low64)};
}

CodeFiles::Stamps CodeFiles::stamp(const std::vector<std::string>& paths) {
  Stamps stamps;
  for (const std::string& path : paths) {
    if (std::string stamp = stamp_of(path); !stamp.empty()) stamps[path] = std::move(stamp);
  }
  return stamps;
}

std::vector<msg::CodeFile> CodeFiles::identify(const Stamps& stamps) {
  const std::lock_guard lock(mutex_);
  std::vector<msg::CodeFile> files;
  for (const auto& [path, stamp] : stamps) {
    const std::string key = fmt::format("{} {}", stamp, path);
    if (!known_.contains(key)) {
      Result<msg::CodeFile> file = identify_code(path);
      if (!file || stamp_of(path) != stamp) continue;
      known_[key] = file.take();
    }
    files.push_back(known_[key]);
  }
  return files;
}

CodeFiles::State CodeFiles::state_of(const msg::CodeFile& wanted) {
  const std::vector<msg::CodeFile> found = identify(stamp({wanted.path}));
  if (found.empty()) return State::kMissing;
  return found.front() == wanted ? State::kSame : State::kChanged;
}

Status CodeFiles::check(const std::vector<msg::CodeFile>& wanted) {
  std::vector<std::string> faults;
  for (const msg::CodeFile& file : wanted) {
    if (struct statvfs mount{};
        statvfs(file.path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
      return Error{file.path + " is on a file system that runs no programs on this host",
                   "mount it without noexec, or resume on another host",
                   Error::Next::kMendSurroundings};
    }
    const State state = state_of(file);
    if (state == State::kSame) continue;
    faults.push_back(file.path + (state == State::kMissing ? " is missing" : " is not the same"));
  }
  if (faults.empty()) return {};
  if (const size_t count = faults.size(); count > kMostNamed) {
    faults.resize(kMostNamed);
    faults.push_back(fmt::format("and {} more, as `reprise ls --needs` shows", count - kMostNamed));
  }
  return Error{fmt::format("{}", fmt::join(faults, ", ")), kChangedFileRemedy,
               Error::Next::kMendSurroundings};
}

}  // namespace reprise
