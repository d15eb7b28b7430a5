// The file system of a store whose local tier lies on several hosts.
//
// Another host's folder node-R appears as node-R@H, where H is its place among the hosts, and is
// listed after our own. Its files can be read and removed. Only that host writes there, when it is
// asked to copy. A host that does not answer is taken to hold nothing, for a while. Thread-safe.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "checkpoint/store/file_system.h"
#include "checkpoint/store/hosts.h"
#include "common/base/fd.h"
#include "common/protocol/job.h"

namespace reprise {

class HostFiles final : public FileSystem {
 public:
  struct Settings {
    std::string store;
    std::vector<msg::Host> hosts;
    std::optional<size_t> own;  // Without one, every host is asked.
    std::string secret;
    std::chrono::nanoseconds patience;  // With a host that is silent.
  };
  // Something in a host's local tier, by its path there.
  struct Place {
    size_t host;
    std::string path;
  };

  explicit HostFiles(Settings settings);

  [[nodiscard]] size_t count() const { return settings_.hosts.size(); }
  // Nothing for a path that is not another host's.
  [[nodiscard]] std::optional<Place> place_of(const std::string& path) const;
  // By host. The hosts work at the same time, and all are waited for.
  Status copy(const std::map<size_t, msg::CopyPacks>& errands);
  Result<msg::HostReply> ask(size_t host, msg::HostRequest::Body request);

  Result<std::unique_ptr<File>> create(const std::string& path) override;
  Result<std::unique_ptr<File>> open(const std::string& path) override;
  Result<std::vector<std::string>> list(const std::string& path) override;
  Status rename(const std::string& from, const std::string& to) override;
  Status remove(const std::string& path) override;
  Status make_directory(const std::string& path) override;
  Status sync_directory(const std::string& path) override;

 private:
  Result<Fd> connection_to(size_t host);
  Result<msg::HostReply> exchange(size_t host, const msg::HostRequest& request);

  const Settings settings_;
  const std::string local_link_;
  std::mutex mutex_;
  std::deque<std::pair<size_t, Fd>> idle_;
  std::map<size_t, std::pair<Deadline, Error>> silent_;  // Until when it is not asked, and why.
};

}  // namespace reprise
