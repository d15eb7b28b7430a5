#include "analysis/explain/tally.h"

#include <gtest/gtest.h>

namespace reprise::explain {
namespace {

TEST(Tally, AKindHasNoPlacesNumbersOrNames) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"`TEX.LL` at SASS offset 0x1f0 is not modelled", "`TEX.LL` is not modelled"},
      {"`tex.2d` at PTX line 5 (/a (1)/b.cu:3) is not modelled", "`tex.2d` is not modelled"},
      {"for compute_80, it has too many branches, at PTX line 9", "it has too many branches"},
      {"reads through the member at byte 16 of argument 12 (SASS offset 0xa0, a.cu:7) stray",
       "reads through an argument stray"},
      {"writes through the variable _ZN1a1bE (PTX line 3) stray",
       "writes through a variable stray"},
      {"it uses the managed variable x", "it uses a managed variable"},
      {"it calls _Z1fv", "it calls a C++ function"},
      {"it calls vprintf", "it calls vprintf"},
      {"it is not an argument or a variable; rebuild it", "it is not an argument or a variable"},
      {"PTX line 4: a brace is missing", "a brace is missing"},
      {"it ends (PTX line ", "it ends"},
  };
  for (const auto& [reason, kind] : cases) EXPECT_EQ(kind_of_reason(reason), kind);
}

TEST(Tally, TheMostFrequentComeFirst) {
  const std::vector<KernelReport> kernels{
      {.mangled = "a", .explanation = {.reason = "`A` at SASS offset 0x10 fails"}},
      {.mangled = "b", .explanation = {.reason = "`B` at SASS offset 0x10 fails"}},
      {.mangled = "c", .explanation = {.reason = "`B` at SASS offset 0x20 fails"}},
      {.mangled = "d", .explanation = {Idempotency::kAlways, {}, "it writes no global memory"}}};
  const std::vector<ReasonCount> counts = tally_unknown(kernels);
  ASSERT_EQ(counts.size(), 2);
  EXPECT_EQ(std::tie(counts[0].kind, counts[0].kernels, counts[0].example),
            std::tuple("`B` fails", 2U, "b"));
  EXPECT_EQ(counts[1].kernels, 1);
}

}  // namespace
}  // namespace reprise::explain
