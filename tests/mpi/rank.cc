#include "tests/mpi/rank.h"

#include <gtest/gtest.h>
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

#include "common/base/fd.h"
#include "common/base/log.h"
#include "interceptor/mpi/device_buffers.h"
#include "interceptor/pass.h"

namespace reprise {

TestRank& test_rank() {
  static TestRank rank;
  return rank;
}

namespace interceptor {

Pass::Pass() : saved_errno_(errno) {
  // A copy, because it may replace itself.
  if (const std::function<void()> hook = test_rank().before_pass) hook();
}

Pass::Pass(std::span<const CountedCall> calls) : Pass() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (const CountedCall& call : calls) test_rank().counted_members[call.key] = call.members;
}

Pass::~Pass() { errno = saved_errno_; }

uint32_t Pass::rank() const { return test_rank().keeper->rank(); }

uint32_t Pass::ranks() const { return test_rank().keeper->ranks(); }

std::span<std::byte> Pass::mpi_mailbox() const { return test_rank().mailbox; }

void refuse(std::string_view what, std::string_view remedy) {
  say("{} is not supported; {}", what, remedy);
  _exit(125);
}

bool is_on_device(const void* /*address*/) { return false; }

void copy_with_device(void* /*to*/, const void* /*from*/, size_t /*size_bytes*/) {
  check_failed("these tests have no device", __FILE__, __LINE__);
}

void abort_job(int status) { _exit(status); }

}  // namespace interceptor
}  // namespace reprise

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  reprise::TestRank& rank = reprise::test_rank();
  rank.keeper = reprise::MpiKeeper::start().take();
  // Not a Mapping, because children must inherit it.
  const size_t size = reprise::size_of(rank.keeper->mailbox_fd()).take();
  void* mailbox =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, rank.keeper->mailbox_fd(), 0);
  REPRISE_CHECK(mailbox != MAP_FAILED);
  rank.mailbox = {static_cast<std::byte*>(mailbox), size};

  const bool threads = argc > 1 && std::string_view(argv[1]) == "threads";
  int level = 0;
  MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  rank.state_after_init = rank.keeper->drain(0, reprise::Deadline::max()).take();
  const int status = RUN_ALL_TESTS();
  // The launcher fails the test unless every rank still finalises.
  MPI_Send(&status, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  rank.keeper->finish();
  return status;
}
