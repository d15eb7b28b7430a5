#include "interceptor/process/forks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <set>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "interceptor/files/change.h"
#include "interceptor/pass.h"

namespace reprise::interceptor::forks {
namespace {

// Beginnings of paths, and of the names of libraries that have threads of their own.
constexpr std::array<std::string_view, 5> kDriverFiles{
    "/dev/nvidia", "/dev/gdrdrv", "/dev/infiniband/", "/dev/shm/nccl-", "/dev/shm/cuda.shm."};
constexpr std::array<std::string_view, 2> kDriverLibraries{"libcuda.so", "libnccl"};

template <size_t kCount>
bool starts_with_any(std::string_view text, const std::array<std::string_view, kCount>& starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

using Identity = std::pair<dev_t, ino_t>;

struct Withheld {
  std::mutex mutex;
  std::set<Identity> files;
};

// Null in a process that has no session. Never destroyed.
std::atomic<Withheld*> withheld = nullptr;

// Of a socket or a file with no name.
std::optional<Identity> identity_of(int fd) {
  const int errno_before = errno;
  struct stat info{};
  const bool is_known = fstat(fd, &info) == 0 && (S_ISSOCK(info.st_mode) || info.st_nlink == 0);
  errno = errno_before;
  if (!is_known) return std::nullopt;
  return Identity(info.st_dev, info.st_ino);
}

// The numbers stay taken, since the driver's exit handlers may still close them.
void replace_descriptors(const std::set<Identity>& files) {
  const Result<std::vector<std::string>> numbers = list_directory("/proc/self/fd");
  const Result<Fd> null = open_file("/dev/null", O_RDONLY);
  if (!numbers || !null) return;
  for (const std::string& number : *numbers) {
    const int fd = std::atoi(number.c_str());
    const std::optional<Identity> identity = identity_of(fd);
    const Result<std::string> path = read_link("/proc/self/fd/" + number);
    if ((identity && files.contains(*identity)) || (path && starts_with_any(*path, kDriverFiles))) {
      dup3(null->get(), fd, O_CLOEXEC);
    }
  }
}

// A stray use then faults, where zeros would pass for data.
void replace_mappings() {
  const Result<std::string> maps = read_file("/proc/self/maps");
  if (!maps) return;
  for (std::string_view rest = *maps; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (!starts_with_any(line.substr(std::min(line.find('/'), line.size())), kDriverFiles))
      continue;
    const std::string range(line.substr(0, line.find(' ')));
    char* dash = nullptr;
    const uintptr_t begin = std::strtoull(range.c_str(), &dash, 16);
    const uintptr_t end = std::strtoull(dash + 1, nullptr, 16);
    void* start = reinterpret_cast<void*>(begin);
    constexpr int kFlags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (mmap(start, end - begin, PROT_NONE, kFlags, -1, 0) != start) munmap(start, end - begin);
  }
}

void before_fork() {
  if (Withheld* state = withheld) state->mutex.lock();
}

void in_parent() {
  if (Withheld* state = withheld) state->mutex.unlock();
}

void in_child() noexcept {
  const Withheld* state = withheld.exchange(nullptr);
  if (state == nullptr) return;
  const int errno_before = errno;
  replace_descriptors(state->files);
  replace_mappings();
  errno = errno_before;
}

bool is_for_driver(const void* caller) {
  if (withheld == nullptr) return false;
  if (Pass::held()) return !in_reduction_function;
  Dl_info info{};
  if (dladdr(caller, &info) == 0 || info.dli_fname == nullptr) return false;
  const std::string_view library = info.dli_fname;
  return starts_with_any(library.substr(library.rfind('/') + 1), kDriverLibraries);
}

}  // namespace

void watch() {
  withheld = new Withheld;
  pthread_atfork(before_fork, in_parent, in_child);
}

void withhold(int fd) {
  Withheld* state = withheld;
  const std::optional<Identity> identity = state != nullptr ? identity_of(fd) : std::nullopt;
  if (!identity) return;
  const std::lock_guard lock(state->mutex);
  state->files.insert(*identity);
}

int accepted(int listener, int fd) {
  Withheld* state = withheld;
  if (state == nullptr || fd < 0) return fd;
  const std::optional<Identity> parent = identity_of(listener);
  const std::optional<Identity> identity = identity_of(fd);
  const std::lock_guard lock(state->mutex);
  if (parent && identity && state->files.contains(*parent)) state->files.insert(*identity);
  return fd;
}

void forget_withheld() {
  Withheld& state = *withheld;
  const std::lock_guard lock(state.mutex);
  state.files.clear();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int socket(int domain, int type, int protocol) noexcept {
  const auto fd = static_cast<int>(syscall(SYS_socket, domain, type, protocol));
  if (fd >= 0 && is_for_driver(__builtin_return_address(0))) withhold(fd);
  return fd;
}

extern "C" [[gnu::visibility("default")]] int memfd_create(const char* name,
                                                           unsigned flags) noexcept {
  const bool is_withheld = is_for_driver(__builtin_return_address(0));
  if (Fd instead = is_withheld ? Fd() : file_hooks::Change().opens_memfd(flags)) {
    return instead.release();
  }
  const auto fd = static_cast<int>(syscall(SYS_memfd_create, name, flags));
  if (is_withheld) withhold(fd);
  return fd;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace reprise::interceptor::forks
