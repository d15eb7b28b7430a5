// A slice of the campaign, and proof that it would notice an analysis that is wrong.
#include "tests/soundness/campaign.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace reprise::soundness {
namespace {

using expression::Node;
using expression::Op;
using Access = KernelSummary::Access;

constexpr uint64_t kLaunchSeeds = 1000;
constexpr uint64_t kHugeSeeds = 200;
constexpr uint64_t kRegionSeeds = 120;
// A planted bug must show within so many cases. Most show in the first few.
constexpr uint64_t kPatience = 3000;

void expect_sound(const Campaign& campaign) {
  for (const Failure& failure : campaign.failures()) ADD_FAILURE() << failure.report;
}

TEST(Soundness, GeneratedLaunchesAreJudgedSoundly) {
  Campaign campaign;
  for (uint64_t seed = 1; seed <= kLaunchSeeds; ++seed) campaign.run_launch_case(seed);
  expect_sound(campaign);

  // An analysis that gave up on everything would be sound too.
  SCOPED_TRACE(campaign.summary());
  const Counts& all = campaign.counts();
  EXPECT_GT(all.completed, campaign.launches() * 2 / 3);
  EXPECT_GT(all.judged_idempotent, all.completed / 3);
  EXPECT_GT(all.bounded - all.judged_idempotent, all.completed / 10);
  for (size_t index = 0; index < kFeatureCount; ++index) {
    const auto feature = static_cast<Feature>(index);
    EXPECT_GE(campaign.counts_with(feature).completed, 20U) << name_of(feature);
    EXPECT_GT(campaign.counts_with(feature).judged_idempotent, 0U) << name_of(feature);
  }
}

TEST(Soundness, SamplesOfHugeLaunchesStayInTheirFootprints) {
  Campaign campaign;
  for (uint64_t seed = 1; seed <= kHugeSeeds; ++seed) campaign.run_huge_case(seed);
  expect_sound(campaign);
  EXPECT_GT(campaign.huge().judged_idempotent, kHugeSeeds);
}

TEST(Soundness, GeneratedRegionsReplayToTheSameBytes) {
  Campaign campaign;
  for (uint64_t seed = 1; seed <= kRegionSeeds; ++seed) campaign.run_region_case(seed);
  expect_sound(campaign);

  SCOPED_TRACE(campaign.summary());
  const RegionTally& tally = campaign.regions();
  EXPECT_GT(tally.operations, 2 * tally.regions);
  EXPECT_GT(tally.regions_on_several_streams, tally.regions / 10);
  EXPECT_GT(tally.idempotent_graphs, 0U);
  EXPECT_GT(tally.graphs, tally.idempotent_graphs);
  EXPECT_GT(tally.copied_bytes, 0U);
  EXPECT_GT(tally.skipped_bytes, tally.copied_bytes);
}

struct PlantedBug {
  const char* name;
  Rule broken;
  Tampering tampering;
  RegionTampering region_tampering;
};

void PrintTo(const PlantedBug& bug, std::ostream* out) { *out << bug.name; }

Tampering in_accesses(void (*change)(Access&)) {
  return {.summary = [=](KernelSummary& it) { std::ranges::for_each(it.accesses, change); }};
}

Tampering in_nodes(Op op, void (*change)(Node&)) {
  return {.summary = [=](KernelSummary& summary) {
    for (Node& node : summary.nodes) {
      if (node.op == op) change(node);
    }
  }};
}

Tampering in_footprint(void (*change)(Footprint&)) {
  return {.judgement = [=](Judgement& it) { change(it.footprint); }};
}

void ignore_guards(KernelSummary& summary) {
  summary.nodes.push_back({.op = Op::kConstant, .value = 1});
  for (Access& access : summary.accesses) access.guard = summary.nodes.size() - 1;
}

void ignore_overlap(Judgement& judgement) {
  if (judgement.footprint.bounded) judgement.verdict = Verdict::kIdempotent;
}

void lose_last_byte(std::vector<Box>& boxes) {
  for (Box& box : boxes) box.run_bytes -= box.run_bytes > 1 ? 1 : 0;
}

std::vector<PlantedBug> planted_bugs() {
  using enum Rule;
  return {
      {"ReadsEndAByteEarly", kReadsCovered,
       in_footprint([](Footprint& it) { lose_last_byte(it.may_read_first); })},
      {"WritesEndAByteEarly", kWritesCovered,
       in_footprint([](Footprint& it) { lose_last_byte(it.may_write); })},
      {"MayWriteIsTakenAsMustWrite", kMustWrite,
       in_footprint([](Footprint& it) { it.must_write = it.may_write; })},
      {"EveryWriteIsSteady", kSteady,
       in_footprint([](Footprint& it) { it.may_write_unsteadily.clear(); })},
      {"EverythingIsDeterministic", kDeterministic,
       in_footprint([](Footprint& it) { it.deterministic = true; })},
      {"OverlapIsIgnored", kRerun, {.judgement = ignore_overlap}},
      {"GuardsAreIgnored", kMustWrite, {.summary = ignore_guards}},
      {"VectorsAreOneWord", kWritesCovered,
       in_accesses([](Access& it) { it.size_bytes = std::min(it.size_bytes, 4U); })},
      {"AtomicsOnlyWrite", kIdempotent, in_accesses([](Access& it) {
         if ((it.traits & Access::kWrites) != 0) it.traits &= ~Access::kReads;
       })},
      {"SchedulingSteersNothing", kRerun,
       in_accesses([](Access& it) { it.traits &= ~Access::kScheduled; })},
      {"EveryOffsetIsTrusted", kStaysInside,
       in_accesses([](Access& it) { it.traits |= Access::kIndexed; })},
      {"ComparisonsAreSigned", kWritesCovered,
       in_nodes(Op::kLess, [](Node& it) { it.type.is_signed = 1; })},
      {"ExtensionsAreSigned", kWritesCovered,
       in_nodes(Op::kExtend, [](Node& it) { it.type.is_signed = it.type.bits > 1; })},
      {"NarrowValuesDoNotWrap", kReadsCovered,
       in_nodes(Op::kExtend,
                [](Node& it) {
                  if (it.type.bits == 8 || it.type.bits == 16) it.type = {32, 1};
                })},
      {"LoopsEndOneEarly", kWritesCovered,
       in_nodes(Op::kCountAtMost, [](Node& it) { it.op = Op::kCountBelow; })},
      {"RemainderIsQuotient", kReadsCovered,
       in_nodes(Op::kRemainder, [](Node& it) { it.op = Op::kDivide; })},
      {"NothingIsCopiedAside",
       kReplay,
       {},
       {.plan = [](Region::Plan& it) { it.copy_aside.clear(); }}},
      {"CopiesEndAWordEarly",
       kReplay,
       {},
       {.plan =
            [](Region::Plan& it) {
              for (DeviceRange& range : it.copy_aside) {
                if (range.size_bytes() > 4) range.end = range.end + -4;
              }
            }}},
      {"RegionsNeverClose",
       kReplay,
       {},
       {.plan = [](Region::Plan& it) { it.close_first &= !it.protectable; }}},
      {"StreamsAreOneStream", kReplay, {}, {.ignores_races = true}},
      {"GraphsAreChains", kReplay, {}, {.chains_nodes = true}},
      {"RegionsSettleMayWrites", kReplay,
       in_footprint([](Footprint& it) { it.must_write = it.may_write; })},
      {"RegionsSkipUnsteadyWrites", kReplay,
       in_footprint([](Footprint& it) { it.may_write_unsteadily.clear(); })},
      {"RegionsTrustAnyIndex", kReplay,
       in_footprint([](Footprint& it) { it.trusted_reads.clear(); })},
  };
}

// No grid that can be run whole has so many threads.
TEST(Soundness, HugeLaunchesCatchAThreadIndexThatNeverTurnsNegative) {
  Campaign campaign({.summary = [](KernelSummary& summary) {
    for (Node& node : summary.nodes) {
      if (node.op == Op::kExtend && summary.nodes[node.operands[0]].op == Op::kThread)
        node.type.is_signed = 0;
    }
  }});
  for (uint64_t seed = 1; seed <= kPatience && campaign.failures().empty(); ++seed)
    campaign.run_huge_case(seed);
  EXPECT_FALSE(campaign.failures().empty());
}

class PlantedBugs : public testing::TestWithParam<PlantedBug> {};

TEST_P(PlantedBugs, AreCaughtWithSeedAndPtx) {
  const PlantedBug& bug = GetParam();
  for (uint64_t seed = 1; seed <= kPatience; ++seed) {
    Campaign campaign(bug.tampering, bug.region_tampering);
    bug.broken == Rule::kReplay ? campaign.run_region_case(seed) : campaign.run_launch_case(seed);
    if (campaign.failures().empty()) continue;
    const auto& [violations, report] = campaign.failures()[0];
    if (std::ranges::count(violations, bug.broken, &Violation::rule) == 0) continue;
    EXPECT_NE(report.find("--seed " + std::to_string(seed) + " "), std::string::npos) << report;
    EXPECT_NE(report.find(".entry"), std::string::npos) << report;
    RecordProperty("seed", static_cast<int>(seed));
    return;
  }
  FAIL() << "no case broke the rule '" << name_of(bug.broken) << "'";
}

INSTANTIATE_TEST_SUITE_P(Soundness, PlantedBugs, testing::ValuesIn(planted_bugs()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace reprise::soundness
