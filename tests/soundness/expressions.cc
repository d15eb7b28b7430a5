// Indices and conditions. An index is a register of 32 bits.
#include <fmt/core.h>

#include <bit>

#include "tests/soundness/function_builder.h"

namespace reprise::soundness {

Value FunctionBuilder::special(std::string_view name) {
  const bool varies = !name.starts_with('n') && !name.starts_with("ctaid");
  return out_.r32("mov.u32", {Value::named(fmt::format("%{}", name), varies)});
}

Value FunctionBuilder::global_index(char axis) {
  const auto along = [&](const char* name) { return special(fmt::format("{}.{}", name, axis)); };
  if (dice_.percent(80))
    return out_.r32("mad.lo.s32", {along("ctaid"), along("ntid"), along("tid")});
  return out_.r32("add.s32",
                  {along("tid"), out_.r32("mul.lo.s32", {along("ntid"), along("ctaid")})});
}

Value FunctionBuilder::grid_threads() {
  return out_.r32("mul.lo.s32", {special("ntid.x"), special("nctaid.x")});
}

Value FunctionBuilder::thread_in_block() {
  const Value row = out_.r32("mad.lo.s32", {special("tid.z"), special("ntid.y"), special("tid.y")});
  return out_.r32("mad.lo.s32", {row, special("ntid.x"), special("tid.x")});
}

Value FunctionBuilder::block_threads() {
  const Value rows = out_.r32("mul.lo.s32", {special("ntid.z"), special("ntid.y")});
  return out_.r32("mul.lo.s32", {rows, special("ntid.x")});
}

Value FunctionBuilder::known_index() {
  return dice_.percent(60) ? scope_.indices.back() : dice_.pick(scope_.indices);
}

Value FunctionBuilder::small_number() {
  return dice_.percent(50) ? scalar(Role::kCount) : Value(dice_.between(1, 8));
}

Value FunctionBuilder::index() {
  Value value = known_index();
  for (unsigned chance = 55; dice_.percent(chance); chance = 35) {
    using B = FunctionBuilder;
    const auto change =
        dice_.pick({&B::affine, &B::affine, &B::affine, &B::affine, &B::affine, &B::divided,
                    &B::divided, &B::wrapped, &B::clamped, &B::twiddled, &B::affine, &B::affine,
                    &B::by_reciprocal, &B::repacked, &B::affine, &B::wide_division, &B::flagged});
    value = (this->*change)(value);
    if (dice_.percent(20)) scope_.indices.push_back(value);
  }
  return value;
}

Value FunctionBuilder::affine(const Value& from) {
  switch (dice_.below(9)) {
    case 0:
      return out_.r32("add.s32", {from, dice_.between(-3, 4)});
    case 1:
      return out_.r32("add.s32", {from, scalar(dice_.pick({Role::kSize, Role::kCount}))});
    case 2:
      use(Feature::kNegativeStride);
      return out_.r32("add.s32", {scalar(Role::kSize), out_.r32("not.b32", {from})});
    case 3:
      use(Feature::kNegativeStride);
      return out_.r32("mul.lo.s32", {from, scalar(Role::kStride)});
    case 4:
      use(Feature::kInterleaved);
      return out_.r32("mad.lo.s32", {from, dice_.between(2, 5), dice_.between(0, 2)});
    case 5:
      use(Feature::kInterleaved);
      return out_.r32("or.b32",
                      {out_.r32("shl.b32", {from, dice_.between(1, 2)}), dice_.between(0, 3)});
    case 6:
      use(Feature::kNegativeStride);
      return out_.r32("sub.s32", {dice_.pick(scope_.indices), from});
    case 7:
      return out_.r32("mad.lo.s32", {dice_.pick(scope_.indices), small_number(), from});
    default:
      return out_.r32("mad.lo.s32", {from, small_number(), dice_.pick(scope_.indices)});
  }
}

Value FunctionBuilder::divided(const Value& from) {
  use(Feature::kDivision);
  const char sign = dice_.pick({'s', 's', 'u'});
  const auto op = [&](const char* name, Operands sources) {
    return out_.r32(fmt::format("{}.{}32", name, sign), sources);
  };
  const Value by =
      dice_.percent(80) ? small_number() : scalar(dice_.pick({Role::kSize, Role::kStride}));
  switch (dice_.below(8)) {
    case 0:
      return op("div", {from, by});
    case 1:
      return op("rem", {from, by});
    case 2:
      return op("shr", {from, dice_.between(0, 5)});
    case 3:
      return out_.r32("and.b32", {from, dice_.pick({1, 3, 7, 31, -2, -4, -32, 6})});
    case 4: {  // By 3, 5 or 7, as compilers divide.
      const Value high = op("mul.hi", {from, dice_.pick({1431655766, 858993460, 613566757})});
      return out_.r32("add.s32", {high, out_.r32("shr.u32", {high, 31})});
    }
    default: {  // To a row and a column, and back with another width.
      const Value row = op("div", {from, by});
      const Value column = dice_.percent(50)
                               ? op("rem", {from, by})
                               : out_.r32("sub.s32", {from, out_.r32("mul.lo.s32", {row, by})});
      const Value width = dice_.percent(40) ? by : small_number();
      return dice_.percent(70) ? out_.r32("mad.lo.s32", {row, width, column})
                               : out_.r32("mad.lo.s32", {column, width, row});
    }
  }
}

// Division by a constant as compilers do it, in 32 or 64 bits, now and then with a wrong
// multiplier.
Value FunctionBuilder::by_reciprocal(const Value& from) {
  use(Feature::kDivision);
  __extension__ using Wide = unsigned __int128;
  const int64_t divisor = dice_.pick({3, 5, 6, 7, 10, 12});
  const bool is_signed = dice_.percent(50);
  const int bits = dice_.pick({32, 64});
  const bool is_full = dice_.percent(40);  // The multiplier has one bit more than its type.
  const int shift = std::bit_width<uint64_t>(divisor) - 1 - is_signed + is_full;
  const Wide multiplier =
      (Wide{1} << (bits + shift)) / divisor + dice_.pick({1, 1, 1, 1, 0, 1 << 28});
  const auto op = [&](const char* name, Operands sources) {
    return out_.compute(bits == 64 ? PtxWriter::k64 : PtxWriter::k32,
                        fmt::format("{}.{}{}", name, is_signed ? 's' : 'u', bits), sources);
  };
  const Value number =
      bits == 32 ? from : out_.r64(dice_.pick({"cvt.s64.s32", "cvt.u64.u32"}), {from});
  Value high = op("mul.hi", {number, bits == 64 ? static_cast<int64_t>(multiplier)
                                                : static_cast<int32_t>(multiplier)});
  if (is_full)
    high = op("add", {high, is_signed ? number : op("shr", {op("sub", {number, high}), 1})});
  Value result = op("shr", {high, shift - (is_full && !is_signed)});
  if (is_signed) result = op("sub", {result, op("shr", {high, bits - 1})});
  if (dice_.percent(50)) result = op("sub", {number, op("mul.lo", {result, divisor})});
  return bits == 32 ? result : out_.r32("cvt.u32.u64", {result});
}

Value FunctionBuilder::repacked(const Value& from) {
  if (dice_.percent(40)) {
    return out_.r32("bfi.b32", {from, dice_.pick({known_index(), Value(0)}), dice_.between(0, 3),
                                dice_.between(0, 6)});
  }
  const auto pair_of = [](const Value& low, const Value& high) {
    return Value::named("{" + low.text + ", " + high.text + "}");
  };
  const Value other = known_index();
  Value whole = out_.r64("mov.b64", {pair_of(from, other)});
  if (dice_.percent(50)) {
    whole =
        out_.r64(dice_.pick({"add.s64", "sub.s64", "xor.b64"}), {whole, scalar(Role::kWideSize)});
  }
  std::array halves{out_.fresh(PtxWriter::k32), out_.fresh(PtxWriter::k32)};
  out_.emit("mov.b64", {pair_of(halves[0], halves[1]), whole});
  Value& half = halves[dice_.below(2)];
  half.varies = true;
  half.is_loaded = from.is_loaded || other.is_loaded;
  return half;
}

Value FunctionBuilder::wrapped(const Value& from) {
  use(Feature::kWrapAround);
  Value moved = out_.r32("add.s32", {from, scalar(Role::kOffset)});
  switch (dice_.below(7)) {
    case 0:
      return out_.r32(dice_.pick({"cvt.s32.s8", "cvt.u32.u8", "cvt.s32.s16", "cvt.u32.u16"}),
                      {moved});
    case 1: {
      const Value half = out_.r16("cvt.u16.u32", {moved});
      return out_.r32(dice_.pick({"cvt.s32.s16", "cvt.u32.u16"}),
                      {out_.r16(dice_.pick({"add.s16", "mul.lo.s16", "div.s16", "shr.u16"}),
                                {half, dice_.between(1, 5)})});
    }
    case 2:  // Only the low bits of the factor matter, after a second multiplication.
      return out_.r32("mul.lo.s32", {out_.r32("mul.lo.s32", {from, (1 << 30) + 1}), 4});
    case 3:
      return out_.r32(
          "cvt.u32.u64",
          {out_.r64("add.s64", {out_.r64("cvt.s64.s32", {moved}), scalar(Role::kWideSize)})});
    default:
      return moved;
  }
}

Value FunctionBuilder::clamped(const Value& from) {
  switch (dice_.below(5)) {
    case 0:
      return out_.r32(dice_.pick({"min.s32", "min.u32"}),
                      {from, out_.r32("add.s32", {scalar(Role::kSize), -1})});
    case 1:
      return out_.r32("max.s32", {out_.r32("add.s32", {from, -dice_.between(1, 3)}), 0});
    case 2: {
      const Value moved = out_.r32("sub.s32", {from, small_number()});
      // ptxas takes a magnitude never to be negative, as that of the least number is.
      return out_.r32("abs.s32", {draft_.is_for_ptxas ? out_.r32("or.b32", {moved, 1}) : moved});
    }
    default:
      return chosen(PtxWriter::k32, from, affine(from));
  }
}

// Operations that are seldom affine. Most results are brought back into a small range.
Value FunctionBuilder::twiddled(const Value& from) {
  const Value other = dice_.percent(50)
                          ? known_index()
                          : scalar(dice_.pick({Role::kOffset, Role::kStride, Role::kCount}));
  Value value;
  switch (dice_.below(9)) {
    case 0:
      return out_.r32(dice_.pick({"xor.b32", "or.b32", "and.b32"}), {from, small_number()});
    case 1:
      return out_.r32(dice_.pick({"bfe.u32", "bfe.s32"}),
                      {from, dice_.pick({0, 1, 3, 30}), dice_.between(0, 5)});
    case 2:
      return special("laneid");
    case 3:
      value = out_.r32(dice_.pick({"shl.b32", "shr.s32", "shr.u32"}), {from, other});
      break;
    case 4:
      value =
          out_.r32(dice_.pick({"popc.b32", "clz.b32", "brev.b32", "neg.s32", "cnot.b32"}), {from});
      break;
    case 5:
      value = out_.r32(dice_.pick({"mad.hi.s32", "mad24.lo.s32", "sad.u32", "shf.l.wrap.b32",
                                   "shf.r.clamp.b32", "prmt.b32"}),
                       {from, other, small_number()});
      break;
    case 6:
      value = out_.r32("cvt.rzi.s32.f32",
                       {out_.compute(PtxWriter::kF32, "mul.f32",
                                     {out_.compute(PtxWriter::kF32, "cvt.rn.f32.s32", {from}),
                                      scalar(Role::kFloat)})});
      break;
    default: {
      const std::string_view name =
          dice_.pick({"mul.lo.s32", "mul.hi.s32", "mul.hi.u32", "mul24.lo.s32", "add.sat.s32",
                      "xor.b32", "or.b32", "and.b32", "div.s32", "rem.s32", "rem.u32", "max.u32"});
      // A compiler that sees a divisor to be zero may give any result.
      const bool divides = name.starts_with("div") || name.starts_with("rem");
      value = out_.r32(
          name, {from, divides && draft_.is_for_ptxas ? out_.r32("or.b32", {other, 1}) : other});
    }
  }
  if (dice_.percent(25)) return value;
  return dice_.percent(50) ? out_.r32("and.b32", {value, 63}) : out_.r32("rem.s32", {value, 23});
}

// By a select, a guarded move or a branch.
Value FunctionBuilder::chosen(PtxWriter::Bank bank, const Value& first, const Value& second) {
  const Value test = condition();
  const std::string type = bank == PtxWriter::k64 ? ".b64" : ".b32";
  if (dice_.percent(50)) return out_.compute(bank, "selp" + type, {first, second, test});
  Value result = out_.compute(bank, "mov" + type, {second});
  const Value joined = out_.new_label();
  dice_.percent(50) ? out_.only_if(test) : out_.jump_if(test, false, joined);
  out_.emit("mov" + type, {result, first});
  out_.place(joined);
  result.varies |= first.varies || test.varies;
  result.is_loaded |= first.is_loaded;
  return result;
}

Value FunctionBuilder::scheduling_value() {
  use(Feature::kScheduling);
  if (dice_.percent(70)) return special(dice_.pick({"clock", "smid", "globaltimer_lo"}));
  const Value time = Value::named(dice_.pick({"%clock64", "%globaltimer"}), true);
  return out_.r32("cvt.u32.u64", {out_.r64("mov.u64", {time})});
}

Value FunctionBuilder::compare(const Value& left, const Value& right) {
  const char* relation = dice_.pick({"lt", "lt", "lt", "le", "gt", "ge", "eq", "ne"});
  const char sign = dice_.pick({'s', 's', 'u'});
  if (dice_.percent(85))
    return out_.pred(fmt::format("setp.{}.{}32", relation, sign), {left, right});
  if (dice_.percent(25)) {
    return out_.pred(fmt::format("setp.{}.{}16", relation, sign),
                     {out_.r16("cvt.u16.u32", {left}), out_.r16("cvt.u16.u32", {right})});
  }
  const Value wide = out_.r64(dice_.pick({"cvt.s64.s32", "cvt.u64.u32"}), {left});
  return out_.pred(fmt::format("setp.{}.{}64", relation, sign), {wide, scalar(Role::kWideSize)});
}

Value FunctionBuilder::float_condition() {
  use(Feature::kFloatGuard);
  const char* relation = dice_.pick({"eq", "eq", "neu", "neu", "ne", "equ", "lt", "le", "gt", "ge",
                                     "ltu", "leu", "gtu", "geu", "num", "nan"});
  if (dice_.percent(25)) {
    const Value widened = out_.compute(PtxWriter::kF64, "cvt.f64.f32", {scalar(Role::kFloat)});
    const Value zero = Value::named("0d0000000000000000");
    return out_.pred(
        fmt::format("setp.{}.f64", relation),
        {dice_.pick({scalar(Role::kDouble), widened}), dice_.pick({zero, zero, widened})});
  }
  Value value = scalar(Role::kFloat);
  if (dice_.percent(15))
    value = out_.compute(PtxWriter::kF32, dice_.pick({"abs.f32", "neg.f32"}), {value});
  const Value constant = Value::named(
      dice_.pick({"0f00000000", "0f00000000", "0f80000000", "0f3F800000", "0f00000001"}));
  const std::string mnemonic =
      fmt::format("setp.{}{}.f32", relation, dice_.percent(25) ? ".ftz" : "");
  return dice_.percent(75) ? out_.pred(mnemonic, {value, constant})
                           : out_.pred(mnemonic, {constant, value});
}

Value FunctionBuilder::simple_condition() {
  const uint64_t kind = dice_.below(20);
  if (kind < 3) return float_condition();
  if (kind < 5) {
    use(Feature::kDataGuard);
    return out_.pred("setp.ne.s32", {out_.r32("and.b32", {load_word(), dice_.pick({1, 2, 3})}), 0});
  }
  if (kind < 9) {
    use(Feature::kArgumentGuard);
    return compare(
        scalar(dice_.pick({Role::kFlag, Role::kFlag, Role::kSize, Role::kCount, Role::kStride})),
        out_.r32("mov.u32", {dice_.pick({0, 0, 1, 3})}));
  }
  if (kind == 9 && dice_.percent(40)) {
    return out_.pred("setp.eq.s32",
                     {out_.r32("and.b32", {scheduling_value(), dice_.pick({1, 1024})}), 0});
  }
  if (kind == 9 && dice_.percent(50))
    return out_.pred("setp.ne.u64", {pointer(dice_.percent(50)), 0});
  if (kind == 9)
    return out_.pred(dice_.pick({"setp.ne.u64", "setp.lt.u64"}),
                     {scope_.inputs[0], scope_.outputs[0]});
  use(Feature::kThreadGuard);
  if (kind < 12) {  // The first or the last thread.
    const Value last =
        out_.r32("add.s32", {dice_.percent(50) ? scalar(Role::kSize) : grid_threads(), -1});
    return out_.pred("setp.eq.s32", {known_index(), dice_.pick({last, Value(0)})});
  }
  if (dice_.percent(15)) return joint_condition();
  const Value left = index();
  if (kind < 14) return compare(left, known_index());
  return compare(
      left,
      scalar(dice_.pick({Role::kSize, Role::kSize, Role::kSize, Role::kCount, Role::kOffset})));
}

Value FunctionBuilder::condition() {
  Value first = simple_condition();
  if (dice_.percent(75)) return first;
  if (dice_.percent(15)) return out_.pred("not.pred", {first});
  const char* join = dice_.pick({"and", "and", "or", "or", "xor"});
  if (dice_.percent(70))
    return out_.pred(fmt::format("{}.pred", join), {first, simple_condition()});
  // The comparison and its opposite, each joined with the first condition.
  const std::array results{out_.fresh(PtxWriter::kPredicate), out_.fresh(PtxWriter::kPredicate)};
  if (dice_.percent(30)) first.text = "!" + first.text;
  out_.emit(fmt::format("setp.lt.{}.s32", join),
            {Value::named(results[0].text + "|" + results[1].text), known_index(),
             scalar(Role::kSize), first});
  return Value::named(results[dice_.below(2)].text, true);
}

}  // namespace reprise::soundness
