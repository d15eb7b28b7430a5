// The application's collectives. MPI cannot cancel one, so each waits behind a barrier that can be
// abandoned, and is then made as the application made it, to give the same bits.
//
// The barrier is one note from each member to each other. Since entering it is all that a member
// ever sends, it completes either for all members or for none once the post has been emptied.
// MPI_Ibarrier would not do: it needs a communicator, whose making cannot be abandoned either.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "agent/mpi/post.h"
#include "agent/mpi/request.h"

namespace reprise::mpi {

class Collectives {
 public:
  // Stands for the application's own reduction function. False if the application is dead.
  using Apply = std::function<bool(ByteView in, std::span<std::byte> in_out)>;

  explicit Collectives(Apply apply);

  // Enters the barrier. From here the call must be offered to finish() until the epoch is over.
  void enter(Request& request);
  // Makes the call if all members have entered, blocking until it is done.
  std::optional<Reply> finish(Request& request);

  // Takes in one note, if one has come.
  bool collect();
  void free(uint64_t communicator);
  // Frees all communicators, and abandons all barriers.
  void clear();

  [[nodiscard]] Post& post() { return post_; }

 private:
  struct Note {
    uint64_t communicator;
    uint64_t sequence;
    Operation operation;
    int32_t root;
  };
  struct Barrier {
    Note first;
    size_t entered = 0;
    bool agreed = true;  // Whether the members are all making the same call.
  };

  void count(const Note& note);
  MPI_Comm communicator_for(Request& request);

  Apply apply_;
  int rank_;
  Post post_;
  std::map<std::pair<uint64_t, uint64_t>, Barrier> barriers_;
  std::map<uint64_t, MPI_Comm> communicators_;
};

}  // namespace reprise::mpi
