// The script behind `make demo`, which itself fails unless the results are the undisturbed ones.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class Demo : public JobTest {
 protected:
  std::string run_demo() {
    const Outcome outcome = Process({REPRISE_SOURCE_DIR "/examples/demo.sh"}, surroundings_).wait();
    EXPECT_THAT(outcome, ExitedWith(0));
    return outcome.out + outcome.err;
  }
};

TEST_F(Demo, ShowsEveryRung) {
  EXPECT_THAT(run_demo(), AllOf(ContainsRegex("re-?execut"), ContainsRegex("roll(ed|ing)? ?back"),
                                HasSubstr("relaunch"), HasSubstr("bit for bit")));
}

TEST_F(Demo, SaysWhatItLeftOutWhereCriuIsDenied) {
  surroundings_.environment = {"REPRISE_CRIU=/bin/false"};
  EXPECT_THAT(run_demo(), AllOf(HasSubstr("CRIU"), ContainsRegex("re-?execut"),
                                ContainsRegex("[Ll]eft out"), HasSubstr("bit for bit")));
}

}  // namespace
}  // namespace reprise::end_to_end
