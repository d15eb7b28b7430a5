// One rank's TCP sockets through the job's life: saved beside each process image, made again for
// each restore, and with them the routes to listeners that have moved.
#pragma once

#include <set>
#include <string>

#include "checkpoint/process/process_tree.h"
#include "checkpoint/process/sockets/rebuild.h"
#include "common/base/function_ref.h"

namespace reprise {

class Network {
 public:
  struct Place {
    uint32_t rank;
    std::string outward;  // As other hosts reach this one.
    std::string routes_link;
    std::string routes_folder;
  };

  explicit Network(Place place) : place_(std::move(place)) {}

  // For an application that starts from its beginning, with these variables.
  Status begin(const std::vector<std::string>& environment);
  // After the dump. If the streams could not be put back as they were, this kills the tree.
  Status save(ProcessTree& tree, const std::string& image_dir, sockets::Exchange& exchange);
  // Restores the tree by `restore`, which is given the descriptors that the image inherits.
  Status restore(const std::string& image_dir, sockets::Exchange& exchange,
                 FunctionRef<Status(const std::vector<InheritedFile>&)> restore);

 private:
  Place place_;
  sockets::Routes routes_;
  uint16_t promised_port_ = 0;
  std::set<std::string> remarks_made_;
};

}  // namespace reprise
