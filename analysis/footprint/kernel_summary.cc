// The encoding of a summary: its members in the order of serialize(), with sequences after their
// 64-bit counts, and nodes, accesses and tensor maps as they lie in memory.
//
// A checkpoint holds the interceptor that the job began with, and the agent of a later build sends
// it summaries. So no number in the encoding may ever change its meaning. Something new takes a new
// operation, trait or kFormat. parse() refuses all that it does not know, which makes the kernel
// unknown to that interceptor. tests/analysis/summary_format_test.cc holds the bytes and meanings.
#include "analysis/footprint/kernel_summary.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace reprise {
namespace {

using expression::Node;
using expression::Op;

constexpr uint32_t kFormat = 0x52505305;
constexpr uint32_t kKnownTraits = 2 * KernelSummary::Access::kStray - 1;

class Writer {
 public:
  template <typename T>
  void put(const T& value) {
    static_assert(std::has_unique_object_representations_v<T>);
    const size_t used = bytes_.size();
    bytes_.resize(used + sizeof value);
    std::memcpy(&bytes_[used], &value, sizeof value);
  }
  template <typename Sequence>
  void put_all(const Sequence& values) {
    put(uint64_t{values.size()});
    for (const auto& value : values) put(value);
  }
  Bytes take() { return std::move(bytes_); }

 private:
  Bytes bytes_;
};

// Gives zeros once it has failed, as when the bytes have run out.
class Reader {
 public:
  explicit Reader(ByteView bytes) : rest_(bytes) {}

  template <typename T>
  T get() {
    T value{};
    failed_ |= rest_.size() < sizeof value;
    if (failed_) return value;
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_ = rest_.subspan(sizeof value);
    return value;
  }
  bool get_flag() {
    const auto byte = get<uint8_t>();
    failed_ |= byte > 1;
    return byte != 0;
  }
  template <typename Sequence>
  void get_all(Sequence& values) {
    for (auto count = get<uint64_t>(); count > 0 && !failed_; --count) {
      values.push_back(get<typename Sequence::value_type>());
    }
  }
  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] bool ended_exactly() const { return !failed_ && rest_.empty(); }

 private:
  ByteView rest_;
  bool failed_ = false;
};

bool has_valid_value(const Node& node) {
  const auto within = [&](int64_t low, int64_t high) {
    return node.value >= low && node.value <= high;
  };
  if (node.op >= Op::kCountBelow) return within(-64, 64) && node.value != 0;
  switch (node.op) {
    case Op::kArgument:
      return within(0, UINT32_MAX) && node.type.bits % 8 == 0;
    case Op::kFloatLess:
    case Op::kFloatEqual:
      return node.value == 0 && (node.type.bits == 32 || node.type.bits == 64);
    case Op::kShape:
      return within(0, expression::kGridSize + 2);
    case Op::kThread:
      return within(0, expression::kFirstCounter - 1);
    case Op::kCounter:
      return within(expression::kFirstCounter, UINT32_MAX);
    case Op::kConstant:
    case Op::kOpaque:
      return true;
    default:
      return node.value == 0;
  }
}

bool is_well_formed(const std::vector<Node>& nodes) {
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (node.op > Op::kCountUnequal) return false;
    if (node.type.bits == 0 || node.type.bits > 64 || node.type.is_signed > 1) return false;
    if (node.depth > expression::kMaxDepth || !has_valid_value(node)) return false;
    for (const expression::NodeId input : node.inputs()) {
      if (input >= id || nodes[input].depth >= node.depth) return false;
    }
  }
  return true;
}

bool is_well_formed(const Arithmetic& arithmetic) {
  const auto exists = [&](expression::NodeId id) { return id < arithmetic.nodes.size(); };
  return is_well_formed(arithmetic.nodes) &&
         std::ranges::all_of(arithmetic.terms, [&](const Arithmetic::Term& term) {
           return exists(term.guard) && std::ranges::all_of(term.counters, exists);
         });
}

bool is_well_formed(const KernelSummary& summary) {
  const std::vector<Node>& nodes = summary.nodes;
  if (!is_well_formed(nodes) || !is_well_formed(summary.arithmetic)) return false;
  if (summary.atomics > KernelSummary::Atomics::kSystemWide || summary.listing > Listing::kSass)
    return false;
  return std::all_of(summary.accesses.begin(), summary.accesses.end(), [&](const auto& access) {
    return access.pointer < summary.pointers.size() && access.guard < nodes.size() &&
           access.offset < nodes.size() && access.size_bytes > 0 &&
           access.source < summary.sources.size() && (access.traits & ~kKnownTraits) == 0;
  });
}

}  // namespace

std::string place_in(Listing listing, uint32_t line) {
  if (listing == Listing::kPtx) return "PTX line " + std::to_string(line);
  std::array<char, 8> digits{};
  return "SASS offset 0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), line, 16).ptr);
}

KernelSummary KernelSummary::unknown(std::string reason) {
  KernelSummary summary;
  if (!reason.empty()) summary.unknown_reason = std::move(reason);
  return summary;
}

Bytes KernelSummary::serialize() const {
  Writer writer;
  writer.put(kFormat);
  writer.put_all(unknown_reason);
  writer.put(uint8_t{deterministic});
  writer.put(atomics);
  writer.put(listing);
  writer.put_all(tensor_maps);
  writer.put_all(nodes);
  writer.put_all(accesses);
  writer.put(uint64_t{pointers.size()});
  for (const Pointer& pointer : pointers) {
    writer.put(pointer.argument_offset);
    writer.put_all(pointer.name);
    writer.put_all(pointer.symbol);
  }
  writer.put(uint64_t{sources.size()});
  for (const std::string& source : sources) writer.put_all(source);
  writer.put(uint8_t{arithmetic.known});
  writer.put_all(arithmetic.nodes);
  writer.put(uint64_t{arithmetic.terms.size()});
  for (const Arithmetic::Term& term : arithmetic.terms) {
    writer.put(term.guard);
    writer.put(term.operations);
    writer.put_all(term.counters);
  }
  return writer.take();
}

Result<KernelSummary> KernelSummary::parse(ByteView bytes) {
  Reader reader(bytes);
  const bool known_format = reader.get<uint32_t>() == kFormat;
  KernelSummary summary{.unknown_reason = {}, .sources = {}};
  reader.get_all(summary.unknown_reason);
  summary.deterministic = reader.get_flag();
  summary.atomics = reader.get<Atomics>();
  summary.listing = reader.get<Listing>();
  reader.get_all(summary.tensor_maps);
  reader.get_all(summary.nodes);
  reader.get_all(summary.accesses);
  for (auto count = reader.get<uint64_t>(); count > 0 && !reader.failed(); --count) {
    Pointer& pointer = summary.pointers.emplace_back();
    pointer.argument_offset = reader.get<uint32_t>();
    reader.get_all(pointer.name);
    reader.get_all(pointer.symbol);
  }
  for (auto count = reader.get<uint64_t>(); count > 0 && !reader.failed(); --count) {
    reader.get_all(summary.sources.emplace_back());
  }
  summary.arithmetic.known = reader.get_flag();
  reader.get_all(summary.arithmetic.nodes);
  for (auto count = reader.get<uint64_t>(); count > 0 && !reader.failed(); --count) {
    Arithmetic::Term& term = summary.arithmetic.terms.emplace_back();
    term.guard = reader.get<expression::NodeId>();
    term.operations = reader.get<uint32_t>();
    reader.get_all(term.counters);
  }
  if (!known_format || !reader.ended_exactly() || !is_well_formed(summary)) {
    return Error{"its summary is damaged, or newer than the job's interceptor",
                 "start a new job with this build of Reprise"};
  }
  return summary;
}

}  // namespace reprise
