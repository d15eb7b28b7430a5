#include "checkpoint/process/file_undo.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <optional>

#include "common/base/files.h"

namespace reprise {
namespace {

using file_journal::Entry;
using file_journal::Generation;
using file_journal::kDataOffset;
using file_journal::Kind;

std::optional<struct stat> examine(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) return std::nullopt;
  return info;
}

// Links go even if they were there at the cut: nothing below one may be taken for a journalled
// path.
Status clear_file(const Undo& undo, const Entry& entry) {
  const std::optional<struct stat> now = examine(entry.path);
  if (entry.kind == Kind::kLength || !now || S_ISDIR(now->st_mode)) return {};
  if (entry.kind == Kind::kFile && S_ISREG(now->st_mode)) return {};
  if (entry.kind == Kind::kAbsent &&
      REPRISE_TRY(undo.generation.trail(entry.path).was_replaced())) {
    undo.displaced.keep(entry.path);  // The job is about to make its own again.
    undo.displaced.note(entry.path +
                        " is left as it is: the job made it after the checkpoint, "
                        "but another program has replaced it");
    return undo.generation.forget(entry.path);
  }
  undo.displaced.keep_before_unlink(entry.path);
  if (unlink(entry.path.c_str()) != 0) return errno_error("cannot remove it");
  return {};
}

Status clear_directory(const Undo& /*undo*/, const Entry& entry) {
  const std::optional<struct stat> now = examine(entry.path);
  if (entry.kind == Kind::kLength || entry.kind == Kind::kDirectory || !now ||
      !S_ISDIR(now->st_mode) || rmdir(entry.path.c_str()) == 0) {
    return {};
  }
  // What is still in it is not the job's.
  if (errno == ENOTEMPTY && entry.kind == Kind::kAbsent) return {};
  return errno_error("cannot remove the directory");
}

bool has_saved_contents(const Entry& entry, int saved) {
  const Result<Fd> file = open_file(entry.path, O_RDONLY);
  Bytes theirs;
  Bytes ours;
  for (uint64_t offset = 0; offset < entry.size_bytes; offset += ours.size()) {
    ours.resize(std::min(entry.size_bytes - offset, kMiB));
    theirs.resize(ours.size());
    if (!file || !read_exactly_at(file->get(), theirs, offset) ||
        !read_exactly_at(saved, ours, kDataOffset + offset) || text_of(ours) != text_of(theirs)) {
      return false;
    }
  }
  return true;
}

// The same file is rewritten in place, for the sake of its other names. Another is only unlinked.
Result<Fd> open_to_rewrite(const Entry& entry, const std::optional<struct stat>& now) {
  if (now && now->st_ino == entry.inode) {
    if (Result<Fd> same = open_file(entry.path, O_WRONLY | O_TRUNC)) return same;
  }
  if (now && unlink(entry.path.c_str()) != 0) return errno_error("cannot replace it");
  REPRISE_TRY(make_directories(std::filesystem::path(entry.path).parent_path()));
  return open_file(entry.path, O_WRONLY | O_CREAT | O_EXCL);
}

Status restore_mode(const Entry& entry) {
  const std::optional<struct stat> now = examine(entry.path);
  if (now && (now->st_mode & ALLPERMS) == entry.mode) return {};
  if (chmod(entry.path.c_str(), entry.mode) != 0) return errno_error("cannot set its mode");
  return {};
}

// Only a file's owner may do this, and nothing depends on it.
void restore_time(const Entry& entry) {
  const std::array<timespec, 2> times{timespec{.tv_nsec = UTIME_OMIT}, entry.modified};
  utimensat(AT_FDCWD, entry.path.c_str(), times.data(), 0);
}

Status restore_file(const Undo& undo, const Entry& entry) {
  // The file may come back as a new one, which an older cut must not take for an outsider's.
  for (const Generation& older : undo.older)
    REPRISE_TRY(older.trail(entry.path).discard_identities());
  const Fd saved = REPRISE_TRY(open_file(entry.stored_in, O_RDONLY));
  const std::optional<struct stat> now = examine(entry.path);
  if (!now || static_cast<uint64_t>(now->st_size) != entry.size_bytes ||
      !has_saved_contents(entry, saved.get())) {
    if (now) undo.displaced.keep(entry.path);
    const Fd file = REPRISE_TRY(open_to_rewrite(entry, now));
    REPRISE_TRY(file_journal::copy_bytes(saved.get(), kDataOffset, entry.size_bytes, file.get()));
    // The entry may be dropped next.
    if (fdatasync(file.get()) != 0) return errno_error("cannot sync it");
  }
  restore_time(entry);
  return restore_mode(entry);
}

Status restore_symlink(const Entry& entry) {
  const std::string target = REPRISE_TRY(read_file(entry.stored_in)).substr(kDataOffset);
  if (symlink(target.c_str(), entry.path.c_str()) != 0) return errno_error("cannot make the link");
  return {};
}

Status restore_whole(const Undo& undo, const Entry& entry) {
  if (entry.kind == Kind::kFile) return restore_file(undo, entry);
  if (entry.kind == Kind::kSymlink) return restore_symlink(entry);
  if (entry.kind != Kind::kDirectory) return {};
  REPRISE_TRY(make_directories(entry.path));
  return restore_mode(entry);
}

// Gives the outsiders' bytes at the end of the file to the cut that will shorten it next.
Status hand_down(const Undo& undo, const Entry& entry, uint64_t size_bytes) {
  for (const Generation& older : undo.older) {
    if (older.has_whole(entry.path)) break;
    if (older.has_length(entry.path)) {
      return older.trail(entry.path).note_outsiders(entry.size_bytes, size_bytes);
    }
  }
  return {};
}

Status replace_tail(const Undo& undo, const Entry& entry, const std::string& tail) {
  const Fd file = REPRISE_TRY(open_file(entry.path, O_RDWR | O_APPEND));
  if (REPRISE_TRY(size_of(file.get())) == entry.size_bytes + tail.size()) {
    std::string present(tail.size(), '\0');
    REPRISE_TRY(
        read_exactly_at(file.get(), std::as_writable_bytes(std::span(present)), entry.size_bytes));
    if (present == tail) return {};
  }
  undo.displaced.keep(entry.path, entry.size_bytes);
  if (ftruncate(file.get(), static_cast<off_t>(entry.size_bytes)) != 0) {
    return errno_error("cannot shorten it");
  }
  REPRISE_TRY(write_all(file.get(), bytes_of(tail)));
  // The trail may be dropped next.
  if (fdatasync(file.get()) != 0) return errno_error("cannot sync it");
  return {};
}

Status restore_length(const Undo& undo, const Entry& entry) {
  if (entry.kind != Kind::kLength) return {};
  const std::optional<struct stat> now = examine(entry.path);
  if (!now || static_cast<uint64_t>(now->st_size) < entry.size_bytes) {
    return Error{fmt::format("it had {} bytes, and something outside the job has {} it",
                             entry.size_bytes, now ? "shortened" : "removed"),
                 "put it back, or start again with --fresh"};
  }
  const std::string theirs =
      REPRISE_TRY(undo.generation.trail(entry.path).settle_appends(entry.size_bytes));
  if (!theirs.empty()) {
    REPRISE_TRY(replace_tail(undo, entry, theirs));
    if (!undo.is_last) return hand_down(undo, entry, theirs.size());
    undo.displaced.note(fmt::format(
        "{} keeps {} bytes that another program appended since the checkpoint; if the job started "
        "that program (a static one, or with a cleared environment), they will be written twice",
        entry.path, theirs.size()));
    return {};
  }
  if (static_cast<uint64_t>(now->st_size) == entry.size_bytes) return {};
  undo.displaced.keep(entry.path, entry.size_bytes);
  if (truncate(entry.path.c_str(), static_cast<off_t>(entry.size_bytes)) != 0) {
    return errno_error("cannot shorten it");
  }
  restore_time(entry);
  return {};
}

// The journal names a path by where it really was. Through a link, another file would be changed.
Status check_no_link_leads_to(const Entry& entry) {
  const std::filesystem::path parent = std::filesystem::path(entry.path).parent_path();
  std::error_code error;
  const std::filesystem::path real = std::filesystem::weakly_canonical(parent, error);
  if (error || real == parent) return {};
  return Error{"a link now leads its directory to " + real.string(),
               "put the directory back, or start again with --fresh"};
}

template <typename Iterator>
Status apply(Status (*step)(const Undo&, const Entry&), const Undo& undo, Iterator entry,
             const Iterator& end) {
  for (; entry != end; ++entry) {
    // A link that the cut had is back by the last steps, which leave absent paths alone.
    const bool is_touched = entry->kind != Kind::kAbsent || step == clear_file;
    Status done = is_touched ? check_no_link_leads_to(*entry) : Status();
    if (done) done = step(undo, *entry);
    if (!done) return done.error().within("cannot roll back " + entry->path);
  }
  return {};
}

}  // namespace

Status undo_entries(const Undo& undo, const std::vector<Entry>& entries) {
  // A directory sorts before what it holds.
  REPRISE_TRY(apply(clear_file, undo, entries.begin(), entries.end()));
  REPRISE_TRY(apply(clear_directory, undo, entries.rbegin(), entries.rend()));
  REPRISE_TRY(apply(restore_whole, undo, entries.begin(), entries.end()));
  return apply(restore_length, undo, entries.begin(), entries.end());
}

}  // namespace reprise
