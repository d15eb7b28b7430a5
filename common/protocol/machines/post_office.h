// Sorts the notes that agents trade during a snapshot or a start. It does not read them.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "common/protocol/job.h"

namespace reprise::coordinator {

class PostOffice {
 public:
  void accept(uint32_t rank, msg::Post post) { posts_[rank] = std::move(post); }
  void clear() { posts_.clear(); }

  // Ends the round, if every rank that is still in the phase has posted. Otherwise it is empty.
  std::map<uint32_t, msg::Delivery> deliver(const std::set<uint32_t>& awaited);

 private:
  std::map<uint32_t, msg::Post> posts_;
};

}  // namespace reprise::coordinator
