#include "analysis/footprint/graph_footprint.h"

namespace reprise {
namespace {

// The table of ancestors then takes 8 MiB.
constexpr size_t kMostOrderedNodes = 8192;
constexpr size_t kWordBits = 64;

// The set alone would join the ranges of neighbouring allocations, which a box must not.
void add_new(DeviceRange range, RangeSet& known, std::vector<Box>& boxes) {
  known.for_each_outside(range, [&](DeviceRange part) { boxes.push_back(Box::of(part)); });
  known.insert(range);
}

}  // namespace

GraphFootprint::GraphFootprint(size_t nodes, std::span<const Edge> edges) {
  std::vector<std::vector<uint32_t>> followers(nodes);
  std::vector<uint32_t> unmet(nodes);
  for (const Edge& edge : edges) {
    followers[edge.from].push_back(edge.to);
    ++unmet[edge.to];
  }
  if (nodes <= kMostOrderedNodes) row_words_ = round_up(nodes, kWordBits) / kWordBits;
  ancestors_.resize(nodes * row_words_);
  for (uint32_t node = 0; node < nodes; ++node) {
    if (unmet[node] == 0) order_.push_back(node);
  }
  for (size_t done = 0; done < order_.size(); ++done) {
    const uint32_t node = order_[done];
    for (const uint32_t follower : followers[node]) {
      if (--unmet[follower] == 0) order_.push_back(follower);
      if (ancestors_.empty()) continue;
      uint64_t* row = &ancestors_[follower * row_words_];
      for (size_t word = 0; word < row_words_; ++word) {
        row[word] |= ancestors_[node * row_words_ + word];
      }
      row[node / kWordBits] |= uint64_t{1} << node % kWordBits;
    }
  }
  REPRISE_CHECK(order_.size() == nodes);  // No driver instantiates a cycle.
}

bool GraphFootprint::precedes(uint32_t first, uint32_t second) const {
  return !ancestors_.empty() &&
         (ancestors_[second * row_words_ + first / kWordBits] >> first % kWordBits & 1) != 0;
}

void GraphFootprint::add_exposed(uint32_t node, DeviceRange range, RangeSet& known,
                                 std::vector<Box>& boxes) {
  DeviceAddress next = range.begin;
  last_writers_.for_each_inside(range, [&](DeviceRange part, uint32_t writer) {
    if (!precedes(writer, node)) return;
    if (next < part.begin) add_new({next, part.begin}, known, boxes);
    next = part.end;
  });
  if (next < range.end) add_new({next, range.end}, known, boxes);
}

void GraphFootprint::add(uint32_t node, const Footprint& footprint) {
  Footprint& whole = judgement_.footprint;
  // Nodes that are unordered may race, which a footprint's determinism takes to be absent.
  whole.deterministic &= footprint.deterministic;
  for (const Box& box : footprint.may_read_first) {
    add_exposed(node, box.hull(), read_first_, whole.may_read_first);
  }
  for (const Box& box : footprint.may_write_unsteadily) {
    add_exposed(node, box.hull(), unsteady_, whole.may_write_unsteadily);
  }
  for (const Box& box : footprint.trusted_reads) add_new(box.hull(), trusted_, whole.trusted_reads);
  for (const Box& box : footprint.may_write) add_new(box.hull(), written_, whole.may_write);
  for (const Box& box : footprint.must_write) {
    if (box.hull().size_bytes() != box.run_bytes) continue;
    add_new(box.hull(), certain_, whole.must_write);
    last_writers_.stamp(box.hull(), node);
  }
  readers_.resize(whole.may_read_first.size(), node);
  writers_.resize(whole.may_write.size(), node);
  trusters_.resize(whole.trusted_reads.size(), node);
  unsteady_writers_.resize(whole.may_write_unsteadily.size(), node);
}

bool GraphFootprint::blame_overwrite(const std::vector<Box>& reads,
                                     const std::vector<uint32_t>& readers) {
  const auto read =
      std::ranges::find_if(reads, [&](const Box& box) { return written_.overlaps(box.hull()); });
  if (read == reads.end()) return false;
  const std::vector<Box>& writes = judgement_.footprint.may_write;
  const auto write = std::ranges::find_if(writes, [&](const Box& box) {
    return box.begin < read->hull().end && read->begin < box.hull().end;
  });
  blame_ = {writers_.at(write - writes.begin()), readers[read - reads.begin()]};
  return true;
}

const Judgement& GraphFootprint::conclude(Verdict verdict, std::string_view reason) {
  judgement_.footprint.bounded = verdict != Verdict::kUnknown;
  judgement_.verdict = verdict;
  judgement_.reason_parts = {reason};
  return judgement_;
}

const Judgement& GraphFootprint::judge(FunctionRef<const Footprint&(uint32_t node)> footprint_of) {
  Footprint& whole = judgement_.footprint;
  for (std::vector<Box>* boxes : {&whole.may_read_first, &whole.may_write, &whole.must_write,
                                  &whole.may_write_unsteadily, &whole.trusted_reads}) {
    boxes->clear();
  }
  for (RangeSet* set : {&read_first_, &written_, &certain_, &unsteady_, &trusted_}) set->clear();
  for (auto* nodes : {&readers_, &writers_, &trusters_, &unsteady_writers_}) nodes->clear();
  blame_.reset();
  last_writers_.clear();
  whole.deterministic = true;

  for (const uint32_t node : order_) {
    const Footprint& footprint = footprint_of(node);
    if (!footprint.bounded) return conclude(Verdict::kUnknown, "a node may touch anything");
    add(node, footprint);
  }
  if (blame_overwrite(whole.trusted_reads, trusters_)) {
    return conclude(Verdict::kUnknown, "a node scatters by indices that the graph may write");
  }
  if (blame_overwrite(whole.may_read_first, readers_)) {
    return conclude(Verdict::kNotIdempotent, "the graph may overwrite what a node reads first");
  }
  if (!whole.may_write_unsteadily.empty()) {
    blame_ = {unsteady_writers_.front()};
    return conclude(Verdict::kNotIdempotent,
                    "data or scheduling chooses which bytes a node writes");
  }
  return conclude(Verdict::kIdempotent, "the graph writes nothing that it reads first");
}

}  // namespace reprise
