// Which host each rank runs on, and which takes the place of one that fails. No I/O.
//
// A restored rank asks for the GPU of the same number as before. So ranks move only together, to a
// spare host with room for all of them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace reprise {

struct HostOffer {
  std::string name;
  uint32_t slots = 0;  // 0 if it is not said.
};

// "a:8,b:8" or "a,b".
Result<std::vector<HostOffer>> parse_hosts(const std::string& text);

class HostPool {
 public:
  static constexpr int kMostFailures = 2;

  // Hosts are filled in order, and the rest are spares. Without slots, or with too few, the ranks
  // are spread evenly.
  HostPool(const std::vector<HostOffer>& offers, uint32_t ranks);

  // Empty for a job that runs where its `run` does.
  [[nodiscard]] std::vector<std::string> host_of_each_rank() const;
  [[nodiscard]] std::vector<std::string> in_use() const;
  [[nodiscard]] uint32_t most_ranks_on_a_host() const;

  // Whether it has now failed so often that it should be left out.
  bool blame(const std::string& host) { return ++failures_[host] >= kMostFailures; }
  // Gives the spare that takes its ranks, or nothing if there is none. A host that has been left
  // out is tried again only when no other spare is left.
  std::string replace(const std::string& host);

 private:
  struct Seat {
    HostOffer host;
    uint32_t ranks;
  };

  std::vector<Seat> seats_;
  std::vector<HostOffer> spares_;
  std::map<std::string, int> failures_;
  uint32_t ranks_;
};

}  // namespace reprise
