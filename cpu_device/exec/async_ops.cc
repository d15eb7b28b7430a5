// Asynchronous copies, and the barriers in shared memory (mbarrier) that wait for them.
//
// A copy is made when it is issued, which PTX allows, so no wait for one ever blocks. Threads wait
// for an mbarrier by polling it.
#include <cstring>

#include "cpu_device/exec/addresses.h"
#include "cpu_device/exec/scheduler.h"
#include "cpu_device/exec/tensor_map.h"

namespace reprise::exec {
namespace {

using ptx::Space;

// PTX leaves the layout of the object, and of the token that an arrival gets, to the device.
struct MemoryBarrier {
  uint64_t expected : 20;
  int64_t pending : 21;
  int64_t pending_bytes : 22;
  uint64_t phase : 1;

  void complete_if_due() {
    if (pending != 0 || pending_bytes != 0) return;
    phase ^= 1;
    pending = expected;
  }
};
static_assert(sizeof(MemoryBarrier) == 8);

// Each of these takes the instruction's operand, and gives its result.
using Action = uint64_t (*)(MemoryBarrier&, uint64_t);

uint64_t initialise(MemoryBarrier& barrier, uint64_t count) {
  barrier = {};
  barrier.expected = count;
  barrier.complete_if_due();
  barrier.phase = 0;
  return 0;
}

template <bool kDrops>
uint64_t arrive(MemoryBarrier& barrier, uint64_t count) {
  const auto token = std::bit_cast<uint64_t>(barrier);
  if (kDrops) barrier.expected -= count;
  barrier.pending -= static_cast<int64_t>(count);
  barrier.complete_if_due();
  return token;
}

template <int kSign>
uint64_t add_bytes(MemoryBarrier& barrier, uint64_t size_bytes) {
  barrier.pending_bytes += kSign * static_cast<int64_t>(size_bytes);
  barrier.complete_if_due();
  return 0;
}

uint64_t has_left_parity(MemoryBarrier& barrier, uint64_t parity) {
  return truth(barrier.phase != parity % 2);
}

uint64_t has_left_phase(MemoryBarrier& barrier, uint64_t token) {
  return has_left_parity(barrier, std::bit_cast<MemoryBarrier>(token).phase);
}

template <Action kAction>
bool on_barrier(const Op& op, Warp& warp, Mask lanes) {
  for (const unsigned lane : LanesOf{lanes}) {
    const uint64_t address = warp.get(op.sources[0], lane);
    if (address - kSharedWindow >= kWindowBytes) {
      return warp.fail(Fault::kIllegalAddress, op, lane, "an mbarrier outside shared memory");
    }
    MappedRange unused;
    std::byte* host = warp.locate(op, lane, address, {8, 8, true}, unused);
    if (host == nullptr) return false;
    auto& barrier = *reinterpret_cast<MemoryBarrier*>(host);
    warp.set(op.result, lane, kAction(barrier, warp.get(op.sources[1], lane)));
  }
  return true;
}

template <Action kAction>
Slot act(Decoder& d, Slot barrier, Slot operand, bool wide = false) {
  return d.emit_value({.run = on_barrier<kAction>, .sources = {barrier, operand}}, wide);
}

Slot generic_address(Decoder& d, size_t position, std::optional<Space> space) {
  const Address address = address_in(d, position, space);
  return d.map([](uint64_t a, uint64_t b) { return a + b; }, address.base,
               d.constant(address.displacement, true));
}

void barrier_arrival(Decoder& d, Slot barrier, bool drops) {
  d.take("noComplete");
  Slot count = d.operand_count() > 2 ? d.read(2, kU32) : d.constant(1);
  if (d.take("expect_tx")) act<add_bytes<1>>(d, barrier, std::exchange(count, d.constant(1)));
  d.write((drops ? act<arrive<true>> : act<arrive<false>>)(d, barrier, count, true), kU64);
}

void barrier_test(Decoder& d, Slot barrier) {
  d.emit({end_turn, Flow::kRedirect});
  if (d.operand_count() > 3) d.operand(3);  // How long a thread may sleep.
  d.write(d.take("parity") ? act<has_left_parity>(d, barrier, d.read(2, kU32))
                           : act<has_left_phase>(d, barrier, d.read(2, kU64)),
          kPredicate);
}

void memory_barrier(Decoder& d) {
  if (d.take_type() != kU64) d.refuse();
  if (d.take("pending_count")) {
    const auto pending = [](uint64_t token) -> uint32_t {
      return std::bit_cast<MemoryBarrier>(token).pending;
    };
    return d.write(d.map_scalar(pending, d.read(1, kU64)), kU32);
  }
  take_access_hints(d);
  const std::optional<Space> space = take_space(d);
  if (const auto kind = d.take_one_of({"arrive", "arrive_drop"})) {
    return barrier_arrival(d, generic_address(d, 1, space), kind == 1);
  }
  if (d.take_one_of({"test_wait", "try_wait"})) {
    return barrier_test(d, generic_address(d, 1, space));
  }
  const Slot barrier = generic_address(d, 0, space);
  if (d.take("inval")) return;
  const std::array actions = {act<initialise>, act<add_bytes<1>>, act<add_bytes<-1>>};
  const auto kind = d.take_one_of({"init", "expect_tx", "complete_tx"});
  if (!kind) d.refuse();
  actions[kind.value_or(0)](d, barrier, d.read(1, kU32), false);
}

// Writes sources[2] bytes at sources[0], in units of `immediate` bytes. The first sources[3] come
// from sources[1], and the rest are zero.
bool run_copy(const Op& op, Warp& warp, Mask lanes) {
  const auto unit = static_cast<uint8_t>(op.immediate);
  MappedRange unused;
  for (const unsigned lane : LanesOf{lanes}) {
    const uint64_t to = warp.get(op.sources[0], lane);
    const uint64_t from = warp.get(op.sources[1], lane);
    const uint64_t size_bytes = warp.get(op.sources[2], lane);
    const uint64_t read_bytes = warp.get(op.sources[3], lane);
    if (size_bytes % unit != 0 || read_bytes > size_bytes) {
      return warp.fail(Fault::kTrap, op, lane, "an asynchronous copy of a bad size");
    }
    for (uint64_t done = 0; done < size_bytes; done += unit) {
      std::byte* target = warp.locate(op, lane, to + done, {unit, unit, true}, unused);
      if (target == nullptr) return false;
      std::memset(target, 0, unit);
      if (done >= read_bytes) continue;
      const auto wanted = static_cast<uint8_t>(std::min<uint64_t>(unit, read_bytes - done));
      const std::byte* source = warp.locate(op, lane, from + done, {wanted, unit}, unused);
      if (source == nullptr) return false;
      std::memmove(target, source, wanted);
    }
  }
  return true;
}

void bulk_copy(Decoder& d) {
  const bool to_global = d.take("bulk_group");
  if (!d.take("global") || take_space(d) != Space::kShared) d.refuse();
  const Slot to = generic_address(d, 0, to_global ? Space::kGlobal : Space::kShared);
  const Slot from = generic_address(d, 1, to_global ? Space::kShared : Space::kGlobal);
  const Slot size = d.read(2, kU32);
  d.emit({.run = run_copy, .sources = {to, from, size, size}, .immediate = 16});
  if (to_global) return;
  if (!d.take("mbarrier::complete_tx::bytes")) d.refuse();
  act<add_bytes<-1>>(d, generic_address(d, 3, Space::kShared), size);
}

// The tensor operand is [map, {coordinates}].
void tensor_copy(Decoder& d) {
  const bool to_global = d.take("bulk_group");
  const size_t rank = d.take_one_of({"1d", "2d", "3d", "4d", "5d"}).value_or(kMaxTensorRank) + 1;
  d.take("tile");
  const ptx::Operand& tensor = d.operand(to_global ? 0 : 1);
  if (!d.take("global") || take_space(d) != Space::kShared || tensor.elements.size() != 2 ||
      tensor.elements[1].elements.size() != rank || rank > kMaxTensorRank || tensor.value != 0) {
    d.refuse();
    return;
  }
  const auto coordinate = [&](size_t axis) {
    return axis < rank ? d.read(tensor.elements[1].elements[axis], kU32) : d.constant(0);
  };
  const auto pair = [&](Slot low, Slot high) {
    return d.map([](uint32_t a, uint32_t b) { return uint64_t{b} << 32 | a; }, low, high);
  };
  const Slot box = d.resize(generic_address(d, to_global ? 1 : 0, Space::kShared), kU32, false);
  const Slot size = d.emit_value(
      {.run = to_global ? run_tensor_store : run_tensor_load,
       .sources = {d.read(tensor.elements[0], kU64), pair(coordinate(0), coordinate(1)),
                   pair(coordinate(2), coordinate(3)), pair(coordinate(4), box)},
       .immediate = rank},
      false);
  if (to_global) return;
  if (!d.take("mbarrier::complete_tx::bytes")) d.refuse();
  act<add_bytes<-1>>(d, generic_address(d, 2, Space::kShared), size);
}

// `operands` does not count a cache policy.
void small_copy(Decoder& d, size_t operands) {
  const ptx::Operand& size = d.operand(2);
  if (!d.take("global") || take_space(d) != Space::kShared ||
      size.kind != ptx::Operand::Kind::kInteger ||
      (size.value != 4 && size.value != 8 && size.value != 16)) {
    d.refuse();
  }
  const Slot whole = d.constant(size.value);
  Slot read = whole;
  if (operands > 3) {
    const ptx::Operand& limit = d.operand(3);
    const bool is_flag = limit.kind == ptx::Operand::Kind::kRegister &&
                         d.function().registers[limit.index].type == "pred";
    read = is_flag ? d.map([](uint32_t ignores, uint32_t all) { return all & ~ignores; },
                           d.read(limit, kPredicate), whole)
                   : d.read(limit, kU32);
  }
  d.emit({.run = run_copy,
          .sources = {generic_address(d, 0, Space::kShared), generic_address(d, 1, Space::kGlobal),
                      whole, read},
          .immediate = static_cast<uint64_t>(size.value)});
}

void copy(Decoder& d) {
  if (!d.take("async")) d.refuse();
  const bool is_bulk = d.take("bulk");
  if (d.take_one_of({"commit_group", "wait_all"})) return;
  if (d.take("wait_group")) {
    d.take("read");
    d.operand(0);
    return;
  }
  if (d.take("mbarrier")) {
    if (!d.take("arrive") || d.take_type() != kU64) d.refuse();
    const Slot barrier = generic_address(d, 0, take_space(d));
    // Without .noinc it raises the count that it then lowers.
    if (d.take("noinc")) act<arrive<false>>(d, barrier, d.constant(1));
    return;
  }
  const size_t operands = d.operand_count() - (d.take("L2::cache_hint") ? 1 : 0);
  if (operands != d.operand_count()) d.operand(operands);
  take_access_hints(d);
  if (is_bulk && d.take("tensor")) return tensor_copy(d);
  is_bulk ? bulk_copy(d) : small_copy(d, operands);
}

// A launch does not start before those ahead of it in its stream have ended.
void grid_dependency(Decoder& d) {
  if (!d.take_one_of({"wait", "launch_dependents"})) d.refuse();
}

}  // namespace

Opcodes async_opcodes() {
  return {{"mbarrier", memory_barrier}, {"cp", copy}, {"griddepcontrol", grid_dependency}};
}

}  // namespace reprise::exec
