#include "common/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "common/base/fd.h"

namespace reprise {
namespace {

std::string parent_of(const std::string& path) {
  const std::string parent = std::filesystem::path(path).parent_path();
  return parent.empty() ? "." : parent;
}

Status write_synced(const std::string& path, ByteView contents) {
  const Fd fd = REPRISE_TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC));
  if (Status written = write_all(fd.get(), contents); !written) return written.error().within(path);
  if (fsync(fd.get()) != 0) return errno_error("cannot sync " + path);
  return {};
}

}  // namespace

Result<std::string> read_file(const std::string& path) {
  const Fd fd = REPRISE_TRY(open_file(path, O_RDONLY));
  Result<std::string> text = read_to_end(fd.get());
  if (!text) return text.error().within(path);
  return text;
}

Status publish_file(const std::string& path, ByteView contents) {
  const std::string draft = path + ".tmp";
  Status status = write_synced(draft, contents);
  if (status && rename(draft.c_str(), path.c_str()) != 0) {
    status = errno_error("cannot publish " + path);
  }
  if (!status) {
    unlink(draft.c_str());
    return status;
  }
  return sync_directory(parent_of(path));
}

Status sync_directory(const std::string& path) {
  const Fd fd = REPRISE_TRY(open_file(path, O_RDONLY | O_DIRECTORY));
  if (fsync(fd.get()) != 0) return errno_error("cannot sync " + path);
  return {};
}

Status make_directories(const std::string& path) {
  const auto made = [&] { return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST; };
  if (made()) return {};
  if (errno == ENOENT && parent_of(path) != path) {
    REPRISE_TRY(make_directories(parent_of(path)));
    if (made()) return {};
  }
  return errno_error("cannot make the directory " + path);
}

bool is_locked(const std::string& path) {
  const Result<Fd> fd = open_file(path, O_RDONLY);
  return fd && flock(fd->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

Status remove_tree(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) return Error{"cannot remove " + path + ": " + error.message()};
  return {};
}

}  // namespace reprise
