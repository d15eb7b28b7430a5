// For tests that run on three ranks at once. A failed check must not leave a test early: the others
// would wait.
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/mpi/rank.h"

namespace reprise {

constexpr int kRanks = 3;

inline Deadline soon() { return Clock::now() + std::chrono::seconds(60); }

template <typename Body>
pid_t start_application(Body body) {
  const pid_t child = fork();
  REPRISE_CHECK(child >= 0);
  if (child > 0) return child;
  body();
  _exit(0);
}

inline int wait_for(pid_t child) {
  int status = 0;
  REPRISE_CHECK(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

inline void send_int(int value, int to, int tag, MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Send(&value, 1, MPI_INT, to, tag, comm);
}

inline int receive_int(int from, int tag, MPI_Comm comm = MPI_COMM_WORLD) {
  int value = -1;
  MPI_Recv(&value, 1, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE);
  return value;
}

inline int sum(int value, MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
  return value;
}

class Mpi : public testing::Test {
 protected:
  void SetUp() override { roll_back({}); }
  void TearDown() override { test_rank().before_pass = {}; }

  void roll_back(ByteView state) {
    EXPECT_TRUE(keeper_.reset(soon()));
    EXPECT_TRUE(keeper_.restore(state, soon()));
  }

  Bytes cut() {
    keeper_.hold();
    uint64_t messages[kRanks] = {};
    for (const msg::MessageCount& sent : keeper_.sent()) messages[sent.rank] = sent.count;
    MPI_Allreduce(MPI_IN_PLACE, messages, kRanks, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    Bytes state = keeper_.drain(messages[rank_], soon()).take();
    // No rank runs on before all have drained.
    MPI_Barrier(MPI_COMM_WORLD);
    keeper_.release();
    return state;
  }

  // Cuts and rolls back before this rank's `nth` pass from now, which only a retraction can cause.
  void roll_back_before_pass(int nth) {
    keeper_.hold();
    test_rank().before_pass = [this, nth] {
      if (++passes_ < nth) return;
      test_rank().before_pass = {};
      roll_back(cut());
    };
  }

  void expect_nothing_stale() {
    send_int(1000 + rank_, next_, 99);
    EXPECT_EQ(receive_int(MPI_ANY_SOURCE, MPI_ANY_TAG), 1000 + previous_);
    EXPECT_EQ(sum(rank_ + 1), 6);
  }

  MpiKeeper& keeper_ = *test_rank().keeper;
  const int rank_ = static_cast<int>(keeper_.rank());
  const int next_ = (rank_ + 1) % kRanks;
  const int previous_ = (rank_ + kRanks - 1) % kRanks;
  int passes_ = 0;
};

}  // namespace reprise
