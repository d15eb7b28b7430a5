// Serves this host's local tier to the job's other hosts, and copies packs for the coordinator.
//
// It parses nothing before the secret, and reaches no path outside the job's folders of packs.
#pragma once

#include <memory>

#include "checkpoint/store/host_files.h"

namespace reprise {

class PackServer {
 public:
  // Its threads take no signals, and may finish a request after it has gone.
  PackServer(Fd listener, std::string store, std::string secret);
  PackServer(const PackServer&) = delete;
  ~PackServer();

  // Where to find what this host lacks.
  void copy_from(std::shared_ptr<HostFiles> hosts);

 private:
  class Service;
  std::shared_ptr<Service> service_;
};

}  // namespace reprise
