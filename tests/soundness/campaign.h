// Generates cases from seeds, checks them, and counts what they covered. A case depends on nothing
// but its seed and the analysis.
#pragma once

#include <array>

#include "tests/soundness/launch_generator.h"
#include "tests/soundness/region_checker.h"

namespace reprise::soundness {

struct Failure {
  std::vector<Violation> violations;
  std::string report;  // With the seed, the launch or operations, and the PTX.
};

// Of launches that ran to their end. The others are checked as far as they came.
struct Counts {
  uint64_t completed = 0;
  uint64_t bounded = 0;
  uint64_t judged_idempotent = 0;
  uint64_t really_idempotent = 0;  // By the oracle.
};

// Of huge launches whose sample touched memory.
struct HugeCounts {
  uint64_t bounded = 0;
  uint64_t judged_idempotent = 0;
};

class Campaign {
 public:
  // A module of one kernel, loaded.
  struct Case {
    const GeneratedModule& module;
    Subject& subject;
    std::string options;                         // That repeat it, but for the kind of case.
    std::function<std::string()> describe_code;  // Lines for the report of a failure. May be empty.
  };
  using Witness = std::function<void(const Trial&, const Findings&)>;

  explicit Campaign(Tampering tampering = {}, RegionTampering region_tampering = {})
      : tampering_(std::move(tampering)), region_tampering_(std::move(region_tampering)) {}

  // One kernel, launched several times through one evaluator.
  void run_launch_case(uint64_t seed);
  // One kernel, launched several times on grids too big to run whole.
  void run_huge_case(uint64_t seed);
  // One module, and several sequences of operations.
  void run_region_case(uint64_t seed);

  // The first two, for a kernel that the caller has made. `witness` may be empty.
  void check_launches(Dice& dice, const Case& it, uint64_t launches, const Witness& witness);
  void check_huge_launches(Dice& dice, const Case& it);

  [[nodiscard]] const std::vector<Failure>& failures() const { return failures_; }
  [[nodiscard]] uint64_t launches() const { return launches_; }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] const Counts& counts_with(Feature feature) const {
    return by_feature_[static_cast<size_t>(feature)];
  }
  [[nodiscard]] const HugeCounts& huge() const { return huge_; }
  [[nodiscard]] const RegionTally& regions() const { return regions_; }
  [[nodiscard]] std::string summary() const;

 private:
  void count(const Findings& findings, const Features& features);
  void fail(std::vector<Violation> violations, std::string_view options, std::string_view work,
            std::string_view ptx);

  Tampering tampering_;
  RegionTampering region_tampering_;
  uint64_t kernels_ = 0;
  uint64_t launches_ = 0;
  HugeCounts huge_;
  Counts counts_;
  std::array<Counts, kFeatureCount> by_feature_{};
  RegionTally regions_;
  std::vector<Failure> failures_;
};

}  // namespace reprise::soundness
