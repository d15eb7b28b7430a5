// Several threads of a rank in MPI at once.
#include <algorithm>
#include <array>
#include <csignal>
#include <numeric>
#include <random>
#include <thread>

#include "tests/mpi/fixture.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

using MpiThreads = Mpi;

constexpr int kThreads = 4;

template <typename Body>
void on_threads(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

// They overlap: each but the first leaves out one rank.
std::array<MPI_Comm, kThreads> communicators(int rank) {
  std::array<MPI_Comm, kThreads> made{};
  for (int i = 0; i < kThreads; ++i) MPI_Comm_split(MPI_COMM_WORLD, rank + 1 == i, 0, &made[i]);
  return made;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

TEST_F(MpiThreads, ThreadsMakeCollectivesOnOverlappingCommunicators) {
  const auto comms = communicators(rank_);
  on_threads(kThreads, [&](int i) {
    for (int round = 0; round < 100; ++round) {
      EXPECT_EQ(sum(round + i, comms[i]), (round + i) * size_of(comms[i]));
    }
  });
}

TEST_F(MpiThreads, ACollectiveThatWaitsHoldsUpNoOther) {
  MPI_Comm late = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &late);
  std::jthread early;
  if (rank_ == 0) early = std::jthread([&] { EXPECT_EQ(sum(1, late), kRanks); });
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(sum(2), 2 * kRanks);
  if (rank_ != 0) {
    EXPECT_EQ(sum(1, late), kRanks);
  }
}

TEST_F(MpiThreads, ResetsWhereverThreadsDieInCollectives) {
  std::mt19937 random(rank_);
  for (int round = 0; round < 16; ++round) {
    const pid_t child = start_application([&] {
      const auto comms = communicators(rank_);
      on_threads(kThreads, [&](int i) {
        while (sum(i, comms[i]) == i * size_of(comms[i])) continue;
        _exit(1);
      });
    });
    std::this_thread::sleep_for(std::chrono::microseconds(20'000 + random() % 40'000));
    kill(child, SIGKILL);
    EXPECT_EQ(wait_for(child), 128 + SIGKILL);
    roll_back({});
    expect_nothing_stale();
  }
}

TEST_F(MpiThreads, LargeMessagesOfThreadsStayApart) {
  on_threads(kThreads, [&](int i) {
    // Around the ends of the mailbox's windows, and one that is copied past the cache.
    for (const size_t count : {131'030, 131'060, 131'072, 262'132, 2'100'001}) {
      std::vector<int> words(count);
      std::iota(words.begin(), words.end(), 10 * rank_ + i);
      MPI_Sendrecv_replace(words.data(), static_cast<int>(count), MPI_INT, next_, i, previous_, i,
                           MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      std::vector<int> expected(count);
      std::iota(expected.begin(), expected.end(), 10 * previous_ + i);
      EXPECT_TRUE(words == expected);
    }
  });
}

TEST_F(MpiThreads, ASynchronousSendWaitsForItsOwnReceive) {
  std::array<std::atomic<bool>, 2> returned{};
  on_threads(3, [&](int i) {
    if (i < 2) {
      std::this_thread::sleep_for(i * 20ms);
      MPI_Ssend(&i, 1, MPI_INT, rank_, i, MPI_COMM_WORLD);
      returned[i] = true;
      return;
    }
    EXPECT_EQ(receive_int(rank_, 1), 1);
    while (!returned[0] && !returned[1]) std::this_thread::sleep_for(1ms);
    EXPECT_FALSE(returned[0]);
    EXPECT_EQ(receive_int(rank_, 0), 0);
  });
}

TEST_F(MpiThreads, ACancelEndsAnotherThreadsWait) {
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, &request);
  MPI_Status status{};
  std::thread waiter([&status, copy = request]() mutable { MPI_Wait(&copy, &status); });
  std::this_thread::sleep_for(20ms);
  MPI_Cancel(&request);
  waiter.join();
  MPI_Test_cancelled(&status, &value);
  EXPECT_EQ(value, 1);
}

TEST_F(MpiThreads, ACancelSurvivesARollback) {
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  roll_back(cut());
  expect_nothing_stale();
  MPI_Status status{};
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &value);
  EXPECT_EQ(value, 1);
}

TEST_F(MpiThreads, TagsTellApartCommunicatorsThatAreMadeInAnyOrder) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  std::array<MPI_Comm, 2> made{};
  for (const int tag : {rank_ % 2, 1 - rank_ % 2}) {
    MPI_Comm_create_group(MPI_COMM_WORLD, all, tag, &made[tag]);
  }
  for (const int tag : {0, 1}) send_int(tag, next_, 0, made[tag]);
  for (const int tag : {1, 0}) EXPECT_EQ(receive_int(previous_, 0, made[tag]), tag);
}

TEST_F(MpiThreads, RefusesTwoThreadsOnOneRequest) {
  EXPECT_EQ(wait_for(start_application([] {
              int value = 0;
              MPI_Request request = MPI_REQUEST_NULL;
              MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, &request);
              on_threads(2, [&](int) { MPI_Wait(&request, MPI_STATUS_IGNORE); });
            })),
            125);
  roll_back({});
}

TEST_F(MpiThreads, RefusesMoreThreadsThanSlots) {
  EXPECT_EQ(wait_for(start_application(
                [] { on_threads(257, [](int) { receive_int(MPI_ANY_SOURCE, 5); }); })),
            125);
  roll_back({});
}

}  // namespace
}  // namespace reprise
