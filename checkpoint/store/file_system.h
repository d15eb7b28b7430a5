// All that the store asks of a file system, so that a test can lose unsynced writes or fail a call.
// Errors name the path. A FileSystem may be used from several threads, a File from one at a time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

class File {
 public:
  virtual ~File() = default;
  virtual Status append(ByteView bytes) = 0;
  // Frees what appending holds in memory. A failed append may be reported only by this, or by sync.
  virtual Status flush() { return {}; }
  // Makes the contents durable, though not the name.
  virtual Status sync() = 0;
  // Fails if the file ends before `bytes` is full.
  virtual Status read_at(uint64_t offset, std::span<std::byte> bytes) = 0;
  // From now on large reads go around the page cache, where the file system allows it.
  virtual void read_directly() {}
  virtual Result<uint64_t> size_bytes() = 0;
};

class FileSystem {
 public:
  virtual ~FileSystem() = default;
  // For appending. Fails if `path` exists.
  virtual Result<std::unique_ptr<File>> create(const std::string& path) = 0;
  // For reading.
  virtual Result<std::unique_ptr<File>> open(const std::string& path) = 0;
  // The names in a directory, sorted on each host. None if it does not exist.
  virtual Result<std::vector<std::string>> list(const std::string& path) = 0;
  virtual Status rename(const std::string& from, const std::string& to) = 0;
  // A file that does not exist is no error.
  virtual Status remove(const std::string& path) = 0;
  // A directory that exists is no error. Its parent must exist.
  virtual Status make_directory(const std::string& path) = 0;
  // Makes the creation, renaming and removal of its entries durable.
  virtual Status sync_directory(const std::string& path) = 0;
};

// Large files are written around the page cache, where the file system allows it.
FileSystem& real_file_system();
// The real one, but each file finds the disk full after its first bytes. For `--inject disk-full`.
FileSystem& filling_file_system();

}  // namespace reprise
