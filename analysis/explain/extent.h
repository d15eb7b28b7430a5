// The bytes that a kernel reads, or writes, through one pointer, in closed form.
#pragma once

#include <optional>
#include <set>

#include "analysis/explain/samples.h"
#include "analysis/explain/translation.h"

namespace reprise::explain {

// [begin, end) from the pointer. It is proved to hold every access, given that the `supposed`
// arguments are not negative, and it holds what the evaluator found in each sample.
struct Extent {
  Polynomial begin;
  Polynomial end;
  std::set<AtomId> supposed;
};

// `trait` is kReads or kWrites. Nothing if no closed form is found.
[[nodiscard]] std::optional<Extent> extent_of(const KernelSummary& summary, uint32_t pointer,
                                              KernelSummary::Access::Trait trait,
                                              const std::vector<Sample>& samples,
                                              Vocabulary& vocabulary, Budget& budget);

}  // namespace reprise::explain
