// repeat_trace DIR RANKS SPANS: makes the trace of the job in DIR that long, as if it had run on.
// Each rank's blocks are repeated at later times, in later epochs.

#include <algorithm>
#include <cstdlib>

#include "bench/tool.h"
#include "checkpoint/catalog/profile_files.h"
#include "common/protocol/job_paths.h"

namespace reprise::bench {
namespace {

Status repeat(const std::string& directory, uint64_t rank_count, uint64_t wanted) {
  const JobPaths paths(directory);
  std::vector<std::vector<msg::TraceBlock>> ranks(rank_count);
  uint64_t spans = 0;
  int64_t first = INT64_MAX;
  int64_t last = 0;
  uint64_t epochs = 0;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    REPRISE_TRY(read_trace(paths, rank, [&](const msg::TraceBlock& block) {
      ranks[rank].push_back(block);
      spans += block.spans.size();
      epochs = std::max(epochs, block.epoch);
      for (const msg::Span& span : block.spans) {
        first = std::min(first, span.begin);
        last = std::max(last, span.end);
      }
    }));
  }
  if (spans == 0) return Error{directory + " holds no spans", "run a job there first"};
  const int64_t later = last - first + 1;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    TraceWriter writer(paths, rank, UINT64_MAX);
    for (uint64_t made = spans; made < wanted; made += spans) {
      for (msg::TraceBlock& block : ranks[rank]) {
        block.epoch += epochs;
        block.window += later;
        for (msg::Span& span : block.spans) {
          span.begin += later;
          span.end += later;
        }
        REPRISE_TRY(writer.append(block));
      }
    }
  }
  return {};
}

}  // namespace

Status run(std::span<char*> words) {
  if (words.size() != 3) return Error{"wrong arguments", "give DIR, RANKS and SPANS"};
  const auto number = [&](size_t index) { return std::strtoull(words[index], nullptr, 10); };
  return repeat(words[0], number(1), number(2));
}

}  // namespace reprise::bench
