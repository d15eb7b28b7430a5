// The unit that a cut is agreed in.
#pragma once

#include <cstdint>

namespace reprise {

// One entry into a call that `members` ranks must all enter equally often before a snapshot.
struct CountedCall {
  uint64_t key;  // The same on every member, and on no other communicator of the job.
  uint32_t members;
  uint32_t member = 0;  // Tells apart the members that one rank holds, as with several GPUs.
};

// A key for something that each member derives alike from the thing that `parent` names.
constexpr uint64_t derive_key(uint64_t parent, uint64_t detail) {
  // The finaliser of SplitMix64, which is a bijection.
  uint64_t key = parent * 0x9e3779b97f4a7c15 + detail + 1;
  key = (key ^ (key >> 30)) * 0xbf58476d1ce4e5b9;
  key = (key ^ (key >> 27)) * 0x94d049bb133111eb;
  return key ^ (key >> 31);
}

}  // namespace reprise
