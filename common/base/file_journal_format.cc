#include "common/base/file_journal_format.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/random.h"

namespace reprise::file_journal {
namespace {

constexpr std::string_view kWhole = ".whole";
constexpr std::string_view kLength = ".length";
constexpr std::string_view kTrail = ".trail";
constexpr const char* kIntact = "/intact";
constexpr const char* kReason = "/reason";
constexpr uint32_t kMagic = 0x314a4652;  // "RFJ1"

// The path follows.
struct Header {
  uint32_t magic;
  Kind kind;
  uint32_t mode;
  uint32_t path_bytes;
  uint64_t size_bytes;
  uint64_t inode;
  int64_t modified_seconds;
  int64_t modified_nanoseconds;
};
static_assert(sizeof(Header) + PATH_MAX <= kDataOffset);

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

Status write_data(int fd, Kind kind, const std::string& path, uint64_t size_bytes) {
  if (lseek(fd, kDataOffset, SEEK_SET) < 0) return errno_error("cannot seek");
  if (kind == Kind::kSymlink) {
    const std::string target = REPRISE_TRY(read_link(path));
    return write_all(fd, bytes_of(target));
  }
  const Fd source = REPRISE_TRY(open_file(path, O_RDONLY));
  REPRISE_TRY(copy_bytes(source.get(), 0, size_bytes, fd));
  // The only other copy is about to be destroyed.
  if (size_bytes > 0 && fdatasync(fd) != 0) return errno_error("cannot sync");
  return {};
}

Status write_entry(const std::string& file, Kind kind, const std::string& path,
                   const struct stat& info) {
  const Header header{kMagic,
                      kind,
                      info.st_mode & ALLPERMS,
                      static_cast<uint32_t>(path.size()),
                      static_cast<uint64_t>(info.st_size),
                      info.st_ino,
                      info.st_mtim.tv_sec,
                      info.st_mtim.tv_nsec};
  const Fd fd = REPRISE_TRY(open_file(file, O_WRONLY | O_CREAT | O_EXCL));
  REPRISE_TRY(write_all(fd.get(), std::as_bytes(std::span(&header, 1))));
  REPRISE_TRY(write_all(fd.get(), bytes_of(path)));
  if (kind != Kind::kFile && kind != Kind::kSymlink) return {};
  return write_data(fd.get(), kind, path, header.size_bytes);
}

Status publish_entry(const std::string& file, Kind kind, const std::string& path,
                     const struct stat& info) {
  const std::string draft = fmt::format("{}.{:x}.draft", file, random_u64());
  Status status = write_entry(draft, kind, path, info);
  // NFS has only the first way to take a name without replacing it, and some others only the
  // second.
  if (status && link(draft.c_str(), file.c_str()) != 0 && errno != EEXIST &&
      renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, file.c_str(), RENAME_NOREPLACE) != 0) {
    status = errno_error("cannot publish " + file);
  }
  unlink(draft.c_str());
  // Whoever got there first may have changed the path under our copy, which then does not matter.
  if (status || exists(file)) return {};
  return status.error().within("cannot journal " + path);
}

Result<Entry> read_entry(const std::string& file) {
  const Fd fd = REPRISE_TRY(open_file(file, O_RDONLY));
  const Error damaged{"the journal entry " + file + " is damaged"};
  Header header{};
  if (!read_exactly_at(fd.get(), std::as_writable_bytes(std::span(&header, 1)), 0) ||
      header.magic != kMagic || header.kind > Kind::kLength || header.path_bytes > PATH_MAX) {
    return damaged;
  }
  std::string path(header.path_bytes, '\0');
  if (!read_exactly_at(fd.get(), std::as_writable_bytes(std::span(path)), sizeof(header))) {
    return damaged;
  }
  if (!path.starts_with('/') || (path + "/").find("/../") != std::string::npos ||
      path.find('\0') != std::string::npos) {
    return damaged;
  }
  if ((header.kind == Kind::kFile || header.kind == Kind::kSymlink) && header.size_bytes > 0 &&
      REPRISE_TRY(size_of(fd.get())) != kDataOffset + header.size_bytes) {
    return damaged;
  }
  return Entry{header.kind,
               header.mode,
               header.size_bytes,
               header.inode,
               {header.modified_seconds, header.modified_nanoseconds},
               std::move(path),
               file};
}

}  // namespace

Generation Generation::of(const std::string& journal_dir, uint64_t cut) {
  return Generation(fmt::format("{}/{}", journal_dir, cut));
}

std::string Generation::entry_file(const std::string& path, std::string_view suffix) const {
  // FNV-1a, 128 bits wide.
  using Hash = unsigned __int128;
  constexpr Hash kPrime = (Hash{1} << 88) + 0x13b;
  Hash hash = (Hash{0x6c62272e07bb0142} << 64) + 0x62b821756295c58d;
  for (const unsigned char byte : path) hash = (hash ^ byte) * kPrime;
  return fmt::format("{}/{:032x}{}", folder_, hash, suffix);
}

Status Generation::create() const {
  REPRISE_TRY(remove_tree(folder_));
  REPRISE_TRY(make_directories(folder_));
  REPRISE_TRY(open_file(folder_ + kIntact, O_WRONLY | O_CREAT));
  return {};
}

Status Generation::save_whole(const std::string& path) const {
  const std::string file = entry_file(path, kWhole);
  if (exists(file)) return {};
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return save_absence(path);
    return errno_error("cannot journal " + path);
  }
  if (S_ISREG(info.st_mode)) return publish_entry(file, Kind::kFile, path, info);
  if (S_ISDIR(info.st_mode)) return publish_entry(file, Kind::kDirectory, path, info);
  if (S_ISLNK(info.st_mode)) return publish_entry(file, Kind::kSymlink, path, info);
  return {};
}

Status Generation::save_length(const std::string& path) const {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return save_whole(path);
  // Looked for after the length was read: with no whole entry yet, nobody had shortened the file.
  const std::string file = entry_file(path, kLength);
  if (exists(file) || exists(entry_file(path, kWhole))) return {};
  return publish_entry(file, Kind::kLength, path, info);
}

Status Generation::save_absence(const std::string& path) const {
  return publish_entry(entry_file(path, kWhole), Kind::kAbsent, path, {});
}

bool Generation::has_whole(const std::string& path) const {
  return exists(entry_file(path, kWhole));
}

bool Generation::has_length(const std::string& path) const {
  return exists(entry_file(path, kLength));
}

Trail Generation::trail(const std::string& path) const { return {entry_file(path, kTrail), path}; }

Status Generation::forget(const std::string& path) const {
  REPRISE_TRY(remove_tree(entry_file(path, kWhole)));
  return remove_tree(entry_file(path, kTrail));
}

Status Generation::mark_broken(const std::string& reason) const {
  if (unlink((folder_ + kIntact).c_str()) != 0) {
    return errno == ENOENT ? Status() : errno_error("cannot mark " + folder_);
  }
  (void)publish_file(folder_ + kReason, bytes_of(reason));
  return {};
}

Result<std::vector<Entry>> Generation::entries() const {
  const std::vector<std::string> names = REPRISE_TRY(list_directory(folder_));
  if (!exists(folder_ + kIntact)) {
    const Result<std::string> reason = read_file(folder_ + kReason);
    return Error{fmt::format("a change to one of the job's files was not journalled ({})",
                             reason ? *reason : "the disk may have been full"),
                 "start again with --fresh"};
  }
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    if (!name.ends_with(kWhole) && !name.ends_with(kLength)) continue;
    entries.push_back(REPRISE_TRY(read_entry(folder_ + "/" + name)));
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.path < b.path; });
  return entries;
}

Result<std::vector<uint64_t>> list_cuts(const std::string& journal_dir) {
  std::vector<uint64_t> cuts;
  for (const std::string& name : REPRISE_TRY(list_directory(journal_dir))) {
    uint64_t cut = 0;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data(), end, cut).ptr == end) cuts.push_back(cut);
  }
  std::sort(cuts.begin(), cuts.end());
  return cuts;
}

bool holds_job_files(std::string_view path) {
  return !path.starts_with("/dev/") && !path.starts_with("/proc/") && !path.starts_with("/sys/");
}

Status copy_bytes(int from, uint64_t offset, uint64_t size_bytes, int to) {
  const uint64_t end = offset + size_bytes;
  // The kernel shares blocks where it can, and declines between some file systems.
  while (offset < end) {
    auto position = static_cast<off_t>(offset);
    const ssize_t done = copy_file_range(from, &position, to, nullptr, end - offset, 0);
    if (done <= 0) break;
    offset += done;
  }
  for (Bytes buffer; offset < end; offset += buffer.size()) {
    buffer.resize(std::min(end - offset, kMiB));
    REPRISE_TRY(read_exactly_at(from, buffer, offset));
    REPRISE_TRY(write_all(to, buffer));
  }
  return {};
}

}  // namespace reprise::file_journal
