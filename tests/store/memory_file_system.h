// A file system in memory that knows what has been synced, and can fail any call or lose the rest.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "checkpoint/store/file_system.h"

namespace reprise {

class MemoryFileSystem final : public FileSystem {
 public:
  // What becomes of the names that were not synced. Contents that were not synced are always lost.
  enum class Names { kLost, kKept, kOddOnesKept, kEvenOnesKept };

  Result<std::unique_ptr<File>> create(const std::string& path) override;
  Result<std::unique_ptr<File>> open(const std::string& path) override;
  Result<std::vector<std::string>> list(const std::string& path) override;
  Status rename(const std::string& from, const std::string& to) override;
  Status remove(const std::string& path) override;
  Status make_directory(const std::string& path) override;
  Status sync_directory(const std::string& path) override;

  void lose_power(Names names);
  Bytes& contents(const std::string& path) { return names_.at(path)->contents; }

  // Runs before each call, with its name. If it fails, the call does too, having done nothing.
  std::function<Status(std::string_view call)> before;

 private:
  class OpenFile;
  struct Node {
    Bytes contents;
    size_t synced_bytes = 0;
  };
  using Tree = std::map<std::string, std::shared_ptr<Node>>;

  Result<std::unique_lock<std::mutex>> begin(std::string_view call);

  std::mutex mutex_;
  Tree names_;
  Tree synced_names_;
};

}  // namespace reprise
