#include "common/base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace reprise {

void Fd::reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno_error("cannot make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<Fd> open_file(const std::string& path, int flags, unsigned mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return errno_error("cannot open " + path);
  return fd;
}

Result<Fd> make_memory_file(const char* label, uint64_t size_bytes) {
  Fd fd(memfd_create(label, MFD_CLOEXEC));
  if (!fd || ftruncate(fd.get(), static_cast<off_t>(size_bytes)) != 0) {
    return errno_error("cannot make shared memory");
  }
  return fd;
}

Status write_all(int fd, ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t done = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (done < 0) return errno_error("cannot write");
    bytes = bytes.subspan(done);
  }
  return {};
}

Status read_exactly_at(int fd, std::span<std::byte> bytes, uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t done =
        TEMP_FAILURE_RETRY(pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (done < 0) return errno_error("cannot read");
    if (done == 0) return Error{"the file ends early"};
    bytes = bytes.subspan(done);
    offset += done;
  }
  return {};
}

Result<std::string> read_to_end(int fd) {
  std::string text;
  std::array<char, 16 * kKiB> buffer;
  for (;;) {
    const ssize_t done = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    if (done < 0) return errno_error("cannot read");
    if (done == 0) return text;
    text.append(buffer.data(), done);
  }
}

Result<uint64_t> size_of(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return errno_error("cannot read a file's size");
  return static_cast<uint64_t>(info.st_size);
}

void keep_room(int fd) {
  constexpr uint64_t kRoomBytes = 256 * kKiB;
  const Result<uint64_t> size = size_of(fd);
  if (size) fallocate(fd, FALLOC_FL_KEEP_SIZE, *size / kRoomBytes * kRoomBytes, 2 * kRoomBytes);
}

bool wait_readable(int fd, Deadline deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd entry{.fd = fd, .events = POLLIN};
    if (poll(&entry, 1, static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60'000))) > 0) {
      return true;
    }
    if (Clock::now() >= deadline) return false;
  }
}

}  // namespace reprise
