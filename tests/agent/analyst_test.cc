// Which code is analysed, given what a GPU's driver would report of a kernel.
#include "agent/analyst.h"

#include <gmock/gmock.h>

#include <cstring>

#include "analysis/footprint/launch_evaluator.h"
#include "common/base/files.h"
#include "interceptor/device/image_excerpt.h"

namespace reprise {
namespace {

using msg::ListingChoice;
using testing::HasSubstr;

constexpr DeviceAddress kBuffer{0x10000};

std::string image_named(const std::string& name) {
  return read_file(REPRISE_BUILD_DIR "/tests/agent/" + name).take();
}

msg::Summarize request(int ptx_target, int binary_target,
                       ListingChoice listing = ListingChoice::kEither) {
  return {.kernel = "mark",
          .ptx_target = ptx_target,
          .binary_target = binary_target,
          .parameters = {{0, sizeof kBuffer}},
          .listing = listing};
}

// "SASS 90" if the machine code that was made for compute_90 was analysed, or why nothing was.
std::string analysed(const std::string& name, const msg::Summarize& asked) {
  const Fd excerpt = interceptor::excerpt_of(bytes_of(image_named(name)), asked).take();
  const KernelSummary summary = Analyst(SummaryCache("", "")).summarize(asked, excerpt);
  AllocationMap allocations;
  allocations.add({kBuffer, kBuffer + 256});
  Bytes arguments(asked.parameters[0].offset + sizeof kBuffer);
  std::memcpy(&arguments[asked.parameters[0].offset], &kBuffer, sizeof kBuffer);
  LaunchEvaluator evaluator(summary);
  const Judgement& judgement = evaluator.judge({{1, 1, 1}, {1, 1, 1}}, arguments, allocations);
  if (!judgement.footprint.bounded) return judgement.reason();
  return (summary.listing == Listing::kSass ? "SASS " : "PTX ") +
         std::to_string(raw(judgement.footprint.may_write.at(0).begin) - raw(kBuffer));
}

TEST(Analyst, TakesTheCubinForTheDevice) {
  EXPECT_EQ(analysed("library.fatbin", request(80, 80)), "SASS 80");
  EXPECT_EQ(analysed("library.fatbin", request(86, 86)), "SASS 86");
  EXPECT_EQ(analysed("library.fatbin", request(90, 90)), "SASS 91");
  EXPECT_EQ(analysed("library.fatbin", request(100, 100)), "SASS 100");
  EXPECT_EQ(analysed("with_ptx.fatbin", request(80, 80)), "SASS 80");
  EXPECT_EQ(analysed("alone.cubin", request(90, 90)), "SASS 90");
}

TEST(Analyst, TakesTheNewestCompatibleCubinIfThereIsNothingToCompile) {
  EXPECT_EQ(analysed("library.fatbin", request(86, 89)), "SASS 86");
  EXPECT_EQ(analysed("library.fatbin", request(100, 103)), "SASS 100");
  EXPECT_THAT(analysed("library.fatbin", request(90, 91)), HasSubstr("no PTX"));
  EXPECT_THAT(analysed("library.fatbin", request(100, 120)), HasSubstr("no PTX"));
}

TEST(Analyst, TakesPtxWhereTheDriverMayHaveCompiledIt) {
  msg::Summarize forced = request(80, 80);
  forced.prefers_ptx = true;
  for (msg::Summarize asked : {request(80, 86), request(80, 90), request(80, 0), forced}) {
    EXPECT_EQ(analysed("with_ptx.fatbin", asked), "PTX 80");
    asked.listing = ListingChoice::kSass;
    EXPECT_EQ(analysed("with_ptx.fatbin", asked), "SASS 80");
  }
  EXPECT_EQ(analysed("with_ptx.fatbin", request(80, 80, ListingChoice::kPtx)), "PTX 80");
}

TEST(Analyst, TakesNoCubinThatMayNotBeWhatRuns) {
  EXPECT_THAT(analysed("twins.fatbin", request(90, 90)), HasSubstr("two cubins for sm_90"));
  EXPECT_THAT(analysed("relocatable.fatbin", request(90, 90)), HasSubstr("relocatable"));
  EXPECT_THAT(analysed("library.fatbin", request(80, 89)), HasSubstr("made for compute_86"));
  msg::Summarize other = request(90, 90);
  other.kernel = "other";
  EXPECT_THAT(analysed("library.fatbin", other), HasSubstr("in no cubin"));
}

TEST(Analyst, FallsBackToPtxWithoutAWorkingDisassembler) {
  setenv("REPRISE_NVDISASM", "/bin/false", 1);
  EXPECT_EQ(analysed("with_ptx.fatbin", request(80, 80)), "PTX 80");
  EXPECT_THAT(analysed("library.fatbin", request(80, 80)), HasSubstr("REPRISE_NVDISASM"));
  unsetenv("REPRISE_NVDISASM");
}

TEST(Analyst, FindsArgumentsWhereTheDriverHasThem) {
  msg::Summarize asked = request(90, 90);
  asked.parameters = {{48, 8}};
  EXPECT_EQ(analysed("alone.cubin", asked), "SASS 90");
  asked.parameters = {{0, 8}, {8, 4}};
  EXPECT_THAT(analysed("alone.cubin", asked), HasSubstr("other parameters"));
}

TEST(Analyst, GetsOnlyThePartOfAnImageThatMatters) {
  const std::string image = image_named("library.fatbin");
  const auto size_for = [&](const msg::Summarize& asked) {
    return size_of(interceptor::excerpt_of(bytes_of(image), asked)->get()).take();
  };
  EXPECT_LT(size_for(request(90, 90)), image.size() / 3);
  EXPECT_LT(size_for(request(90, 90, ListingChoice::kSass)), image.size() / 3);
  EXPECT_LT(size_for(request(90, 90, ListingChoice::kPtx)), 64);
}

TEST(ArgumentLayout, AValueThatWouldComeApartMakesTheKernelUnknown) {
  const std::vector<binary::Cubin::Parameter> from{{0, 4}, {4, 4}};
  KernelSummary summary{.unknown_reason = "", .nodes = {{.op = expression::Op::kArgument}}};
  const std::vector<binary::Cubin::Parameter> together{{8, 4}, {12, 4}};
  EXPECT_EQ(with_layout(summary, from, together).nodes.at(0).value, 8);
  const std::vector<binary::Cubin::Parameter> apart{{0, 4}, {8, 4}};
  EXPECT_THAT(with_layout(summary, from, apart).unknown_reason, HasSubstr("apart"));
}

}  // namespace
}  // namespace reprise
