#include "checkpoint/store/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <future>
#include <utility>

#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise {
namespace {

constexpr const char* kDiskRemedy = "check that its disk works and has room";

constexpr size_t kPageBytes = 4096;

// Reads the whole pages around those bytes.
bool try_read_directly(int fd, uint64_t offset, std::span<std::byte> bytes) {
  struct alignas(kPageBytes) Pages {
    std::byte bytes[kMiB + 2 * kPageBytes];
  };
  if (bytes.size() < kMiB / 4 || bytes.size() > kMiB || fcntl(fd, F_SETFL, O_DIRECT) != 0)
    return false;
  static thread_local const auto pages = std::make_unique_for_overwrite<Pages>();
  const size_t before = offset % kPageBytes;
  const ssize_t read =
      pread(fd, pages->bytes, round_up(before + bytes.size(), kPageBytes), offset - before);
  fcntl(fd, F_SETFL, 0);
  if (std::cmp_less(read, before + bytes.size())) return false;
  std::memcpy(bytes.data(), pages->bytes + before, bytes.size());
  return true;
}

// Fills one block while the one before is written, so that the disk never waits for us.
class BlockWriter {
 public:
  explicit BlockWriter(int fd) : fd_(fd) {}

  Status append(ByteView bytes) {
    while (!bytes.empty()) {
      if (!filling_) filling_ = std::make_unique_for_overwrite<Block>();
      const size_t size_bytes = std::min(bytes.size(), sizeof(Block) - used_bytes_);
      std::memcpy(filling_->bytes + used_bytes_, bytes.data(), size_bytes);
      bytes = bytes.subspan(size_bytes);
      used_bytes_ += size_bytes;
      if (used_bytes_ < sizeof(Block)) break;
      REPRISE_TRY(wait());
      std::swap(filling_, full_);
      used_bytes_ = 0;
      writing_ = std::async(std::launch::async, [this] { return write_directly(full_->bytes); });
    }
    return {};
  }

  Status flush() {
    REPRISE_TRY(wait());
    full_.reset();
    const std::unique_ptr<Block> last = std::move(filling_);
    return last ? write_all(fd_, {last->bytes, std::exchange(used_bytes_, 0)}) : Status();
  }

 private:
  struct alignas(kPageBytes) Block {
    std::byte bytes[4 * kMiB];
  };

  Status wait() { return writing_.valid() ? writing_.get() : Status(); }

  // Whatever the direct write leaves, for whatever reason, goes the ordinary way.
  [[nodiscard]] Status write_directly(ByteView bytes) const {
    if (fcntl(fd_, F_SETFL, O_DIRECT) == 0) {
      const ssize_t written = write(fd_, bytes.data(), bytes.size());
      if (written < 0 && errno == EIO) return errno_error("cannot write");
      bytes = bytes.subspan(std::max<ssize_t>(written, 0));
      fcntl(fd_, F_SETFL, 0);
    }
    return write_all(fd_, bytes);
  }

  int fd_;
  std::unique_ptr<Block> filling_;
  size_t used_bytes_ = 0;
  std::unique_ptr<Block> full_;
  std::future<Status> writing_;  // Last, so that it ends first.
};

class RealFile final : public File {
 public:
  RealFile(Fd fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  Status append(ByteView bytes) override { return for_writing(writer_.append(bytes)); }
  Status flush() override { return for_writing(writer_.flush()); }
  Status sync() override {
    REPRISE_TRY(flush());
    if (fsync(fd_.get()) != 0) return for_writing(errno_error("cannot sync"));
    return {};
  }
  Status read_at(uint64_t offset, std::span<std::byte> bytes) override {
    if (direct_ && try_read_directly(fd_.get(), offset, bytes)) return {};
    return named(read_exactly_at(fd_.get(), bytes, offset));
  }
  void read_directly() override { direct_ = true; }
  Result<uint64_t> size_bytes() override { return named(size_of(fd_.get())); }

 private:
  template <typename T>
  Result<T> named(Result<T> result) const {
    if (!result) return result.error().within(path_);
    return result;
  }
  Status for_writing(const Status& status) const {
    if (status) return {};
    return named<void>(Error{status.error().cause, kDiskRemedy});
  }

  Fd fd_;
  std::string path_;
  bool direct_ = false;
  BlockWriter writer_{fd_.get()};
};

// Leaves a torn file behind, as a full disk does.
class FillingFile final : public File {
 public:
  FillingFile(std::unique_ptr<File> real, std::string path)
      : real_(std::move(real)), path_(std::move(path)) {}

  Status append(ByteView bytes) override {
    REPRISE_TRY(real_->append(bytes.first(bytes.size() / 2)));
    REPRISE_TRY(real_->flush());
    errno = ENOSPC;
    return errno_error(path_ + ": cannot write", kDiskRemedy);
  }
  Status sync() override { return real_->sync(); }
  Status read_at(uint64_t offset, std::span<std::byte> bytes) override {
    return real_->read_at(offset, bytes);
  }
  Result<uint64_t> size_bytes() override { return real_->size_bytes(); }

 private:
  std::unique_ptr<File> real_;
  std::string path_;
};

class RealFileSystem : public FileSystem {
 public:
  Result<std::unique_ptr<File>> create(const std::string& path) override {
    return open_with(path, O_WRONLY | O_CREAT | O_EXCL);
  }
  Result<std::unique_ptr<File>> open(const std::string& path) override {
    return open_with(path, O_RDONLY);
  }
  Result<std::vector<std::string>> list(const std::string& path) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error && error != std::errc::no_such_file_or_directory) {
      return Error{"cannot list " + path + ": " + error.message()};
    }
    std::sort(names.begin(), names.end());
    return names;
  }
  Status rename(const std::string& from, const std::string& to) override {
    if (::rename(from.c_str(), to.c_str()) != 0) return errno_error("cannot rename " + from);
    return {};
  }
  Status remove(const std::string& path) override {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) return errno_error("cannot remove " + path);
    return {};
  }
  Status make_directory(const std::string& path) override {
    if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
      return errno_error("cannot make the directory " + path);
    }
    return {};
  }
  Status sync_directory(const std::string& path) override { return reprise::sync_directory(path); }

 private:
  static Result<std::unique_ptr<File>> open_with(const std::string& path, int flags) {
    Fd fd = REPRISE_TRY(open_file(path, flags));
    return std::unique_ptr<File>(std::make_unique<RealFile>(std::move(fd), path));
  }
};

class FillingFileSystem final : public RealFileSystem {
 public:
  Result<std::unique_ptr<File>> create(const std::string& path) override {
    std::unique_ptr<File> real = REPRISE_TRY(RealFileSystem::create(path));
    return std::unique_ptr<File>(std::make_unique<FillingFile>(std::move(real), path));
  }
};

}  // namespace

FileSystem& filling_file_system() {
  static FillingFileSystem files;
  return files;
}

FileSystem& real_file_system() {
  static RealFileSystem files;
  return files;
}

}  // namespace reprise
