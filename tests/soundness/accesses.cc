// Addresses, and the single loads, stores and atomics at them.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "tests/soundness/function_builder.h"

namespace reprise::soundness {
namespace {

Value vector_of(const std::vector<Value>& elements) {
  if (elements.size() == 1) return elements[0];
  std::string list;
  for (const Value& element : elements) list.append(list.empty() ? "{" : ", ").append(element.text);
  return Value::named(list + "}");
}

std::string vector_suffix(size_t elements) {
  return elements == 1 ? std::string() : fmt::format(".v{}", elements);
}

}  // namespace

Value FunctionBuilder::pointer(bool for_writing) {
  // Now and then an input is written, or an output read.
  const auto any = [&] {
    return dice_.pick(for_writing == dice_.percent(94) ? scope_.outputs : scope_.inputs);
  };
  Value first = any();
  if (!dice_.percent(7)) return first;
  use(Feature::kPointerSelect);
  return chosen(PtxWriter::k64, first, any());
}

unsigned FunctionBuilder::access_bytes() {
  return dice_.percent(90) ? draft_.element_bytes : dice_.pick({1, 2, 4, 8, 16});
}

Value FunctionBuilder::byte_offset(const Value& index, unsigned size_bytes) {
  const int64_t shift = std::countr_zero(size_bytes);
  const auto widened = [&](const Value& narrow) {
    return out_.r64(dice_.pick({"cvt.s64.s32", "cvt.s64.s32", "cvt.u64.u32"}), {narrow});
  };
  switch (dice_.below(16)) {
    case 0:
      return out_.r64("shl.b64", {widened(index), shift});
    case 1:
      use(Feature::kWrapAround);
      return widened(out_.r32("shl.b32", {index, shift}));
    case 2:
      return out_.r64("mul.lo.s64",
                      {out_.r64("add.s64", {widened(index), scalar(Role::kWideSize)}), size_bytes});
    case 3: {
      use(Feature::kPitched);
      const Value row = dice_.pick(scope_.indices);
      draft_.kernel.has_loaded_index |= row.is_loaded;
      return out_.r64(
          "mad.wide.s32",
          {index, size_bytes, out_.r64("mul.lo.s64", {widened(row), scalar(Role::kPitch)})});
    }
    case 4:
    case 5:
      return out_.r64("mul.wide.u32", {index, size_bytes});
    default:
      return out_.r64("mul.wide.s32", {index, size_bytes});
  }
}

FunctionBuilder::Place FunctionBuilder::element(const Value& pointer, const Value& index,
                                                unsigned size_bytes) {
  draft_.kernel.has_loaded_index |= index.is_loaded;
  draft_.kernel.alignment = std::max(draft_.kernel.alignment, size_bytes);
  return {out_.r64("add.s64", {pointer, out_.r64("mul.wide.s32", {index, size_bytes})}), 0,
          size_bytes};
}

FunctionBuilder::Place FunctionBuilder::any_place(bool for_writing) {
  const unsigned size_bytes = access_bytes();
  draft_.kernel.alignment = std::max(draft_.kernel.alignment, size_bytes);
  Place place{pointer(for_writing), 0, size_bytes};
  if (dice_.percent(92)) {
    const Value at = index();
    draft_.kernel.has_loaded_index |= at.is_loaded;
    const Value offset = byte_offset(at, size_bytes);
    const bool goes_down = dice_.percent(4);
    if (goes_down) use(Feature::kNegativeStride);
    place.base = goes_down           ? out_.r64("sub.s64", {place.base, offset})
                 : dice_.percent(80) ? out_.r64("add.s64", {place.base, offset})
                                     : out_.r64("add.s64", {offset, place.base});
  }
  if (dice_.percent(20)) place.displacement = dice_.between(-2, 4) * size_bytes;
  if (dice_.percent(8)) {
    use(Feature::kGeneric);
    place.base = out_.r64("cvta.global.u64", {place.base});
    place.space.clear();
  }
  return place;
}

Value FunctionBuilder::operand_of(const Place& place) {
  if (place.displacement == 0) return Value::named("[" + place.base.text + "]");
  return Value::named(fmt::format("[{}+{}]", place.base.text, place.displacement));
}

void FunctionBuilder::digest(const Value& value) {
  out_.emit("mad.lo.s32", {digest_, digest_, 31, value});
}

Value FunctionBuilder::payload() {
  const Value value = out_.r32(
      "add.s32", {digest_, dice_.percent(50) ? known_index() : Value(dice_.between(1, 999))});
  return draft_.stores_small_values ? out_.r32("and.b32", {value, 15}) : value;
}

// Where the digest would die, something that a compiler cannot drop depends on all its bits. A
// fence touches no memory, so it adds nothing to a footprint that could cover for a missed access.
void FunctionBuilder::keep_loads() {
  if (!draft_.is_for_ptxas) return;
  out_.only_if(out_.pred("setp.eq.s32", {digest_, scalar(Role::kOffset)}));
  out_.emit("membar.cta");
}

// Without it a compiler may give the next load what this thread last stored or loaded there, where
// the oracle gives it what a racing thread stored.
void FunctionBuilder::forget_memory() {
  if (draft_.is_for_ptxas && draft_.has_stored) out_.emit("membar.cta");
}

// Launches alias their buffers, and what a read-only load of written bytes gives is undefined.
Value FunctionBuilder::steering_load(const Place& place) {
  forget_memory();
  return load(place, !draft_.is_for_ptxas);
}

// Gives the first word, or all of something narrower.
Value FunctionBuilder::load(const Place& place, bool may_be_read_only) {
  const bool is_wide = place.size_bytes >= 8 && dice_.percent(40);
  const unsigned each_bytes = is_wide ? 8 : std::min(place.size_bytes, 4U);
  std::vector<Value> parts(place.size_bytes / each_bytes);
  for (Value& part : parts) part = out_.fresh(is_wide ? PtxWriter::k64 : PtxWriter::k32);
  if (parts.size() > 1) use(Feature::kVector);
  const char* manner = place.space == ".global" && dice_.percent(10)
                           ? dice_.pick({".cg", ".cs", may_be_read_only ? ".nc" : ".ca"})
                           : "";
  const char sign = dice_.pick({'u', 'u', 's'});
  out_.emit(fmt::format("ld{}{}{}.{}{}", place.space, manner, vector_suffix(parts.size()), sign,
                        8 * each_bytes),
            {vector_of(parts), operand_of(place)});
  for (Value& part : parts) {
    if (is_wide) {
      digest(out_.r32("cvt.u32.u64", {out_.r64("shr.u64", {part, 32})}));
      part = out_.r32("cvt.u32.u64", {part});
    }
    digest(part);
  }
  parts[0].varies = parts[0].is_loaded = true;
  return parts[0];
}

void FunctionBuilder::store(const Place& place, const Value* guard) {
  const bool is_wide = place.size_bytes >= 8 && dice_.percent(40);
  const unsigned each_bytes = is_wide ? 8 : std::min(place.size_bytes, 4U);
  std::vector<Value> parts(place.size_bytes / each_bytes);
  for (Value& part : parts) part = is_wide ? out_.r64("cvt.u64.u32", {payload()}) : payload();
  if (parts.size() > 1) use(Feature::kVector);
  if (guard != nullptr) out_.only_if(*guard);
  out_.emit(fmt::format("st{}{}.u{}", place.space, vector_suffix(parts.size()), 8 * each_bytes),
            {operand_of(place), vector_of(parts)});
  scope_.stored.push_back(place);
  draft_.has_stored = true;
}

Value FunctionBuilder::load_word() {
  const Value from = dice_.pick(scope_.inputs);
  const Value at = known_index();
  return steering_load(element(from, at, dice_.pick({4, 4, 4, 4, 2, 1})));
}

void FunctionBuilder::plain_access() {
  const bool writes = dice_.percent(50);
  const Place place = any_place(writes);
  if (!dice_.percent(15)) return writes ? store(place) : void(load(place));
  const Value guard = condition();
  if (writes) return store(place, &guard);
  const Value word = out_.r32("mov.u32", {0});
  out_.only_if(guard, dice_.percent(70));
  out_.emit(fmt::format("ld{}.u{}", place.space, 8 * std::min(place.size_bytes, 4U)),
            {word, operand_of(place)});
  digest(word);
}

void FunctionBuilder::atomic() {
  use(Feature::kAtomic);
  const Value to = pointer(true);
  const Value at = dice_.percent(50) ? index() : out_.r32("mov.u32", {dice_.between(0, 2)});
  const Value address = operand_of(element(to, at, 4));
  draft_.has_stored = true;
  const uint64_t kind = dice_.below(8);
  if (kind < 4) {
    for (int64_t count = dice_.pick({1, 2}); count > 0; --count) {
      out_.emit(fmt::format("red.global.{}",
                            dice_.pick({"add.u32", "add.u32", "max.s32", "xor.b32", "inc.u32"})),
                {address, payload()});
    }
  } else if (kind == 4) {
    out_.emit("red.global.add.f32",
              {address, out_.compute(PtxWriter::kF32, "cvt.rn.f32.s32", {payload()})});
  } else if (kind == 5) {
    digest(dice_.percent(50) ? out_.r32("atom.global.exch.b32", {address, payload()})
                             : out_.r32("atom.global.cas.b32", {address, 1, payload()}));
  } else {
    Value ticket = out_.r32("atom.global.add.u32", {address, 1});
    ticket.varies = ticket.is_loaded = true;
    kind == 6 ? digest(ticket) : scope_.indices.push_back(out_.r32("and.b32", {ticket, 31}));
  }
}

void FunctionBuilder::gather_or_scatter() {
  const bool writes = dice_.percent(45);
  use(writes ? Feature::kScatter : Feature::kGather);
  Value at = load_word();
  if (dice_.percent(40)) at = out_.r32("and.b32", {at, 15});
  scope_.indices.push_back(at);
  const Place place = any_place(writes);
  writes ? store(place) : void(load(place));
  if (dice_.percent(70))
    std::erase_if(scope_.indices, [](const Value& it) { return it.is_loaded; });
}

// No assumption covers these.
void FunctionBuilder::loaded_address() {
  use(Feature::kLoadedAddress);
  const bool writes = dice_.percent(50);
  const Value from = operand_of(element(dice_.pick(scope_.inputs), special("tid.x"), 8));
  const uint64_t kind = dice_.below(5);
  forget_memory();
  Place place{out_.r64(kind < 2 ? "ld.global.u64"
                                : dice_.pick({"ld.global.u8", "ld.global.s8", "ld.global.u32"}),
                       {from}),
              0, 1};
  if (draft_.is_for_ptxas) {
    digest(out_.r32("cvt.u32.u64", {place.base}));
    digest(out_.r32("cvt.u32.u64", {out_.r64("shr.u64", {place.base, 32})}));
  }
  const Value after = out_.new_label();
  if (dice_.percent(60)) {
    const std::string test = fmt::format("setp.{}", dice_.pick({"lt.u", "le.u", "lt.s", "gt.u"}));
    out_.jump_if(dice_.percent(60) ? out_.pred(test + "64", {place.base, dice_.between(1, 12)})
                                   : out_.pred(test + "32", {out_.r32("cvt.u32.u64", {place.base}),
                                                             scalar(Role::kCount)}),
                 false, after);
  }
  const Scope outer = scope_;
  if (kind != 0) place.base = out_.r64("add.s64", {pointer(writes), place.base});
  writes ? store(place) : void(load(place));
  out_.place(after);
  scope_ = outer;
}

// The bytes depend on the low bits of the pointer.
void FunctionBuilder::realigned_access() {
  const bool writes = dice_.percent(50);
  Place place = any_place(writes);
  place.base = dice_.percent(60) ? out_.r64("and.b64", {place.base, dice_.pick({-16, -64})})
                                 : out_.r64("or.b64", {place.base, dice_.pick({16, 48})});
  writes ? store(place) : void(load(place));
}

void FunctionBuilder::symbol_access() {
  use(Feature::kSymbol);
  const bool writes = dice_.percent(45);
  const bool is_constant = !writes && dice_.percent(35);
  const bool is_first = writes == dice_.percent(85);
  Place place{Value::named(is_constant ? "table_c"
                           : is_first  ? "table_a"
                                       : "table_b"),
              0, 4, is_constant ? ".const" : ".global"};
  if (dice_.percent(30)) {
    place.displacement = 4 * dice_.between(0, kTableWords - 1);
  } else {
    place.base = out_.r64("mov.u64", {place.base});
    if (dice_.percent(25)) {
      use(Feature::kGeneric);
      place.base =
          out_.r64(fmt::format("cvta{}.u64", std::exchange(place.space, {})), {place.base});
    }
    const Value at = out_.r32("and.b32", {index(), dice_.pick<int64_t>({kTableWords - 1, 7})});
    place.base = out_.r64("add.s64", {place.base, out_.r64("mul.wide.u32", {at, 4})});
  }
  if (writes) {
    store(place);
    scope_.stored.pop_back();  // A read near it could leave the table.
  } else if (const Value word = steering_load(place); dice_.percent(25)) {
    scope_.indices.push_back(out_.r32("and.b32", {word, 15}));
  }
}

}  // namespace reprise::soundness
