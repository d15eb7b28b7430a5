#include "interceptor/files/shelving.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "common/base/files.h"
#include "common/base/random.h"
#include "common/base/shelf.h"

namespace reprise::file_hooks::shelving {
namespace {

using shelf::Kind;

// Paths are changed by system calls here, since the C library's functions lead to the hooks.
void remove_name(const std::string& path) { syscall(SYS_unlink, path.c_str()); }

bool move_name(const std::string& from, const std::string& to) {
  return syscall(SYS_renameat2, AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) ==
         0;
}

std::string any_name_in(const char* folder) {
  return fmt::format("{}{}/{:x}", shelf::kOwn, folder, random_u64());
}

Fd create(const std::string& path, int flags, mode_t mode) {
  return Fd(static_cast<int>(syscall(SYS_open, path.c_str(), flags | O_CREAT | O_EXCL, mode)));
}

std::string record_of(const char* folder, const struct stat& info) {
  return fmt::format("{}{}/{}", shelf::kOwn, folder, info.st_ino);
}

// A dying init lets go of its memory, then of the way to the shelf, and only then kills the others.
// What they made meanwhile would have no record, and stay for ever.
void stop_if_rank_is_ending() {
  const Result<std::string> name = read_file("/proc/1/comm");
  const Result<std::string> sizes = read_file("/proc/1/statm");
  while (name && sizes && *name == "reprise-init\n" && sizes->starts_with("0 ")) pause();
}

bool record(const char* folder, const struct stat& info, Kind kind, const std::string& path) {
  const std::string text = static_cast<char>(kind) + path;
  if (syscall(SYS_symlink, text.c_str(), record_of(folder, info).c_str()) == 0) return true;
  if (errno != EEXIST) stop_if_rank_is_ending();
  return false;
}

bool is_own(const struct stat& info) {
  struct stat ignored{};
  return lstat(record_of(shelf::kMade, info).c_str(), &ignored) == 0;
}

bool holds_temporary_files(const std::filesystem::path& folder) {
  const char* chosen = std::getenv("TMPDIR");
  std::error_code ignored;
  return folder == "/tmp" || folder == "/var/tmp" ||
         (chosen != nullptr && std::filesystem::equivalent(folder, chosen, ignored));
}

}  // namespace

bool is_memory(std::string_view path) {
  return path.starts_with(shelf::kMemory) && path.size() > shelf::kMemory.size() &&
         path.find('/', shelf::kMemory.size()) == std::string_view::npos;
}

Fd make_object(const std::string& path, int flags, mode_t mode, ByteView contents) {
  const std::string draft = any_name_in("");
  Fd file = create(draft, flags | O_CLOEXEC, mode);
  struct stat info{};
  if (file && fstat(file.get(), &info) == 0 && write_all(file.get(), contents) &&
      record(shelf::kMade, info, Kind::kObject, path) && move_name(draft, path)) {
    return file;
  }
  if (errno != EEXIST) stop_if_rank_is_ending();
  remove_name(draft);
  remove_name(record_of(shelf::kMade, info));
  return {};
}

bool replaces_memfd(unsigned flags) {
  constexpr ino_t kFirstUserNamespace = 0xeffffffd;  // Fixed by the kernel.
  struct stat users{};
  struct statvfs mount{};
  return (flags & ~MFD_CLOEXEC) == 0 && stat("/proc/self/ns/user", &users) == 0 &&
         users.st_ino != kFirstUserNamespace && statvfs(shelf::kOwn, &mount) == 0 &&
         (mount.f_flag & ST_NOEXEC) == 0;
}

// It is open before it is where a sweep would take it for unused.
Fd make_memfd(unsigned flags) {
  const std::string draft = any_name_in("");
  Fd file = create(draft, O_RDWR | ((flags & MFD_CLOEXEC) != 0 ? O_CLOEXEC : 0), S_IRWXU);
  return file && move_name(draft, any_name_in(shelf::kRemoved)) ? std::move(file) : Fd();
}

void note_made_file(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) == 0) record(shelf::kMade, info, Kind::kFile, path);
}

void note_made_folder(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) ||
      (info.st_mode & ACCESSPERMS) != S_IRWXU ||
      !holds_temporary_files(std::filesystem::path(path).parent_path())) {
    return;
  }
  remove_name(record_of(shelf::kFolders, info));  // Disks use inode numbers again.
  record(shelf::kFolders, info, Kind::kFolder, path);
}

void note_use(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) == 0 && !is_own(info)) {
    record(shelf::kBorrowed, info, Kind::kObject, path);
  }
}

bool shelve(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || !is_own(info) ||
      !move_name(path, any_name_in(shelf::kRemoved))) {
    return false;
  }
  remove_name(record_of(shelf::kMade, info));
  return true;
}

}  // namespace reprise::file_hooks::shelving
