// Values that pass through shared or local memory on their way to steering an access.
#include <fmt/core.h>

#include <algorithm>

#include "tests/soundness/function_builder.h"

namespace reprise::soundness {

// With 16 bytes for each thread. Mostly a new array, but now and then the last one again.
Value FunctionBuilder::new_tile() {
  if (tile_.text.empty() || dice_.percent(70)) {
    tile_ = Value::named(fmt::format("tile{}", arrays_++));
    out_.line(fmt::format(".shared .align 16 .b8 {}[{}];", tile_.text, 16 * kMaxBlockThreads));
  }
  return tile_;
}

Value FunctionBuilder::new_depot() {
  const Value depot = Value::named(fmt::format("depot{}", arrays_++));
  out_.line(fmt::format(".local .align 16 .b8 {}[32];", depot.text));
  return out_.r64("mov.u64", {depot});
}

Value FunctionBuilder::shared_word(const Value& tile, const Value& index) {
  const Value address = out_.r32("mad.lo.s32", {index, 16, out_.r32("mov.u32", {tile})});
  return operand_of({address});
}

// Each thread takes an index or data from its neighbour, by shared memory or by a shuffle.
void FunctionBuilder::exchange_in_shared() {
  use(Feature::kScratch);
  const bool is_data = dice_.percent(40);
  const Value given = is_data ? payload() : dice_.percent(80) ? index() : scheduling_value();
  Value taken;
  if (dice_.percent(25)) {
    taken = out_.r32("shfl.sync.idx.b32", {given, 0, 31, -1});
  } else {
    const Value tile = new_tile();
    const Value thread = thread_in_block();
    out_.emit("st.shared.u32", {shared_word(tile, thread), given});
    out_.emit("bar.sync", {0});
    const Value neighbour =
        out_.r32("rem.u32", {out_.r32("add.s32", {thread, 1}), block_threads()});
    taken =
        out_.r32("ld.shared.u32", {shared_word(tile, dice_.percent(60) ? neighbour : Value(0))});
    out_.emit("bar.sync", {0});
    taken.is_loaded = true;
  }
  taken.varies = true;
  if (is_data) return digest(taken);
  scope_.indices.push_back(dice_.percent(70) ? out_.r32("and.b32", {taken, 31}) : taken);
  plain_access();
}

// The order in which warps arrive chooses what, or whether, a thread writes.
void FunctionBuilder::ticket_in_shared() {
  use(Feature::kScratch);
  use(Feature::kAtomic);
  const Value counter = operand_of({new_tile()});
  out_.only_if(out_.pred("setp.eq.s32", {thread_in_block(), 0}));
  out_.emit("st.shared.u32", {counter, 0});
  out_.emit("bar.sync", {0});
  Value ticket = out_.r32("atom.shared.add.u32", {counter, 1});
  out_.emit("bar.sync", {0});
  ticket.varies = ticket.is_loaded = true;
  if (dice_.percent(30)) return digest(ticket);
  const Place place = any_place(true);
  const Value is_early = out_.pred("setp.lt.u32", {ticket, 3});
  store(place, &is_early);
}

// Depending on the launch, several threads may write the slot that is read, or none.
void FunctionBuilder::race_in_shared() {
  use(Feature::kScratch);
  const Value tile = new_tile();
  const Value thread = special("tid.x");
  const Value linear = thread_in_block();
  const Value slot = dice_.pick(
      {thread, thread, Value(0), linear, out_.r32("shr.u32", {thread, 6}),
       out_.r32("and.b32", {out_.r32("mul.lo.s32", {thread, scalar(Role::kCount)}), 63})});
  const Value address = shared_word(tile, slot);
  const Value given = out_.r32("add.s32", {linear, special("ctaid.x")});
  if (dice_.percent(50))
    out_.only_if(dice_.percent(70) ? out_.pred("setp.eq.s32", {thread, 0}) : condition());
  // A compiler would give a thread its own value back.
  const char* manner = draft_.is_for_ptxas ? ".volatile" : "";
  out_.emit(fmt::format("st{}.shared.u32", manner), {address, given});
  if (dice_.percent(80)) out_.emit("bar.sync", {0});
  const Value read = dice_.pick({Value(0), Value(0), slot, out_.r32("xor.b32", {thread, 32})});
  Value taken = out_.r32(fmt::format("ld{}.shared.u32", manner), {shared_word(tile, read)});
  taken.varies = taken.is_loaded = true;
  const Value to = pointer(true);
  store(element(to, out_.r32("and.b32", {taken, 127}), draft_.element_bytes));
}

// Stores and loads at fixed offsets, which overlap in part, and a pointer that is kept there.
void FunctionBuilder::local_fields() {
  use(Feature::kScratch);
  const bool is_generic = dice_.percent(40);
  const Value frame = is_generic ? out_.r64("cvta.local.u64", {new_depot()}) : new_depot();
  const char* space = is_generic ? "" : ".local";
  const auto keep = [&](int64_t offset, int64_t size_bytes, const Value& value, bool is_guarded) {
    if (is_guarded) out_.only_if(condition());
    out_.emit(fmt::format("st{}.u{}", space, 8 * size_bytes), {operand_of({frame, offset}), value});
  };
  const bool writes = dice_.percent(50);
  keep(16, 8, pointer(writes), false);
  if (dice_.percent(30)) keep(16, 8, pointer(writes), true);
  for (const int64_t offset : {0, 4}) keep(offset, 4, index(), false);
  for (int64_t count = dice_.between(0, 2); count > 0; --count) {
    const int64_t size_bytes = dice_.pick({1, 2, 4});
    const int64_t offset = dice_.pick({0, 0, 1, 4, 6}) & -size_bytes;
    const Value value = small_number();
    keep(offset, size_bytes, value, dice_.percent(40));
  }
  const int64_t size_bytes = dice_.pick({1, 2, 4, 4});
  const char sign = dice_.pick({'s', 'u'});
  Value at = out_.r32(fmt::format("ld{}.{}{}", space, sign, 8 * size_bytes),
                      {operand_of({frame, dice_.pick({0, 1, 2, 4}) & -size_bytes})});
  at.varies = at.is_loaded = true;
  const Place place = element(out_.r64(fmt::format("ld{}.u64", space), {operand_of({frame, 16})}),
                              at, draft_.element_bytes);
  writes ? store(place) : void(load(place));
}

// A generic pointer may lead to the array or to an argument.
void FunctionBuilder::local_array() {
  use(Feature::kScratch);
  const Value array = new_depot();
  for (int64_t word = 0; word < 4; ++word) {
    out_.emit("st.local.u32",
              {operand_of({array, 4 * word}), dice_.percent(90) ? index() : scheduling_value()});
  }
  const Value offset = out_.r64("mul.wide.u32", {out_.r32("and.b32", {known_index(), 3}), 4});
  if (dice_.percent(60)) {
    const Value word = load({out_.r64("add.s64", {array, offset}), 0, 4, ".local"});
    return scope_.indices.push_back(out_.r32("and.b32", {word, 31}));
  }
  use(Feature::kGeneric);
  const bool writes = dice_.percent(50);
  const Value global = out_.r64("cvta.global.u64", {pointer(writes)});
  const Value either = chosen(PtxWriter::k64, out_.r64("cvta.local.u64", {array}), global);
  draft_.kernel.alignment = std::max(draft_.kernel.alignment, 4U);
  draft_.kernel.has_loaded_index |= offset.is_loaded;
  const Place place{out_.r64("add.s64", {either, offset}), 0, 4, ""};
  writes ? store(place) : void(load(place));
  if (writes) scope_.stored.pop_back();  // A read near it could leave the array.
}

void FunctionBuilder::async_copy() {
  use(Feature::kAsync);
  const unsigned size_bytes = dice_.pick({4, 8, 16});
  const Value from = pointer(false);
  const Value source = operand_of(element(from, index(), size_bytes));
  const Value tile = new_tile();
  const Value target = shared_word(tile, thread_in_block());
  if (dice_.percent(70)) {
    out_.emit("cp.async.ca.shared.global", {target, source, size_bytes});
  } else {
    out_.emit("cp.async.ca.shared.global",
              {target, source, size_bytes,
               out_.r32("selp.b32", {size_bytes, dice_.pick({0, 2}), condition()})});
  }
  out_.emit("cp.async.wait_all");
  Value word = out_.r32("ld.shared.u32", {target});
  digest(word);
  word.varies = word.is_loaded = true;
  if (dice_.percent(25)) scope_.indices.push_back(out_.r32("and.b32", {word, 15}));
}

}  // namespace reprise::soundness
