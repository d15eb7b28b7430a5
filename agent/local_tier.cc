#include "agent/local_tier.h"

#include <algorithm>

#include "checkpoint/store/layout.h"
#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/privacy.h"
#include "common/base/tcp.h"

namespace reprise {

Result<std::unique_ptr<LocalTier>> LocalTier::open(const msg::AgentSettings& settings,
                                                   uint32_t rank, Fd listener,
                                                   std::chrono::nanoseconds patience) {
  auto tier = std::make_unique<LocalTier>();
  const std::string store = JobPaths(settings.directory).store();
  tier->settings_ = {.store = store, .secret = settings.pack_secret, .patience = patience};
  tier->rank_ = rank;
  if (settings.pack_secret.empty()) return tier;
  const std::string folder =
      REPRISE_TRY(read_link(StoreLayout(real_file_system(), store).local_link()));
  // A host without it can still save to the job directory, and a save to it says what is wrong.
  if (make_directories(folder)) REPRISE_TRY(check_private(folder, "--local-dir"));
  tier->server_.emplace(std::move(listener), store, settings.pack_secret);
  return tier;
}

void LocalTier::note_hosts(std::vector<msg::Host> hosts) {
  if (!server_ || hosts_) return;  // They are the same throughout a launch.
  settings_.own = std::ranges::find(hosts, node_name(), &msg::Host::name) - hosts.begin();
  settings_.hosts = std::move(hosts);
  hosts_ = std::make_shared<HostFiles>(settings_);
  server_->copy_from(hosts_);
}

void LocalTier::destroy() const {
  const StoreLayout layout(real_file_system(), settings_.store);
  for (const std::string& folder : layout.pack_folders()) {
    if (server_ ? folder != layout.pack_folder() : folder == layout.node_folder(rank_))
      (void)remove_tree(folder);
  }
}

}  // namespace reprise
