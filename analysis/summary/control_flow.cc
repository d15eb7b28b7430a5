#include "analysis/summary/control_flow.h"

#include <algorithm>
#include <set>

namespace reprise::ir {
namespace {

constexpr size_t kMaxBlocks = 4096;
constexpr int kMaxLoopDepth = 16;

[[noreturn]] void refuse(const Kernel& kernel, uint32_t position, const std::string& why) {
  throw NotUnderstood{why + ", at " + kernel.describe(kernel.instructions[position].site)};
}

// In the order of the text. The last one is empty.
std::vector<Block> cut_into_blocks(const Kernel& kernel) {
  const uint32_t size = kernel.instructions.size();
  std::set<uint32_t> leaders{0, size};
  for (uint32_t position = 0; position < size; ++position) {
    if (const auto* jump = std::get_if<Jump>(&kernel.instructions[position].action)) {
      leaders.insert({position + 1, kernel.labels[jump->label]});
      if (leaders.size() > kMaxBlocks) refuse(kernel, position, "it has too many branches");
    }
  }
  const std::vector<uint32_t> starts(leaders.begin(), leaders.end());
  std::vector<Block> blocks;
  for (uint32_t index = 0; index + 1 < starts.size(); ++index) {
    Block block{starts[index], starts[index + 1], {}, index + 1};
    const Instruction& last = kernel.instructions[block.end - 1];
    if (const auto* jump = std::get_if<Jump>(&last.action)) {
      const uint32_t target = kernel.labels[jump->label];
      block.jump = std::lower_bound(starts.begin(), starts.end(), target) - starts.begin();
      if (!last.guard) block.next.reset();
    }
    blocks.push_back(block);
  }
  blocks.push_back({size, size});
  return blocks;
}

std::vector<Block> in_reverse_postorder(const std::vector<Block>& blocks) {
  std::vector<uint32_t> finished;
  std::vector<bool> seen(blocks.size());
  seen[0] = true;
  for (std::vector<uint32_t> path{0}; !path.empty();) {
    const Block& block = blocks[path.back()];
    const auto next = block.jump && !seen[*block.jump] ? block.jump : block.next;
    if (next && !seen[*next]) {
      seen[*next] = true;
      path.push_back(*next);
    } else {
      finished.push_back(path.back());
      path.pop_back();
    }
  }
  std::vector<uint32_t> place(blocks.size());
  std::vector<Block> ordered;
  for (auto it = finished.rbegin(); it != finished.rend(); ++it) {
    place[*it] = ordered.size();
    ordered.push_back(blocks[*it]);
  }
  for (Block& block : ordered) {
    if (block.jump) block.jump = place[*block.jump];
    if (block.next) block.next = place[*block.next];
  }
  return ordered;
}

// If there is another way in, it starts with a block before the header.
std::vector<uint32_t> loop_at(uint32_t header,
                              const std::vector<std::vector<uint32_t>>& predecessors) {
  std::vector<uint32_t> pending;
  std::copy_if(predecessors[header].begin(), predecessors[header].end(),
               std::back_inserter(pending), [&](uint32_t from) { return from >= header; });
  if (pending.empty()) return {};
  std::set<uint32_t> body{header};
  while (!pending.empty()) {
    const uint32_t block = pending.back();
    pending.pop_back();
    if (!body.insert(block).second) continue;
    if (block < header) break;
    pending.insert(pending.end(), predecessors[block].begin(), predecessors[block].end());
  }
  return {body.begin(), body.end()};
}

}  // namespace

std::vector<Block> find_blocks(const Kernel& kernel) {
  std::vector<Block> blocks = in_reverse_postorder(cut_into_blocks(kernel));
  std::vector<std::vector<uint32_t>> predecessors(blocks.size());
  for (uint32_t index = 0; index < blocks.size(); ++index) {
    for (const auto successor : {blocks[index].jump, blocks[index].next}) {
      if (successor) predecessors[*successor].push_back(index);
    }
  }
  std::vector<int> depths(blocks.size());
  for (uint32_t index = 0; index < blocks.size(); ++index) {
    Block& header = blocks[index];
    header.loop = loop_at(index, predecessors);
    for (const uint32_t member : header.loop) {
      if (member < index) refuse(kernel, header.begin, "it has a loop with two ways in");
      if (++depths[member] > kMaxLoopDepth)
        refuse(kernel, header.begin, "its loops nest too deeply");
    }
  }
  return blocks;
}

}  // namespace reprise::ir
