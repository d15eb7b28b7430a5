// A slice of the campaign on machine code, and proof that it would notice a wrong summary.
#include "tests/soundness/sass_campaign.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

namespace reprise::soundness {
namespace {

using testing::HasSubstr;

constexpr uint64_t kKernelsPerModule = 16;

SassCampaign campaign_for(std::vector<bench::Target> targets, Tampering tampering = {}) {
  Result<SassCampaign> made =
      SassCampaign::make({std::move(targets), kKernelsPerModule, 16}, std::move(tampering));
  if (!made) throw std::runtime_error(made.error().text());
  return made.take();
}

TEST(SassSoundness, GeneratedLaunchesAreJudgedSoundly) {
  const std::vector<bench::Target> targets{{80, 3}, {90, 3}, {100, 3}, {80, 1}, {90, 0}, {100, 2}};
  SassCampaign sass = campaign_for(targets);
  for (uint64_t seed = 0; seed < targets.size() * kKernelsPerModule; ++seed) {
    const Status status = seed % 4 == 3 ? sass.run_huge_case(seed) : sass.run_launch_case(seed);
    ASSERT_TRUE(status.ok()) << status.error().text();
  }
  for (const Failure& failure : sass.campaign().failures()) ADD_FAILURE() << failure.report;

  // An analysis that gave up on everything would be sound too.
  SCOPED_TRACE(sass.summary());
  EXPECT_TRUE(sass.rejections().empty());
  EXPECT_EQ(sass.tallies().size(), targets.size());
  for (const auto& [target, tally] : sass.tallies()) {
    EXPECT_GT(tally.sass.bounded, tally.ptx.bounded / 3) << target.name();
    EXPECT_GT(tally.sass.judged_idempotent, tally.ptx.judged_idempotent / 3) << target.name();
  }
  EXPECT_GT(sass.campaign().huge().bounded, 0U);
}

// The bug is only in summaries of machine code, so this also shows that those are the ones checked.
TEST(SassSoundness, AShortStoreIsCaughtWithItsCubin) {
  const auto shorten = [](KernelSummary& summary) {
    if (summary.listing != Listing::kSass) return;
    for (KernelSummary::Access& access : summary.accesses) {
      if ((access.traits & KernelSummary::Access::kWrites) != 0) access.size_bytes = 1;
    }
  };
  SassCampaign sass = campaign_for({{90, 3}}, {.summary = shorten});
  const std::vector<Failure>& failures = sass.campaign().failures();
  for (uint64_t seed = 0; seed < 4 * kKernelsPerModule && failures.empty(); ++seed) {
    ASSERT_TRUE(sass.run_launch_case(seed).ok());
  }
  ASSERT_FALSE(failures.empty());
  const auto& [violations, report] = failures[0];
  EXPECT_EQ(std::ranges::count(violations, Rule::kWritesCovered, &Violation::rule), 1) << report;
  EXPECT_THAT(report, HasSubstr("--sass --arch 90 --level 3 --kernels 16 --each 16 --seed "));
  EXPECT_THAT(report, HasSubstr(".entry"));
  const size_t end = report.find(".cubin\n");
  ASSERT_NE(end, std::string::npos) << report;
  const size_t begin = report.rfind(' ', end) + 1;
  EXPECT_TRUE(std::filesystem::remove(report.substr(begin, end - begin) + ".cubin")) << report;
}

}  // namespace
}  // namespace reprise::soundness
