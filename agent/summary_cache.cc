#include "agent/summary_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "common/base/directory.h"
#include "common/base/fd.h"
#include "common/base/files.h"
#include "common/base/random.h"
#include "common/base/user_cache.h"

namespace reprise {
namespace {

// Each has its share of the size, so that making room looks at few files.
constexpr uint64_t kShelves = 32;
constexpr uint64_t kBlockBytes = 4 * kKiB;

// An entry is a checksum, and then what that covers: its own name, and the summary.
constexpr size_t kHashBytes = sizeof(ContentHash);
constexpr size_t kHeaderBytes = 2 * kHashBytes;

Bytes entry_of(const ContentHash& name, ByteView summary) {
  Bytes entry(kHeaderBytes + summary.size());
  std::memcpy(&entry[kHashBytes], name.data(), kHashBytes);
  std::ranges::copy(summary, entry.begin() + kHeaderBytes);
  std::memcpy(entry.data(), content_hash(ByteView(entry).subspan(kHashBytes)).data(), kHashBytes);
  return entry;
}

}  // namespace

ContentHash content_hash(ByteView bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

SummaryCache::SummaryCache(std::string folder, std::string analyser, uint64_t most_bytes)
    : folder_(std::move(folder)),
      analyser_(std::move(analyser)),
      shelf_bytes_(most_bytes / kShelves) {}

SummaryCache SummaryCache::of_this_user() {
  const std::string folder = user_cache_folder();
  return {folder.empty() ? folder : folder + "/summaries", analyser_version()};
}

SummaryCache::Place SummaryCache::place_of(const Key& key) const {
  const ContentHash name =
      content_hash(bytes_of(fmt::format("{}\n{}\n{:x} {:x} {} {}", analyser_, key.sass,
                                        key.image[0], key.image[1], key.ptx_target, key.kernel)));
  const std::string shelf = fmt::format("{}/{:02}", folder_, name[0] % kShelves);
  return {name, shelf, fmt::format("{}/{:016x}{:016x}", shelf, name[0], name[1])};
}

std::optional<Bytes> SummaryCache::find(const Key& key) const {
  if (folder_.empty()) return std::nullopt;
  const Place place = place_of(key);
  // Opening a pipe must not wait.
  const Result<Fd> file = open_file(place.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat info{};
  if (!file || fstat(file->get(), &info) != 0 || !S_ISREG(info.st_mode) ||
      info.st_uid != geteuid() || std::cmp_less(info.st_size, kHeaderBytes) ||
      std::cmp_greater(info.st_size, shelf_bytes_)) {
    return std::nullopt;
  }
  Bytes entry(info.st_size);
  if (!read_exactly_at(file->get(), entry, 0)) return std::nullopt;
  Bytes summary(entry.begin() + kHeaderBytes, entry.end());
  if (entry != entry_of(place.name, summary)) return std::nullopt;
  futimens(file->get(), nullptr);
  return summary;
}

// Nothing is synced: an entry that a crash tears fails its checksum.
void SummaryCache::keep(const Key& key, ByteView summary) const {
  if (folder_.empty() || kHeaderBytes + summary.size() > shelf_bytes_) return;
  const Place place = place_of(key);
  if (!make_directories(place.shelf)) return;
  const std::string draft = fmt::format("{}.{:016x}", place.path, random_u64());
  const Result<Fd> file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return;
  if (!write_all(file->get(), entry_of(place.name, summary)) ||
      rename(draft.c_str(), place.path.c_str()) != 0) {
    unlink(draft.c_str());
  }
  trim(place.shelf);
}

// One empty file serves all keys, each of which locks a byte of it. A holder's death frees that.
Fd SummaryCache::claim(const Key& key, Deadline deadline) const {
  if (folder_.empty() || !make_directories(folder_)) return {};
  Result<Fd> file = open_file(folder_ + "/claims", O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
  if (!file) return {};
  const struct flock byte{.l_type = F_WRLCK,
                          .l_whence = SEEK_SET,
                          .l_start = static_cast<off_t>(place_of(key).name[1] >> 2),
                          .l_len = 1};
  while (fcntl(file->get(), F_OFD_SETLK, &byte) != 0 && errno == EAGAIN && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return file.take();
}

// This also takes, in time, the drafts of killed writers and the entries of older analysers.
void SummaryCache::trim(const std::string& shelf) const {
  struct File {
    std::pair<time_t, long> used;
    uint64_t size_bytes;
    std::string path;
  };
  const Result<std::vector<std::string>> names = list_directory(shelf);
  if (!names) return;
  std::vector<File> files;
  for (const std::string& name : *names) {
    std::string path = fmt::format("{}/{}", shelf, name);
    struct stat info{};
    if (lstat(path.c_str(), &info) != 0) continue;
    files.push_back({{info.st_mtim.tv_sec, info.st_mtim.tv_nsec},
                     round_up(info.st_size, kBlockBytes),
                     std::move(path)});
  }
  std::ranges::sort(files, std::greater(), &File::used);
  uint64_t total_bytes = 0;
  for (const File& file : files) {
    total_bytes += file.size_bytes;
    if (total_bytes > shelf_bytes_) unlink(file.path.c_str());
  }
}

}  // namespace reprise
