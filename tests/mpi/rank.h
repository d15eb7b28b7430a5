// One rank of the MPI tests: an application and its keeper in one process, joined by a stand-in for
// the interceptor's gate. A child made by fork is the application as a snapshot would restore it.
#pragma once

#include <functional>
#include <map>

#include "agent/mpi/mpi_keeper.h"

namespace reprise {

struct TestRank {
  std::unique_ptr<MpiKeeper> keeper;
  std::span<std::byte> mailbox;
  // Runs as a pass is taken, which is where a snapshot can come.
  std::function<void()> before_pass;
  std::map<uint64_t, uint32_t> counted_members;  // By key.
  Bytes state_after_init;
};

TestRank& test_rank();

}  // namespace reprise
