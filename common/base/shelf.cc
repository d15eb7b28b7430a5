#include "common/base/shelf.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "common/base/directory.h"
#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise::shelf {
namespace {

std::vector<std::string> names_in(const std::string& folder) {
  Result<std::vector<std::string>> names = list_directory(folder);
  return names ? names.take() : std::vector<std::string>();
}

bool is_bound(const std::string& socket) {
  const Result<std::string> table = read_file("/proc/net/unix");
  return !table || table->find(" " + socket + "\n") != std::string::npos;
}

void remove_sockets(const std::string& folder) {
  bool had_any = false;
  for (const std::string& name : names_in(folder)) {
    const std::string path = fmt::format("{}/{}", folder, name);
    struct stat info{};
    if (lstat(path.c_str(), &info) == 0 && S_ISSOCK(info.st_mode) && !is_bound(path)) {
      had_any |= unlink(path.c_str()) == 0;
    }
  }
  if (had_any) rmdir(folder.c_str());
}

}  // namespace

std::vector<Record> records_in(const std::string& folder) {
  std::vector<Record> records;
  for (const std::string& inode : names_in(folder)) {
    const std::string link = fmt::format("{}/{}", folder, inode);
    const Result<std::string> text = read_link(link);
    struct stat info{};
    if (text && lstat(text->c_str() + 1, &info) == 0 && std::to_string(info.st_ino) == inode) {
      records.push_back({link, static_cast<Kind>(text->front()), text->substr(1), info});
    } else {
      unlink(link.c_str());
    }
  }
  return records;
}

void release_names(const std::string& shelf) {
  for (const Record& record : records_in(shelf + kMade)) {
    if (record.kind == Kind::kObject) unlink(record.path.c_str());
  }
  for (const Record& record : records_in(shelf + kFolders)) remove_sockets(record.path);
}

bool is_held(const std::string& path) {
  // Whoever opens it during the lease would otherwise send us SIGIO, which kills.
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  return file && fcntl(file->get(), F_SETSIG, SIGURG) == 0 &&
         fcntl(file->get(), F_SETLEASE, F_WRLCK) != 0 && errno == EAGAIN;
}

}  // namespace reprise::shelf
