// The campaign with summaries from machine code: ptxas compiles the generated kernels, and the
// oracle runs their PTX. A case depends on nothing but its seed, these options and the analysis.
#pragma once

#include <map>

#include "bench/compiled_ptx.h"
#include "tests/soundness/campaign.h"

namespace reprise::soundness {

struct SassOptions {
  // Modules take turns with these.
  std::vector<bench::Target> targets;
  // Each start of ptxas and of nvdisasm is slow, so a module has the kernels of so many seeds.
  uint64_t kernels_per_module = 32;
  uint64_t launches_per_kernel = 32;
  std::string cache;  // Empty for none.
};

class SassCampaign {
 public:
  // The same completed launches, judged both ways.
  struct Tally {
    uint64_t kernels = 0;
    Counts sass;
    Counts ptx;
  };

  static Result<SassCampaign> make(SassOptions options, Tampering tampering = {});

  // As those of Campaign. They fail only if a tool does. Neighbouring seeds are quickest.
  Status run_launch_case(uint64_t seed);
  Status run_huge_case(uint64_t seed);

  [[nodiscard]] const Campaign& campaign() const { return campaign_; }
  [[nodiscard]] const std::map<bench::Target, Tally>& tallies() const { return tallies_; }
  // What ptxas said of each kernel that it did not accept, by seed. Those are not checked.
  [[nodiscard]] const std::map<uint64_t, std::string>& rejections() const { return rejections_; }
  [[nodiscard]] std::string summary() const;

 private:
  struct Reason {
    uint64_t launches = 0;
    uint64_t bounded_from_ptx = 0;
    uint64_t example_seed = 0;
  };
  using Check = std::function<void(const Campaign::Case&)>;

  SassCampaign(SassOptions options, bench::Toolchain tools, Tampering tampering)
      : options_(std::move(options)), tools_(std::move(tools)), tampering_(std::move(tampering)) {}

  [[nodiscard]] bench::Target target_of(uint64_t seed) const;
  [[nodiscard]] std::string options_for(uint64_t seed) const;
  [[nodiscard]] Result<bench::CompiledModule> compile(uint64_t first_seed, uint64_t count) const;
  Status run_case(uint64_t seed, const Check& check);
  void count(uint64_t seed, const Findings& findings, Verdict from_ptx);

  SassOptions options_;
  bench::Toolchain tools_;
  Tampering tampering_;
  Campaign campaign_;
  std::map<uint64_t, bench::CompiledModule> last_module_;  // By its number.
  std::map<bench::Target, Tally> tallies_;
  std::map<std::string, Reason> reasons_;  // For unknown.
  std::map<uint64_t, std::string> rejections_;
};

}  // namespace reprise::soundness
