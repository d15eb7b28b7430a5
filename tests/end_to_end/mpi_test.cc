// Jobs that use MPI's requests, types, grids and operations, through faults.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

using ProgramsMpi = JobTest;

TEST_F(ProgramsMpi, PendingRequestsOnDeviceBuffersSurvive) {
  const Words command = {program("halo"), "24"};
  const Words options = {"--every",  "4launches",
                         "--inject", "kernel:rank=2,launch=2",
                         "--inject", "kill:rank=1,launch=10",
                         "--inject", "preempt:rank=2,launch=17"};
  const Outcome outcome = run_and_resume(3, options, command);
  // Plain MPI need not take device pointers.
  expect_undisturbed(outcome.out, 3, {program("halo"), "24", "staged"});
  expect_recoveries({"reexecute", "rollback", "relaunch"});
  expect_never_from_the_beginning();
}

TEST_F(ProgramsMpi, ThreadsInsideCallsSurvive) {
  const Words command = {program("mpi_threads"), "24"};
  const Words options = {"--every",  "4launches",
                         "--inject", "kill:rank=1,launch=10",
                         "--inject", "preempt:rank=2,launch=17"};
  const Outcome outcome = run_and_resume(3, options, command);
  std::string expected;
  for (int step = 0; step < 24; ++step) {
    expected += "step " + std::to_string(step) + " sum " + std::to_string(15 * (step + 3)) + "\n";
  }
  EXPECT_EQ(outcome.out, expected);
  expect_recoveries({"rollback", "relaunch"});
  expect_never_from_the_beginning();
}

TEST_F(ProgramsMpi, ADeviceBufferDoesNotWaitForNcclThatNeedsIt) {
  const Outcome outcome = run(2, {"--every", "3launches", "--inject", "kill:rank=1,launch=5"},
                              {program("mpi_staging"), "nccl"});
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_EQ(outcome.out, "nccl done\n");
  expect_never_from_the_beginning();
}

TEST_F(ProgramsMpi, ADeviceBufferWaitsForTheWorkInBlockingStreams) {
  const Outcome outcome = run(2, {}, {program("mpi_staging"), "order"});
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_EQ(outcome.out, "order done\n");
}

TEST_F(ProgramsMpi, CudaInAReductionFunctionIsRefused) {
  const Outcome outcome = run(2, {}, {program("mpi_staging"), "reduce"});
  EXPECT_THAT(outcome, RefusedWith("a CUDA or NCCL call in an MPI reduction's function"));
  EXPECT_THAT(outcome.out, IsEmpty());
}

// As mpi4py does, to choose among its builds.
TEST_F(ProgramsMpi, NoMpiIsFoundBeforeOneIsLoaded) {
  expect_survives(1, {},
                  {"python3", "-c",
                   "import ctypes\n"
                   "def found(): print(hasattr(ctypes.CDLL(None), 'MPI_Get_version'))\n"
                   "found()\n"
                   "ctypes.CDLL('libmpi.so.40', ctypes.RTLD_GLOBAL)\n"
                   "found()\n"});
}

}  // namespace
}  // namespace reprise::end_to_end
