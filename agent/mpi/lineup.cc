#include "agent/mpi/lineup.h"

#include <algorithm>

namespace reprise::mpi {

uint64_t Lineup::propose(Key key, size_t members) {
  entries_[key].members = members;
  hear_proposal(key, highest_place_ + 1);
  return highest_place_;
}

void Lineup::hear_proposal(Key key, uint64_t place) {
  Entry& entry = entries_[key];
  ++entry.proposals;
  entry.place = std::max(entry.place, place);
  highest_place_ = std::max(highest_place_, place);
}

bool Lineup::commit(Key key) {
  Entry& entry = entries_.at(key);
  if (committed_ || entry.proposals < entry.members) return false;
  // Places only rise, and one that this member has yet to propose will be above all of these.
  for (const auto& [other_key, other] : entries_) {
    if (other.members != 0 && std::pair(other.place, other_key) < std::pair(entry.place, key)) {
      return false;
    }
  }
  committed_ = key;
  ++entry.commitments;
  return true;
}

void Lineup::hear_commitment(Key key) { ++entries_[key].commitments; }

bool Lineup::take(Key key) {
  if (committed_ != key || entries_.at(key).commitments < entries_.at(key).members) return false;
  entries_.erase(key);
  committed_.reset();
  return true;
}

}  // namespace reprise::mpi
