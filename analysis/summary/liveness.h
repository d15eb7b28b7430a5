// Which registers hold a value that may still be read, at the start of each basic block.
#pragma once

#include "analysis/summary/control_flow.h"

namespace reprise::ir {

class Liveness {
 public:
  Liveness(const Kernel& kernel, const std::vector<Block>& blocks);

  // The registers that are live at the start of any block, in order. Most live within one.
  [[nodiscard]] const std::vector<uint32_t>& lasting() const { return lasting_; }
  // Of the register at that place among those.
  [[nodiscard]] bool is_live(uint32_t block, size_t slot) const {
    return (live_[block][slot / 64] >> slot % 64 & 1) != 0;
  }

 private:
  using Bits = std::vector<uint64_t>;

  std::vector<uint32_t> lasting_;
  std::vector<Bits> live_;
};

}  // namespace reprise::ir
