// This host's part of the store, as one agent sees and serves it.
#pragma once

#include <memory>

#include "checkpoint/store/pack_server.h"
#include "common/protocol/job_paths.h"

namespace reprise {

class LocalTier {
 public:
  // On one host it only reads and writes files. `listener` is then closed.
  static Result<std::unique_ptr<LocalTier>> open(const msg::AgentSettings& settings, uint32_t rank,
                                                 Fd listener, std::chrono::nanoseconds patience);

  // No save or restore may be under way.
  void note_hosts(std::vector<msg::Host> hosts);
  [[nodiscard]] FileSystem& files() const { return hosts_ ? *hosts_ : real_file_system(); }
  // An injection: the whole of it where each host has its own, and else this rank's folder.
  void destroy() const;

 private:
  HostFiles::Settings settings_;
  uint32_t rank_ = 0;
  std::optional<PackServer> server_;
  std::shared_ptr<HostFiles> hosts_;
};

}  // namespace reprise
