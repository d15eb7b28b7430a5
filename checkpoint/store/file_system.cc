#include "checkpoint/store/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise {
namespace {

class RealFile final : public File {
 public:
  RealFile(Fd fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  Status append(ByteView bytes) override { return for_writing(write_all(fd_.get(), bytes)); }
  Status sync() override {
    if (fsync(fd_.get()) != 0) return for_writing(errno_error("cannot sync"));
    return {};
  }
  Status read_at(uint64_t offset, std::span<std::byte> bytes) override {
    return named(read_exactly_at(fd_.get(), bytes, offset));
  }
  Result<uint64_t> size_bytes() override { return named(size_of(fd_.get())); }

 private:
  template <typename T>
  Result<T> named(Result<T> result) const {
    if (!result) return result.error().within(path_);
    return result;
  }
  Status for_writing(const Status& status) const {
    if (status) return {};
    return named<void>(Error{status.error().cause, "check that its disk works and has room"});
  }

  Fd fd_;
  std::string path_;
};

class RealFileSystem final : public FileSystem {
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

}  // namespace

FileSystem& real_file_system() {
  static RealFileSystem files;
  return files;
}

}  // namespace reprise
