// vendor_descriptors DIRECTORY REFERENCE_DIRECTORY: makes the seeded calls' descriptors in NVIDIA's
// libraries, which takes no GPU. They must be accepted, and give the contracts that the reference's
// do.
#include <dlfcn.h>

#include "tests/contracts/direct_rig.h"

using namespace reprise::contract_tests;

namespace {

std::vector<void*> load(const std::string& directory) {
  std::vector<void*> libraries;
  for (const char* name : {"/libcublasLt.so.13", "/libcudnn.so.9"}) {
    libraries.push_back(dlopen((directory + name).c_str(), RTLD_NOW));
    if (libraries.back() != nullptr) continue;
    std::fprintf(stderr, "%s\n", dlerror());
    std::exit(1);
  }
  return libraries;
}

std::optional<std::vector<Operand>> operands_in(const std::vector<void*>& libraries,
                                                Scenario* scenario, uint64_t seed) {
  DirectRig rig(libraries, false);
  Dice dice(seed);
  scenario(rig, dice);
  return rig.contract ? std::optional(rig.contract->operands()) : std::nullopt;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  constexpr uint64_t kSeeds = 300;
  const std::vector<void*> real = load(arguments[1]);
  const std::vector<void*> reference = load(arguments[2]);
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    for (Scenario* scenario : {lt_matmul, convolution, batch_norm}) {
      const auto operands = operands_in(real, scenario, seed);
      if (operands && operands == operands_in(reference, scenario, seed)) continue;
      std::fprintf(stderr, "seed %lu: the contracts differ\n", seed);
      return 1;
    }
    for (Scenario* scenario : {convolution_graph, norm_graph, attention_graph, composed_graph})
      (void)operands_in(real, scenario, seed);
  }
  std::printf("%lu contracts agree, and %lu graphs' operations were accepted\n", 3 * kSeeds,
              4 * kSeeds);
}
