// Keeps write errors from RocksDB, some builds of which abort when a disk fills. After one, the
// database must be given up: its files may lack anything.
#pragma once

#include <rocksdb/env.h>

#include <atomic>

namespace reprise {

class ForgivingEnv final : public rocksdb::EnvWrapper {
 public:
  ForgivingEnv() : EnvWrapper(rocksdb::Env::Default()) {}

  [[nodiscard]] bool has_failed() const { return failed_; }

  rocksdb::Status NewWritableFile(const std::string& path,
                                  std::unique_ptr<rocksdb::WritableFile>* file,
                                  const rocksdb::EnvOptions& options) override;
  // Its log is written past the files above, and nobody reads it.
  rocksdb::Status NewLogger(const std::string& path,
                            std::shared_ptr<rocksdb::Logger>* logger) override;

 private:
  std::atomic<bool> failed_ = false;
};

}  // namespace reprise
