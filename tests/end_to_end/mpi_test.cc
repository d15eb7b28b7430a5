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
  const Outcome first = run(3, options, command);
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  const Outcome second = run(3, options, command);
  EXPECT_THAT(second, ExitedWith(0));
  // Plain MPI need not take device pointers.
  expect_undisturbed(first.out + second.out, 3, {program("halo"), "24", "staged"});
  expect_recoveries({"reexecute", "rollback", "relaunch"});
  expect_never_from_the_beginning();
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
