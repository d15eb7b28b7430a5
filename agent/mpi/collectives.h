// The application's collectives. MPI cannot cancel one, so each waits behind a barrier that can be
// abandoned, and is then made as the application made it, to give the same bits.
//
// The barrier is one note from each member to each other, or three rounds of them if the call needs
// a place in the Lineup. Every member hears every note, so once nothing more is sent and the post
// has been emptied, it has completed either for all members or for none.
// MPI_Ibarrier would not do: it needs a communicator, whose making cannot be abandoned either.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "agent/mpi/lineup.h"
#include "agent/mpi/post.h"
#include "agent/mpi/request.h"
#include "common/base/function_ref.h"

namespace reprise::mpi {

class Collectives {
 public:
  // Stands for the application's own reduction function. False if the application is dead.
  using Apply = FunctionRef<bool(ByteView in, std::span<std::byte> in_out)>;

  Collectives() : rank_(world_rank()) {}

  // Enters the barrier. From here the call must be offered to finish() until the epoch is over.
  void enter(Request& request);
  // Makes the call if all members have entered, blocking until it is done.
  std::optional<Reply> finish(Request& request, Apply apply);
  // From here until clear(), no note is sent.
  void fall_silent() { silent_ = true; }

  // Takes in one note, if one has come.
  bool collect();
  void free(uint64_t communicator);
  // Frees all communicators, and abandons all barriers.
  void clear();

  [[nodiscard]] Post& post() { return post_; }

 private:
  struct Note {
    enum Kind : uint32_t { kEntry, kProposal, kCommitment };

    uint64_t communicator;
    uint64_t sequence;
    Kind kind;
    Operation operation;
    int32_t root;
    bool threads;
    uint64_t place;
  };
  struct Barrier {
    Note first;
    size_t entered = 0;
    bool agreed = true;    // Whether the members are all making the same call.
    bool threads = false;  // Whether any of them may be in other collectives too.
    bool proposed = false;
  };

  void tell_others(Request& request, const Note& note);
  void count(const Note& note);
  // Takes a call that all members have entered through the lineup, as far as it can go now.
  bool has_turn(Request& request, Barrier& barrier);
  MPI_Comm communicator_for(Request& request);

  int rank_;
  Post post_;
  bool silent_ = false;
  std::map<Lineup::Key, Barrier> barriers_;
  Lineup lineup_;
  std::map<uint64_t, MPI_Comm> communicators_;
};

}  // namespace reprise::mpi
