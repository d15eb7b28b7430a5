// Barriers, and what the lanes of a warp do together. The waiting itself is the scheduler's.
#include <algorithm>
#include <functional>

#include "cpu_device/exec/decoder.h"
#include "cpu_device/exec/scheduler.h"

namespace reprise::exec {
namespace {

// The mask of the lanes that must meet is always the last operand.
Slot meet(Decoder& d, void (*action)(Meeting&), Slot value = {}, Slot source_lane = {}) {
  if (!d.take("sync")) d.refuse();
  const Slot members = d.read(d.operand_count() - 1, kU32);
  return d.emit_value({.run = wait_for_lanes,
                       .flow = Flow::kRedirect,
                       .sources = {members, value, source_lane},
                       .meet = action},
                      false);
}

Slot own_lane(Decoder& d) {
  return d.read({.kind = ptx::Operand::Kind::kSpecial, .name = "laneid"}, kU32);
}

Slot is_zero(Decoder& d, Slot value) {
  return d.map([](uint32_t x) { return truth(x == 0); }, value);
}

// For a destination "d" or "d|p". The predicate is computed only if it is wanted.
template <typename Predicate>
void write_with_predicate(Decoder& d, Slot value, Predicate predicate) {
  const ptx::Operand& target = d.operand(0);
  if (target.kind != ptx::Operand::Kind::kPair) return d.write(value, kU32);
  d.write(target.elements[0], value, kU32);
  d.write(target.elements[1], predicate(), kPredicate);
}

// What a lane that is not there gives is undefined; here it is zero.
void exchange(Meeting& meeting) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const uint32_t source = meeting.source_lane[lane];
    meeting.result[lane] = meeting.value[source < kLanes ? source : lane];
  }
}

enum class Shuffle : uint32_t { kUp, kDown, kButterfly, kIndex };

// kLanes if the source is out of range, and the lane keeps its own value.
uint32_t shuffle_source(int32_t lane, int32_t operand, int32_t control, Shuffle mode) {
  const int32_t b = operand & 31;
  const int32_t segment = control >> 8 & 31;
  const int32_t bound = (lane & segment) | (control & 31 & ~segment);
  if (mode == Shuffle::kUp) return lane - b >= bound ? lane - b : kLanes;
  int32_t source = (lane & segment) | (b & ~segment);
  if (mode == Shuffle::kDown) source = lane + b;
  if (mode == Shuffle::kButterfly) source = lane ^ b;
  return source <= bound ? source : kLanes;
}

void shuffle(Decoder& d) {
  const auto mode = d.take_one_of({"up", "down", "bfly", "idx"});
  if (!mode || d.take_type() != kU32) d.refuse();
  const Slot lane = own_lane(d);
  const Slot source = d.map(
      [](int32_t own, int32_t b, int32_t c, Shuffle how) { return shuffle_source(own, b, c, how); },
      lane, d.read(2, kU32), d.read(3, kU32), d.constant(mode.value_or(0)));
  write_with_predicate(d, meet(d, exchange, d.read(1, kU32), source),
                       [&] { return d.map([](uint32_t x) { return truth(x < kLanes); }, source); });
}

Mask lanes_holding(const Meeting& meeting, uint64_t value) {
  Mask found = 0;
  for (const unsigned lane : LanesOf{meeting.lanes})
    found |= truth(meeting.value[lane] == value) & kLaneBit[lane];
  return found;
}

void ballot(Meeting& meeting) { meeting.result.fill(lanes_holding(meeting, truth(true))); }

void match_any(Meeting& meeting) {
  for (const unsigned lane : LanesOf{meeting.lanes})
    meeting.result[lane] = lanes_holding(meeting, meeting.value[lane]);
}

void match_all(Meeting& meeting) {
  const Mask same = lanes_holding(meeting, meeting.value[*LanesOf{meeting.lanes}]);
  meeting.result.fill(same == meeting.lanes ? same : 0);
}

void vote(Decoder& d) {
  const Type type = d.take_type();
  const Slot predicate = d.read(1, kPredicate);
  if (d.take("ballot")) return d.write(meet(d, ballot, predicate), type);
  if (d.take("all")) return d.write(is_zero(d, meet(d, ballot, d.invert(predicate))), type);
  const bool is_any = d.take("any");
  if (!is_any && !d.take("uni")) d.refuse();
  d.write(d.invert(is_zero(d, meet(d, is_any ? ballot : match_all, predicate))), type);
}

void match(Decoder& d) {
  const auto mode = d.take_one_of({"any", "all"});
  if (!mode) d.refuse();
  const Slot same = meet(d, mode == 0 ? match_any : match_all, d.read(1, d.take_type()));
  write_with_predicate(d, same, [&] { return d.invert(is_zero(d, same)); });
}

template <typename T, typename Combine>
void fold(Meeting& meeting) {
  auto total = static_cast<T>(meeting.value[*LanesOf{meeting.lanes}]);
  for (const unsigned lane : LanesOf{meeting.lanes & (meeting.lanes - 1)}) {
    total = Combine()(total, static_cast<T>(meeting.value[lane]));
  }
  meeting.result.fill(total);
}

struct Smaller {
  template <typename T>
  T operator()(T a, T b) const {
    return std::min(a, b);
  }
};
struct Larger {
  template <typename T>
  T operator()(T a, T b) const {
    return std::max(a, b);
  }
};

void reduce(Decoder& d) {
  const Type type = d.take_type();
  const auto operation = d.take_one_of({"add", "and", "or", "xor", "min", "max"});
  if (!operation || !type.is_integer() || type.bits != 32) d.refuse();
  const std::array folds = {fold<uint32_t, std::plus<>>,
                            fold<uint32_t, std::bit_and<>>,
                            fold<uint32_t, std::bit_or<>>,
                            fold<uint32_t, std::bit_xor<>>,
                            type.is_signed() ? fold<int32_t, Smaller> : fold<uint32_t, Smaller>,
                            type.is_signed() ? fold<int32_t, Larger> : fold<uint32_t, Larger>};
  d.write(meet(d, folds[operation.value_or(0)], d.read(1, type)), type);
}

void elect(Decoder& d) {
  const Slot leader =
      meet(d, [](Meeting& meeting) { meeting.result.fill(*LanesOf{meeting.lanes}); });
  write_with_predicate(d, leader, [&] {
    return d.map([](uint32_t x, uint32_t y) { return truth(x == y); }, leader, own_lane(d));
  });
}

bool read_active_mask(const Op& op, Warp& warp, Mask lanes) {
  for (const unsigned lane : LanesOf{lanes}) warp.set(op.result, lane, lanes);
  return true;
}

void active_mask(Decoder& d) { d.write(d.emit_value({read_active_mask}, false), d.take_type()); }

// The barrier's number is operand `first`. A count of threads follows if there are `counted`
// operands.
Slot block_barrier(Decoder& d, size_t first, size_t counted, Slot predicate, bool only_arrives) {
  const Slot threads = d.operand_count() == counted ? d.read(first + 1, kU32) : d.constant(0);
  return d.emit_value({.run = wait_at_barrier,
                       .flow = Flow::kRedirect,
                       .sources = {d.read(first, kU32), threads, predicate},
                       .immediate = only_arrives},
                      false);
}

void reducing_barrier(Decoder& d) {
  const Type type = d.take_type();
  const auto count = [&](Slot predicate) { return block_barrier(d, 1, 4, predicate, false); };
  const Slot predicate = d.read(d.operand_count() - 1, kPredicate);
  if (d.take("popc")) return d.write(count(predicate), type);
  if (d.take("and")) return d.write(is_zero(d, count(d.invert(predicate))), type);
  if (!d.take("or")) d.refuse();
  d.write(d.invert(is_zero(d, count(predicate))), type);
}

void barrier(Decoder& d) {
  d.take_all({"cta", "aligned"});
  if (d.take("red")) return reducing_barrier(d);
  if (d.take("warp")) {
    meet(d, [](Meeting&) {});
    return;
  }
  const auto kind = d.take_one_of({"sync", "arrive"});
  if (!kind) d.refuse();
  block_barrier(d, 0, 2, d.constant(0), kind == 1);
}

// PTX allows a sleep to take no time.
void sleep(Decoder& d) { d.read(0, d.take_type()); }

}  // namespace

Opcodes sync_opcodes() {
  return {{"bar", barrier}, {"barrier", barrier}, {"shfl", shuffle},           {"vote", vote},
          {"match", match}, {"redux", reduce},    {"activemask", active_mask}, {"nanosleep", sleep},
          {"elect", elect}};
}

}  // namespace reprise::exec
