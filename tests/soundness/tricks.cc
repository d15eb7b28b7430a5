// What compilers make of divisions, flags, searches and small tables, and near misses of each.
#include <fmt/core.h>

#include "tests/soundness/function_builder.h"

namespace reprise::soundness {

// A division of 64 bits, with a short cut for operands that have only 32.
Value FunctionBuilder::wide_division(const Value& from) {
  use(Feature::kDivision);
  const Value number = out_.r64(dice_.pick({"cvt.s64.s32", "cvt.u64.u32"}), {from});
  const Value divisor = dice_.percent(50) ? scalar(Role::kWideSize)
                                          : out_.r64(dice_.pick({"cvt.s64.s32", "cvt.u64.u32"}),
                                                     {out_.r32("mov.u32", {small_number()})});
  const Value tested =
      dice_.percent(70) ? out_.r64("or.b64", {number, divisor}) : dice_.pick({number, divisor});
  const Value upper = dice_.percent(50) ? out_.r64("and.b64", {tested, -(int64_t{1} << 32)})
                                        : out_.r64("shr.u64", {tested, 32});
  const std::string operation = dice_.pick({"div", "rem"});
  const Value narrow =
      out_.r32(operation + dice_.pick({".u32", ".u32", ".u32", ".s32"}),
               {out_.r32("cvt.u32.u64", {number}), out_.r32("cvt.u32.u64", {divisor})});
  const Value wide = out_.r64(operation + dice_.pick({".s64", ".u64"}), {number, divisor});
  return out_.r32("cvt.u32.u64", {out_.r64("selp.b64", {out_.r64("cvt.u64.u32", {narrow}), wide,
                                                        out_.pred("setp.eq.s64", {upper, 0})})});
}

Value FunctionBuilder::flagged(const Value& from) {
  switch (dice_.below(4)) {
    case 0: {  // Adds a size to what is negative.
      const Value moved = out_.r32("sub.s32", {from, small_number()});
      const Value sign = out_.r32(dice_.pick({"shr.s32", "shr.s32", "shr.u32"}),
                                  {moved, dice_.pick({31, 31, 31, 2})});
      return out_.r32("add.s32", {moved, out_.r32("and.b32", {sign, scalar(Role::kSize)})});
    }
    case 1: {
      const Value low = out_.r32("add.cc.u32", {from, scalar(Role::kOffset)});
      Value carried = out_.r32("addc.u32", {dice_.pick({from, Value(0)}), 0});
      carried.varies = true;
      carried.is_loaded = low.is_loaded;
      return out_.r32("and.b32", {carried, 63});
    }
    default: {
      const auto flag = [&] {
        const Value left = known_index();
        return out_.r32("selp.u32",
                        {dice_.pick({1, 1, -1}), 0,
                         compare(left, scalar(dice_.pick({Role::kSize, Role::kCount})))});
      };
      const char* operation = dice_.pick({"and.b32", "or.b32", "xor.b32"});
      const Value first = flag();
      const Value other =
          dice_.percent(50) ? flag() : out_.r32("mov.u32", {dice_.pick({1, 2, 3, -1})});
      return out_.r32("add.s32", {from, dice_.percent(50) ? out_.r32(operation, {first, other})
                                                          : out_.r32(operation, {other, first})});
    }
  }
}

// Two signs, or two zeros, in one test.
Value FunctionBuilder::joint_condition() {
  use(Feature::kThreadGuard);
  const Value joint =
      out_.r32(dice_.pick({"or.b32", "or.b32", "and.b32", "xor.b32"}),
               {out_.r32("sub.s32", {known_index(), small_number()}),
                dice_.pick({known_index(), scalar(Role::kStride), scalar(Role::kOffset)})});
  return out_.pred(fmt::format("setp.{}", dice_.pick({"lt.s32", "gt.s32", "ge.s32", "eq.s32",
                                                      "ne.s32", "hi.u32", "ls.u32"})),
                   {joint, dice_.pick({0, 0, -1})});
}

// A position that some iterations replace: by the counter, by a step round a ring, or by a leap.
void FunctionBuilder::search_loop() {
  use(Feature::kIrregularLoop);
  const Scope outer = scope_;
  const Value& count = scalar(Role::kCount);
  Value position =
      out_.r32("mov.u32", {dice_.pick({Value(0), Value(0), Value(-1), known_index()})});
  position.varies = true;
  const Value leap = out_.r32("mov.u32", {dice_.pick({Value(8), Value(6), count})});
  const Value narrow =
      out_.r64("cvt.s64.s32", {scalar(dice_.pick({Role::kOffset, Role::kStride}))});
  counted_loop(dice_.between(0, 1), count, [&](const Value& counter) {
    const Value keys = dice_.pick(scope_.inputs);
    const Value ahead = out_.r32("add.s32", {position, leap});
    const Value key = steering_load(element(
        keys, dice_.pick({counter, counter, position, ahead, out_.r32("cvt.u32.u64", {narrow})}),
        4));
    const Value stepped = out_.r32("add.s32", {position, dice_.between(1, 3)});
    const Value next =
        dice_.pick({counter, out_.r32("sub.s32", {count, counter}), ahead, ahead,
                    out_.r32(dice_.pick({"rem.s32", "rem.u32", "min.s32", "and.b32"}),
                             {stepped, small_number()})});
    out_.emit("selp.b32", {position, next, position,
                           out_.pred("setp.ne.s32", {out_.r32("and.b32", {key, 3}), 0})});
    out_.emit(dice_.pick({"shr.u32", "shr.s32"}), {leap, leap, 1});
    const Value sum = out_.r32("add.s32", {out_.r32("cvt.u32.u64", {narrow}), 1});
    out_.emit(dice_.pick({"cvt.s64.s32", "cvt.u64.u32"}), {narrow, sum});
  });
  scope_ = outer;
  const bool writes = dice_.percent(50);
  const Value base = pointer(writes);
  const Place place = element(base, position, draft_.element_bytes);
  writes ? store(place) : void(load(place));
}

// A search that ends early and otherwise leaves a sentinel, then a test that may rule that out.
void FunctionBuilder::first_match() {
  use(Feature::kIrregularLoop);
  const Value& count = scalar(Role::kCount);
  const int64_t sentinel = dice_.pick({-1, -1, 0, 9});
  Value found = out_.r32("mov.u32", {sentinel});
  found.varies = true;
  const Value done = out_.new_label();
  const Scope outer = scope_;
  scope_.diverges = true;
  counted_loop(0, count, [&](const Value& counter) {
    const Value key = steering_load(element(dice_.pick(scope_.inputs), counter, 4));
    const Value matches = out_.pred("setp.eq.s32", {out_.r32("and.b32", {key, 7}), 0});
    out_.emit("mov.u32", {found, counter});
    out_.jump_if(matches, true, done);
    out_.emit("mov.u32", {found, sentinel});
  });
  out_.place(done);
  scope_ = outer;
  const Value test = out_.pred(dice_.pick({"setp.eq.s32", "setp.ne.s32"}),
                               {found, sentinel + dice_.pick({0, 0, 0, 1})});
  const Value other = dice_.pick({out_.r32("sub.s32", {count, 1}), known_index()});
  const Value position = dice_.percent(50) ? out_.r32("selp.b32", {other, found, test})
                                           : out_.r32("selp.b32", {found, other, test});
  const bool writes = dice_.percent(50);
  const Place place = element(pointer(writes), position, draft_.element_bytes);
  writes ? store(place) : void(load(place));
}

// A computed index picks a pointer from a local array, or a word from a struct of arguments.
void FunctionBuilder::table_lookup() {
  use(Feature::kScratch);
  const auto entry = [&](const Value& table, int64_t entries, int64_t stride_bytes) {
    const Value which =
        out_.r32("rem.u32", {dice_.pick({known_index(), scalar(Role::kCount)}), entries});
    draft_.kernel.has_loaded_index |= which.is_loaded;
    return operand_of(
        {out_.r64("add.s64", {table, out_.r64("mul.wide.u32", {which, stride_bytes})})});
  };
  if (struct_bytes_ >= 12 && dice_.percent(70)) {
    const int64_t stride_bytes = dice_.pick({4, 12});
    const Value members = out_.r64("mov.u64", {Value::named("members")});
    Value word =
        out_.r32("ld.param.u32", {entry(members, struct_bytes_ / stride_bytes, stride_bytes)});
    word.varies = word.is_loaded = true;
    scope_.indices.push_back(out_.r32("and.b32", {word, 15}));
    return plain_access();
  }
  use(Feature::kPointerSelect);
  const bool writes = dice_.percent(50);
  const Value table = new_depot();
  const int64_t entries = dice_.between(2, 4);
  for (int64_t i = 0; i < entries; ++i) {
    out_.emit("st.local.u64", {operand_of({table, 8 * i}),
                               out_.r64("add.s64", {pointer(writes), 16 * dice_.between(0, 2)})});
  }
  if (dice_.percent(20)) out_.emit("st.local.u64", {entry(table, entries, 8), pointer(writes)});
  const Value base = out_.r64("ld.local.u64", {entry(table, entries, 8)});
  const Place place = element(base, index(), draft_.element_bytes);
  writes ? store(place) : void(load(place));
}

}  // namespace reprise::soundness
