// Sockets between all ranks of a communicator, on one host.
//
// They are abstract Unix sockets named after the unique id, so they need no thread, no file and no
// process id, and nothing is left when a process dies.
#pragma once

#include <functional>
#include <vector>

#include "common/base/fd.h"

namespace reprise::cpu {

// How long a blocked operation sleeps before it asks again whether to stop.
constexpr std::chrono::milliseconds kStopCheckInterval{50};

// The contents of an ncclUniqueId.
struct MeshId {
  uint64_t name = 0;    // Anyone on the host can see it.
  uint64_t secret = 0;  // Shows that a connection comes from a member.
};

// Messages between two ranks keep their order within a lane. Each direction of point-to-point
// traffic has its own, because its receiver answers on it.
enum class Lane { kCollective, kSend, kReceive };

struct Transfer {
  enum class Direction { kOut, kIn };

  Direction direction;
  int peer;
  Lane lane;
  std::span<std::byte> bytes;
  ByteView expected;  // If given, what must come in.
};

class Mesh {
 public:
  enum class Outcome { kDone, kStopped, kPeerLost, kUnexpected };

  Mesh(MeshId id, int rank, int size);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  // Joining takes these three steps. One thread can join as several ranks, if it takes each step
  // for all of them before the next.
  Status listen();
  Status connect(Deadline deadline);
  Status accept(Deadline deadline);

  // Moves all of `transfers` at once, sleeping while it cannot. Asks `should_stop` now and then.
  [[nodiscard]] Outcome exchange(std::span<const Transfer> transfers,
                                 const std::function<bool()>& should_stop);
  void close() { sockets_.clear(); }

 private:
  [[nodiscard]] Fd& socket_to(int peer, Lane lane);

  MeshId id_;
  int rank_;
  int size_;
  Fd listener_;
  std::vector<Fd> sockets_;
};

}  // namespace reprise::cpu
