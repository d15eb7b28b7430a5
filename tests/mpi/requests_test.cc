// Requests that are pending at a cut.
#include <array>

#include "tests/mpi/fixture.h"

namespace reprise {
namespace {

MPI_Request post(int& value, int from, int tag) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, from, tag, MPI_COMM_WORLD, &request);
  return request;
}

bool is_done(MPI_Request& request) {
  int flag = 0;
  MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
  return flag != 0;
}

TEST_F(Mpi, PostedReceivesKeepTheirOrderThroughARollback) {
  std::array<int, 4> values{};
  std::array requests{post(values[0], MPI_ANY_SOURCE, MPI_ANY_TAG), post(values[1], previous_, 2),
                      post(values[2], MPI_ANY_SOURCE, 2), post(values[3], previous_, MPI_ANY_TAG)};
  send_int(10, next_, 2);
  roll_back(cut());
  for (const int value : {11, 12, 13, 14}) send_int(value, next_, value == 12 ? 5 : 2);
  EXPECT_EQ(receive_int(previous_, 2), 14);
  MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(values, (std::array{10, 11, 13, 12}));
  expect_nothing_stale();
}

TEST_F(Mpi, SynchronousSendsAreAcknowledgedOneByOneAcrossARollback) {
  const std::array values{20, 21};
  std::array<MPI_Request, 2> sends{};
  int second = 0;
  MPI_Request receive = post(second, previous_, 1);
  // So the match is made by the drain, and its acknowledgement is owed.
  keeper_.hold();
  for (const int tag : {0, 1})
    MPI_Issend(&values[tag], 1, MPI_INT, next_, tag, MPI_COMM_WORLD, &sends[tag]);
  roll_back(cut());
  MPI_Wait(&sends[1], MPI_STATUS_IGNORE);
  EXPECT_FALSE(is_done(sends[0]));
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(receive_int(previous_, 0), 20);
  MPI_Wait(&sends[0], MPI_STATUS_IGNORE);
  MPI_Wait(&receive, MPI_STATUS_IGNORE);
  EXPECT_EQ(second, 21);
  expect_nothing_stale();
}

TEST_F(Mpi, TwoDuplicatesInFlightKeepTheirMessagesApart) {
  std::array<MPI_Comm, 2> copies{};
  std::array<MPI_Request, 2> requests{};
  for (const int i : {0, 1}) MPI_Comm_idup(MPI_COMM_WORLD, &copies[i], &requests[i]);
  roll_back(cut());
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  for (const int i : {0, 1}) send_int(i, next_, 0, copies[i]);
  for (const int i : {1, 0}) EXPECT_EQ(receive_int(previous_, 0, copies[i]), i);
  test_rank().counted_members.clear();
  for (MPI_Comm copy : copies) MPI_Barrier(copy);
  EXPECT_EQ(test_rank().counted_members.size(), 2);
}

TEST_F(Mpi, APostedReceiveIsMatchedDuringACollective) {
  int value = rank_;
  MPI_Request request = rank_ == 0 ? post(value, 1, 0) : MPI_REQUEST_NULL;
  if (rank_ == 1) MPI_Ssend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_TRUE(is_done(request));
  EXPECT_EQ(value, rank_ == 0 ? 1 : rank_);
}

TEST_F(Mpi, ALargeNonBlockingSendHoldsNoOtherBack) {
  std::vector<char> block(rank_ < 2 ? 65 * kMiB : 0, static_cast<char>(rank_ + 1));
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank_ == 0) {
    MPI_Isend(block.data(), 65 * kMiB, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    send_int(5, 2, 0);
    EXPECT_FALSE(is_done(request));
  }
  if (rank_ == 2) {
    EXPECT_EQ(receive_int(0, 0), 5);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_ == 1) MPI_Irecv(block.data(), 65 * kMiB, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(block.empty() || block.back() == 1);
}

TEST_F(Mpi, ACutMayFallInsideANonBlockingCollective) {
  int total = rank_ + 1;
  MPI_Request request = MPI_REQUEST_NULL;
  const auto start = [&] {
    MPI_Iallreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  };
  if (rank_ != 2) start();
  if (rank_ == 0) {
    roll_back_before_pass(2);
  } else {
    EXPECT_EQ(is_done(request), rank_ == 2);
    roll_back(cut());
  }
  if (rank_ == 2) start();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(total, 6);
  expect_nothing_stale();
}

TEST_F(Mpi, ARequestReportsItsErrorToItsCommunicator) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  std::array values{1, 2};
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Isend(values.data(), 2, MPI_INT, next_, 0, comm, &requests[0]);
  MPI_Irecv(values.data(), 1, MPI_INT, previous_, 0, comm, &requests[1]);
  EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
  EXPECT_EQ(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
}

TEST_F(Mpi, FreeingAPendingReceiveIsRefused) {
  const pid_t child = start_application([] {
    int value = 0;
    MPI_Request request = post(value, 0, 0);
    MPI_Request_free(&request);
  });
  EXPECT_EQ(wait_for(child), 125);
}

}  // namespace
}  // namespace reprise
