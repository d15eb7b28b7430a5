// The application's point-to-point messages. They are matched here, by MPI's rules, and not by MPI:
// so a call that waits has changed nothing and can be retracted, and both what has arrived and what
// is posted can be stored.
#pragma once

#include <deque>
#include <list>
#include <map>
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
  std::optional<Reply> complete(Request& request);

  void post_receive(const msg::MpiReceive& receive);
  // Has no effect if the receive is matched already.
  void cancel(uint64_t request);
  void abandon(uint64_t request);

  // Takes in one message from `rank`, or MPI_ANY_SOURCE, if one has come. Sends nothing.
  bool collect(int rank);
  // Takes in some of what posted receives wait for, and says whether anything came.
  bool collect_posted();
  [[nodiscard]] bool expecting() const { return !posted_.empty(); }
  // Tells the senders of the synchronous messages that have been matched.
  void acknowledge();
  [[nodiscard]] bool owing() const { return !owed_.empty(); }

  void store(msg::MpiState& state) const;
  // Replaces all that store() stores.
  void load(const msg::MpiState& state);

  [[nodiscard]] Post& post() { return post_; }

 private:
  // The start of each parcel; the data follows.
  struct Envelope {
    uint64_t communicator;
    int32_t tag;
    bool synchronous;
    int32_t ticket;
    uint64_t data_bytes;
  };
  struct Message {
    int sender;
    Envelope envelope;
    Storage parcel;

    [[nodiscard]] bool matches(const msg::MpiReceive& receive) const;
    [[nodiscard]] Answer answer() const;
    [[nodiscard]] Reply into_reply();
    [[nodiscard]] msg::MpiMessage stored(uint64_t request) const;
  };
  using Posted = std::list<msg::MpiReceive>;

  // With room for the data.
  static Storage wrap(const Envelope& envelope);
  bool has_room(uint64_t weight);
  void owe_for(const Message& message);
  void match(uint64_t request, Message message);
  Posted::iterator find_posted(uint64_t request);
  void withdraw(Posted::iterator receive);

  Post post_;
  // No message of the first matches a receive of the second.
  std::deque<Message> arrived_;
  Posted posted_;
  std::map<int, size_t> posted_by_peer_;
  std::map<uint64_t, Message> matched_;  // By request.
  std::vector<msg::MpiAcknowledgement> owed_;
};

}  // namespace reprise::mpi
