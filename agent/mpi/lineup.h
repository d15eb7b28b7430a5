// One order, the same on all agents, for the collectives whose members have all entered them. An
// agent is stuck in a real collective until it ends, so two that began different ones would wait
// for each other. That can happen only where threads of a rank are in several at once. No I/O.
//
// This is Skeen's total-order multicast: each member proposes a place, and the highest counts. A
// last round follows, in which each says that the collective is next for it. Without that, an agent
// could be stuck in one call while a member of it still awaited its proposal for another.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

namespace reprise::mpi {

class Lineup {
 public:
  // A communicator's key, and how many collectives came before on it.
  using Key = std::pair<uint64_t, uint64_t>;

  // Gives this member's proposal, which the others must hear.
  uint64_t propose(Key key, size_t members);
  void hear_proposal(Key key, uint64_t place);
  // True once for a collective, when it has become the next here. The others must hear of that.
  bool commit(Key key);
  void hear_commitment(Key key);
  // True once for a collective, when it is the next for all its members. It is then forgotten.
  bool take(Key key);

 private:
  struct Entry {
    size_t members = 0;  // Until this member has proposed.
    size_t proposals = 0;
    size_t commitments = 0;
    uint64_t place = 0;
  };

  std::map<Key, Entry> entries_;
  std::optional<Key> committed_;
  uint64_t highest_place_ = 0;
};

}  // namespace reprise::mpi
