// Blocking calls, through cuts and resets.
#include <csignal>
#include <random>
#include <thread>

#include "common/base/files.h"
#include "tests/mpi/fixture.h"
#include "tests/mpi/transcript.h"

namespace reprise {
namespace {

TEST_F(Mpi, GivesTheBitsOfPlainMpi) {
  const std::string suffix = "." + std::to_string(keeper_.ranks()) + "." + std::to_string(rank_);
  EXPECT_EQ(mpi_transcript(), read_file(REFERENCE_PREFIX + suffix).take());
}

TEST_F(Mpi, MembersCountUnderTheSameKey) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank_ / 2, 0, &half);
  test_rank().counted_members.clear();
  MPI_Barrier(half);
  const std::map<uint64_t, uint32_t> counted = test_rank().counted_members;
  EXPECT_EQ(counted.size(), rank_ < 2 ? 1 : 0);
  uint64_t key = counted.empty() ? 0 : counted.begin()->first;
  MPI_Bcast(&key, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  if (rank_ < 2) {
    EXPECT_EQ(counted, (std::map<uint64_t, uint32_t>{{key, 2}}));
  }
  EXPECT_EQ(test_rank().counted_members.size(), counted.size() + 1);
}

TEST_F(Mpi, MessagesInFlightAndCommunicatorsSurviveARollback) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank_, &reversed);
  EXPECT_EQ(sum(1, reversed), kRanks);
  const std::vector<int> large(kMiB, rank_);
  send_int(10, kRanks - 1 - next_, 1, reversed);
  send_int(11, next_, 1);
  send_int(12, next_, 2);
  MPI_Send(large.data(), kMiB, MPI_INT, next_, 3, MPI_COMM_WORLD);
  send_int(13, next_, 1);
  const Bytes state = cut();

  EXPECT_EQ(receive_int(previous_, 1), 11);
  send_int(-1, next_, 1);
  roll_back(state);

  send_int(14, next_, 1);
  EXPECT_EQ(receive_int(previous_, 2), 12);
  EXPECT_EQ(receive_int(previous_, MPI_ANY_TAG), 11);
  std::vector<int> received(kMiB, -1);
  MPI_Recv(received.data(), kMiB, MPI_INT, previous_, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_TRUE(received == std::vector<int>(kMiB, previous_));
  EXPECT_EQ(receive_int(MPI_ANY_SOURCE, 1), 13);
  EXPECT_EQ(receive_int(previous_, 1), 14);
  EXPECT_EQ(receive_int(MPI_ANY_SOURCE, 1, reversed), 10);
  int first = rank_;
  MPI_Bcast(&first, 1, MPI_INT, 0, reversed);
  EXPECT_EQ(first, kRanks - 1);
  expect_nothing_stale();
}

TEST_F(Mpi, RetractedCallsSendOnce) {
  int value = 40 + rank_;
  if (rank_ == 1) {
    roll_back(cut());
    EXPECT_EQ(receive_int(0, 5), 40);
    EXPECT_EQ(receive_int(2, 5), 42);
    send_int(7, 2, 6);
  } else {
    roll_back_before_pass(4);
    if (rank_ == 0) MPI_Ssend(&value, 1, MPI_INT, 1, 5, MPI_COMM_WORLD);
    if (rank_ == 2) {
      MPI_Sendrecv_replace(&value, 1, MPI_INT, 1, 5, 1, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    EXPECT_EQ(passes_, 4);
    EXPECT_EQ(value, rank_ == 0 ? 40 : 7);
  }
  expect_nothing_stale();
}

TEST_F(Mpi, ASendPastTheBoundWaitsAndCanBeRetracted) {
  std::vector<char> block(64 * kMiB);
  if (rank_ == 0) {
    MPI_Send(block.data(), 64 * kMiB, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    roll_back_before_pass(3);
    send_int(5, 1, 0);
    EXPECT_EQ(passes_, 3);
  } else {
    roll_back(cut());
  }
  if (rank_ == 1) {
    MPI_Recv(block.data(), 64 * kMiB, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(receive_int(0, 0), 5);
  }
  expect_nothing_stale();
}

TEST_F(Mpi, ResetsWhereverTheApplicationsDie) {
  std::mt19937 random(rank_);
  for (int round = 0; round < 24; ++round) {
    const pid_t child = start_application([&] {
      std::vector<float> data(round % 3 == 0 ? 600'000 : 10);
      const int count = static_cast<int>(data.size());
      MPI_Op keep = MPI_OP_NULL;
      MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { usleep(2000); }, 1, &keep);
      for (;;) {
        int number = 0;
        MPI_Request pending = MPI_REQUEST_NULL;
        MPI_Irecv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &pending);
        MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_FLOAT, keep, MPI_COMM_WORLD);
        MPI_Comm some = MPI_COMM_NULL;
        MPI_Comm_split(MPI_COMM_WORLD, rank_ == round % kRanks ? 0 : 1, 0, &some);
        send_int(-1, next_, 3);
        MPI_Bcast(data.data(), count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_FLOAT, MPI_SUM, some);
        MPI_Sendrecv_replace(data.data(), count, MPI_FLOAT, next_, 4, previous_, 4, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        MPI_Comm_free(&some);
      }
    });
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 60'000));
    kill(child, SIGKILL);
    EXPECT_EQ(wait_for(child), 128 + SIGKILL);
    // A restore that one rank skips is followed by another reset.
    if (round % 4 == 0) {
      EXPECT_TRUE(keeper_.reset(soon()));
      EXPECT_TRUE(rank_ == 0 || keeper_.restore({}, soon()));
    }
    roll_back({});
    expect_nothing_stale();
  }
}

TEST_F(Mpi, NoRankSeesAReductionThatADeadOneLeftUndone) {
  const pid_t child = start_application([] {
    MPI_Op deadly = MPI_OP_NULL;
    MPI_Op_create(
        [](void*, void*, int*, MPI_Datatype*) {
          if (test_rank().keeper->rank() == 1) raise(SIGKILL);
        },
        0, &deadly);
    int value = 1;
    MPI_Scan(MPI_IN_PLACE, &value, 1, MPI_INT, deadly, MPI_COMM_WORLD);
  });
  // The first to end its epoch is the rank that died.
  std::this_thread::sleep_for(std::chrono::milliseconds(rank_ == 1 ? 300 : 1000));
  kill(child, SIGKILL);
  EXPECT_EQ(wait_for(child), 128 + SIGKILL);
  roll_back({});
  expect_nothing_stale();
}

TEST_F(Mpi, DrainGivesUpAtItsDeadline) {
  const Result<Bytes> state = keeper_.drain(1, Clock::now());
  EXPECT_NE((state ? "" : state.error().text()).find("rank " + std::to_string(rank_)),
            std::string::npos);
}

TEST_F(Mpi, RefusesDamagedState) { EXPECT_FALSE(keeper_.restore(bytes_of("damaged"), soon())); }

TEST_F(Mpi, AnErroneousCallEndsTheJobWithItsCode) {
  EXPECT_EQ(wait_for(start_application([] { send_int(0, kRanks, 0); })), MPI_ERR_RANK);
  EXPECT_EQ(wait_for(start_application([] { MPI_Barrier(MPI_COMM_NULL); })), MPI_ERR_COMM);
  EXPECT_EQ(wait_for(start_application([] { MPI_Abort(MPI_COMM_WORLD, 9); })), 9);
}

TEST_F(Mpi, ReturnsErrorsWhenAskedTo) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  float values[2] = {1, 2};
  EXPECT_EQ(MPI_Bcast(values, -1, MPI_FLOAT, 0, comm), MPI_ERR_COUNT);
  EXPECT_EQ(MPI_Bcast(values, 1, MPI_FLOAT, kRanks, comm), MPI_ERR_ROOT);
  EXPECT_EQ(MPI_Bcast(values, 1, MPI_DATATYPE_NULL, 0, comm), MPI_ERR_TYPE);
  EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_FLOAT, MPI_BXOR, comm), MPI_ERR_OP);
  EXPECT_EQ(rank_ == 0 ? MPI_Barrier(comm) : MPI_Bcast(values, 1, MPI_FLOAT, 0, comm),
            MPI_ERR_OTHER);
  MPI_Send(values, 2, MPI_FLOAT, next_, 0, comm);
  values[1] = 0;
  EXPECT_EQ(MPI_Recv(values, 1, MPI_FLOAT, previous_, 0, comm, MPI_STATUS_IGNORE),
            MPI_ERR_TRUNCATE);
  EXPECT_EQ(values[1], 0);
}

TEST_F(Mpi, KnowsWhetherTheApplicationFinalized) {
  EXPECT_FALSE(keeper_.unfinished());
  roll_back(test_rank().state_after_init);
  EXPECT_TRUE(keeper_.unfinished());
  EXPECT_EQ(wait_for(start_application(MPI_Finalize)), 0);
  EXPECT_FALSE(keeper_.unfinished());
}

}  // namespace
}  // namespace reprise
