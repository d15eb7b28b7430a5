// What public CUDA programs ask of the device. Each program checks itself against plain C++.
#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class ProgramsDevice : public JobTest {
 protected:
  void expect_survives_each_fault(const std::string& name) {
    expect_survives(1,
                    {"--every", "4launches", "--inject", "kernel:launch=5", "--inject",
                     "kill:launch=7", "--inject", "sticky:launch=10"},
                    {program(name)});
    EXPECT_EQ(events("recovery").size(), 3);
    expect_never_from_the_beginning();
  }
};

TEST_F(ProgramsDevice, CubAndThrustSurvive) { expect_survives_each_fault("algorithms"); }

TEST_F(ProgramsDevice, CooperativeLaunchesAndAsynchronousCopiesSurvive) {
  expect_survives_each_fault("cooperative");
  EXPECT_EQ(count("/launches/idempotent"), 0);
}

TEST_F(ProgramsDevice, CopiesInThreeDimensionsSurvive) { expect_survives_each_fault("volumes"); }

TEST_F(ProgramsDevice, KernelsCompiledWhileRunningSurvive) {
  if (!std::filesystem::exists(program("compiled"))) GTEST_SKIP() << "the toolkit has no NVRTC";
  expect_survives_each_fault("compiled");
}

}  // namespace
}  // namespace reprise::end_to_end
