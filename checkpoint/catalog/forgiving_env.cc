#include "checkpoint/catalog/forgiving_env.h"

namespace reprise {
namespace {

using rocksdb::Status;

class ForgivingFile final : public rocksdb::WritableFile {
 public:
  ForgivingFile(std::unique_ptr<WritableFile> file, std::atomic<bool>& failed)
      : file_(std::move(file)), failed_(failed) {}

  using WritableFile::Append;
  Status Append(const rocksdb::Slice& data) override { return forgive(file_->Append(data)); }
  Status Close() override { return forgive(file_->Close()); }
  Status Flush() override { return forgive(file_->Flush()); }
  Status Sync() override { return forgive(file_->Sync()); }
  uint64_t GetFileSize() override { return file_->GetFileSize(); }

 private:
  Status forgive(const Status& status) {
    if (!status.ok()) failed_ = true;
    return Status::OK();
  }

  std::unique_ptr<WritableFile> file_;
  std::atomic<bool>& failed_;
};

class Silence final : public rocksdb::Logger {
 public:
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

}  // namespace

Status ForgivingEnv::NewWritableFile(const std::string& path,
                                     std::unique_ptr<rocksdb::WritableFile>* file,
                                     const rocksdb::EnvOptions& options) {
  Status made = target()->NewWritableFile(path, file, options);
  if (made.ok()) *file = std::make_unique<ForgivingFile>(std::move(*file), failed_);
  return made;
}

Status ForgivingEnv::NewLogger(const std::string& /*path*/,
                               std::shared_ptr<rocksdb::Logger>* logger) {
  *logger = std::make_shared<Silence>();
  return Status::OK();
}

}  // namespace reprise
