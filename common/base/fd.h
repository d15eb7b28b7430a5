// Owned file descriptors, and whole reads and writes. Every descriptor made here is close-on-exec.
#pragma once

#include <string>
#include <utility>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read_end;
  Fd write_end;
};

Result<Pipe> make_pipe();
Result<Fd> open_file(const std::string& path, int flags, unsigned mode = 0600);
// A file of zeros that lives in memory and has no name.
Result<Fd> make_memory_file(const char* label, uint64_t size_bytes);

Status write_all(int fd, ByteView bytes);
// Fails if the file ends before `bytes` is full.
Status read_exactly_at(int fd, std::span<std::byte> bytes, uint64_t offset);
Result<std::string> read_to_end(int fd);
Result<uint64_t> size_of(int fd);
// Where the file system can, sets space aside so that some appends succeed even on a full disk.
void keep_room(int fd);

// Whether `fd` has data, or has ended, before the deadline.
[[nodiscard]] bool wait_readable(int fd, Deadline deadline);

}  // namespace reprise
