// Which CRIU to run, and whether this machine lets it work.
#pragma once

#include <string>
#include <utility>

#include "common/base/result.h"

namespace reprise {

class Criu {
 public:
  // The program that REPRISE_CRIU names, and then only that. Otherwise the system's, unless it does
  // not work and Reprise has one of its own. Only probe_snapshots tells for sure.
  static Result<Criu> locate();
  // What locate() found, perhaps in another process.
  static Criu at(std::string path) { return Criu(std::move(path)); }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  explicit Criu(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

// Makes the namespaces, then dumps and restores a tiny process. It works in a folder of its own
// under `scratch_dir`, which it removes. An error says what the machine denies, and the remedy.
Status probe_snapshots(const Criu& criu, const std::string& scratch_dir);

}  // namespace reprise
