// The application's point-to-point messages. They are matched here, by MPI's rules, and not by MPI:
// so a call that waits has changed nothing and can be retracted, and what has arrived can be
// stored.
#pragma once

#include <deque>
#include <optional>

#include "agent/mpi/post.h"
#include "agent/mpi/request.h"
#include "common/protocol/mpi_state.h"

namespace reprise::mpi {

class Messages {
 public:
  // Each returns nothing while the call has to wait.
  std::optional<Reply> send(Request& request);
  std::optional<Reply> receive_or_probe(const Call& call);

  // Takes in one message from `rank`, or MPI_ANY_SOURCE, if one has come.
  bool collect(int rank);

  [[nodiscard]] std::vector<msg::MpiMessage> stored() const;
  // Replaces the messages that wait to be received.
  void load(const std::vector<msg::MpiMessage>& stored);

  [[nodiscard]] Post& post() { return post_; }

 private:
  // The start of each parcel; the data follows.
  struct Envelope {
    uint64_t communicator;
    int32_t tag;
    bool synchronous;
    uint64_t packed_bytes;
    uint64_t data_bytes;
  };
  struct Message {
    int sender;
    Envelope envelope;
    Bytes parcel;

    [[nodiscard]] bool matches(const Call& call) const;
  };

  static Bytes wrap(const Envelope& envelope, ByteView data);

  Post post_;
  std::deque<Message> arrived_;
};

}  // namespace reprise::mpi
