// A RocksDB index of a job's manifests and events, which answers `status` and `ls`.
//
// The manifests and the event log are the truth. The index is brought up to date with them before
// each answer, and is built again if it is lost, damaged, or describes another log.
#pragma once

#include <memory>
#include <string>

#include "common/base/result.h"

namespace rocksdb {
class DB;
class Env;
}  // namespace rocksdb

namespace reprise {

class ForgivingEnv;

class Catalog {
 public:
  // Touches nothing. Unless `on_disk`, or where the job's own index cannot be opened because it is
  // in use, read-only or on a full disk, one is built in memory.
  Catalog(std::string job_directory, bool on_disk);
  ~Catalog();

  Status refresh();

  // A JSON object: "state", "last_end", "summary", "checkpoints" and "recent_events".
  Result<std::string> describe();

 private:
  Status open();
  Status index();
  Status index_events();
  Status index_manifests();

  std::string directory_;
  bool on_disk_;
  std::unique_ptr<ForgivingEnv> disk_;
  std::unique_ptr<rocksdb::Env> memory_;
  std::unique_ptr<rocksdb::DB> db_;
};

}  // namespace reprise
