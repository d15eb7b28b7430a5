// The footprint and verdict of a graph's launch, taken as one operation, from those of its nodes.
//
// They hold for any order that the edges allow, and even if nodes ran on what an earlier one left
// when it was cut short. An edge that is left out costs only precision. Not thread-safe.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/footprint/launch_evaluator.h"
#include "analysis/footprint/range_set.h"
#include "analysis/footprint/stamped_ranges.h"
#include "common/base/function_ref.h"

namespace reprise {

class GraphFootprint {
 public:
  // `to` begins only when `from` has ended.
  struct Edge {
    uint32_t from;
    uint32_t to;
  };

  GraphFootprint() = default;
  GraphFootprint(size_t nodes, std::span<const Edge> edges);

  // Asks for each node's footprint once, and stops at the first that is not bounded. The result is
  // valid until the next call.
  const Judgement& judge(FunctionRef<const Footprint&(uint32_t node)> footprint_of);

  // Of the latest verdict, if it is against a graph whose nodes all have bounds.
  struct Blame {
    uint32_t writer;
    std::optional<uint32_t> reader;
  };
  [[nodiscard]] const std::optional<Blame>& blame() const { return blame_; }

 private:
  [[nodiscard]] bool precedes(uint32_t first, uint32_t second) const;
  void add(uint32_t node, const Footprint& footprint);
  // Adds to `boxes`, and to `known`, what no node before this one has certainly written.
  void add_exposed(uint32_t node, DeviceRange range, RangeSet& known, std::vector<Box>& boxes);
  // False if nothing that is written is among `reads`.
  bool blame_overwrite(const std::vector<Box>& reads, const std::vector<uint32_t>& readers);
  const Judgement& conclude(Verdict verdict, std::string_view reason);

  std::vector<uint32_t> order_;  // One that the edges allow.
  size_t row_words_ = 0;
  std::vector<uint64_t> ancestors_;  // A row of bits for each node. Empty for a huge graph.

  Judgement judgement_;
  std::optional<Blame> blame_;
  // The node that added each box of the whole, for the lists that a verdict can rest on.
  std::vector<uint32_t> readers_;
  std::vector<uint32_t> writers_;
  std::vector<uint32_t> trusters_;
  std::vector<uint32_t> unsteady_writers_;
  StampedRanges last_writers_;
  RangeSet read_first_;
  RangeSet written_;
  RangeSet certain_;
  RangeSet unsteady_;
  RangeSet trusted_;
};

}  // namespace reprise
