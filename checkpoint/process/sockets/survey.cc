#include "checkpoint/process/sockets/survey.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <sstream>

#include "common/base/directory.h"
#include "common/base/files.h"

namespace reprise::sockets {
namespace {

Result<std::vector<pid_t>> descendants_of(pid_t root) {
  std::vector<pid_t> found{root};
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string tasks = fmt::format("/proc/{}/task", found[i]);
    for (const std::string& task : REPRISE_TRY(list_directory(tasks))) {
      std::istringstream children(
          REPRISE_TRY(read_file(fmt::format("{}/{}/children", tasks, task))));
      for (pid_t child = 0; children >> child;) found.push_back(child);
    }
  }
  found.erase(found.begin());
  return found;
}

Result<Fd> borrow(pid_t process, int descriptor) {
  const Fd handle(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
  Fd copy(handle ? static_cast<int>(syscall(SYS_pidfd_getfd, handle.get(), descriptor, 0)) : -1);
  if (copy) return copy;
  return errno_error("cannot reach a socket of the application",
                     "that takes Linux 5.6, and a hard limit on open files (ulimit -Hn) above the "
                     "number of a rank's sockets");
}

}  // namespace

Result<std::map<uint64_t, TcpSocket>> borrow_sockets(pid_t root, const std::set<uint64_t>& inodes) {
  std::map<uint64_t, TcpSocket> sockets;
  for (const pid_t process : REPRISE_TRY(descendants_of(root))) {
    const std::string folder = fmt::format("/proc/{}/fd/", process);
    // A zombie's may be closed to us.
    const Result<std::vector<std::string>> descriptors = list_directory(folder);
    if (!descriptors) continue;
    for (const std::string& descriptor : *descriptors) {
      struct stat info{};
      if (stat((folder + descriptor).c_str(), &info) != 0 || !S_ISSOCK(info.st_mode) ||
          !inodes.contains(info.st_ino) || sockets.contains(info.st_ino))
        continue;
      sockets.emplace(info.st_ino, REPRISE_TRY(borrow(process, std::stoi(descriptor))));
    }
  }
  return sockets;
}

}  // namespace reprise::sockets
