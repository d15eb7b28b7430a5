// Damages files in ways that get past their first checks. Equal seeds give equal damage.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise::fuzz {

class Mutator {
 public:
  explicit Mutator(std::string file);

  // Of PTX text it keeps one kernel, so that the damage is not lost among the others.
  [[nodiscard]] std::string damaged(uint64_t seed) const;

 private:
  std::string file_;
  std::vector<size_t> headers_;                     // Where those of a binary file begin.
  std::vector<std::pair<size_t, size_t>> kernels_;  // Where those of PTX text begin and end.
};

// The same for the disassembler's listing of one kernel.
[[nodiscard]] std::string damaged_listing(std::string listing, uint64_t seed);

}  // namespace reprise::fuzz
