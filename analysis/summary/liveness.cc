#include "analysis/summary/liveness.h"

#include <algorithm>
#include <utility>

namespace reprise::ir {
namespace {

constexpr size_t kMaxBits = size_t{1} << 29;

struct Effects {
  std::vector<uint32_t> read_first;
  std::vector<uint32_t> replaced;
};

std::vector<Effects> effects_of(const Kernel& kernel, const std::vector<Block>& blocks) {
  std::vector<const Block*> last_replaced_in(kernel.registers.size());
  std::vector<Effects> all;
  for (const Block& block : blocks) {
    Effects& effects = all.emplace_back();
    for (uint32_t position = block.begin; position < block.end; ++position) {
      const Instruction& instruction = kernel.instructions[position];
      const Uses uses = uses_of(instruction);
      const auto read = [&](Register it) {
        if (last_replaced_in[it.index] != &block) effects.read_first.push_back(it.index);
      };
      for (const Operand& operand : uses.read) {
        if (const auto* it = std::get_if<Register>(&operand)) read(*it);
      }
      for (const Register written : uses.written) {
        // Where the guard fails, the old value stays.
        if (instruction.guard && !instruction.is_fresh) read(written);
        last_replaced_in[written.index] = &block;
        effects.replaced.push_back(written.index);
      }
    }
  }
  return all;
}

}  // namespace

Liveness::Liveness(const Kernel& kernel, const std::vector<Block>& blocks) {
  const std::vector<Effects> effects = effects_of(kernel, blocks);
  for (const Effects& it : effects)
    lasting_.insert(lasting_.end(), it.read_first.begin(), it.read_first.end());
  std::ranges::sort(lasting_);
  lasting_.erase(std::ranges::unique(lasting_).begin(), lasting_.end());
  if (lasting_.size() * blocks.size() > kMaxBits) throw NotUnderstood{"it is too complex"};
  const auto as_bits = [&](const std::vector<uint32_t>& registers) {
    Bits bits((lasting_.size() + 63) / 64);
    for (const uint32_t index : registers) {
      const size_t slot = std::ranges::lower_bound(lasting_, index) - lasting_.begin();
      if (slot < lasting_.size() && lasting_[slot] == index)
        bits[slot / 64] |= uint64_t{1} << slot % 64;
    }
    return bits;
  };
  std::vector<Bits> replaced;
  for (const Effects& it : effects) {
    live_.push_back(as_bits(it.read_first));
    replaced.push_back(as_bits(it.replaced));
  }
  // In this order, it takes a pass for each level of loops.
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t index = blocks.size(); index-- > 0;) {
      for (const auto successor : {blocks[index].jump, blocks[index].next}) {
        for (size_t word = 0; successor && word < live_[index].size(); ++word) {
          const uint64_t more =
              live_[*successor][word] & ~replaced[index][word] & ~live_[index][word];
          live_[index][word] |= more;
          changed |= more != 0;
        }
      }
    }
  }
}

}  // namespace reprise::ir
