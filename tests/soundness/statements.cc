// Control flow, and the choice of what comes next.
#include <fmt/core.h>

#include <utility>

#include "tests/soundness/function_builder.h"

namespace reprise::soundness {
namespace {

constexpr unsigned kMaxDepth = 3;
constexpr unsigned kMaxLoops = 2;

std::string mirrored(const std::string& relation) {
  if (relation[0] == 'l') return "g" + relation.substr(1);
  return relation[0] == 'g' ? "l" + relation.substr(1) : relation;
}

}  // namespace

void FunctionBuilder::statements(int64_t at_least, int64_t at_most) {
  if (nest_) return nest_statement();
  for (int64_t count = dice_.between(at_least, at_most); count > 0; --count) statement();
}

void FunctionBuilder::statement() {
  const bool can_nest = scope_.depth < kMaxDepth;
  const bool can_loop = can_nest && scope_.loops < kMaxLoops;
  const bool is_kernel = call_depth_ == 0;
  const bool can_share = !scope_.diverges && !draft_.may_have_exited;
  struct Choice {
    unsigned weight;
    void (FunctionBuilder::*make)();
  };
  using B = FunctionBuilder;
  const Choice choices[] = {{80, &B::plain_access},
                            {can_nest ? 26U : 0, &B::branch},
                            {6, &B::leave},
                            {can_nest ? 2U : 0, &B::tangle},
                            {can_loop ? 34U : 0, &B::loop},
                            {can_loop ? 5U : 0, &B::unrolled_loop},
                            {can_loop ? 3U : 0, &B::geometric_loop},
                            {can_loop ? 5U : 0, &B::bisection},
                            {can_loop ? 5U : 0, &B::search_loop},
                            {can_loop ? 4U : 0, &B::first_match},
                            {4, &B::table_lookup},
                            {can_nest ? 6U : 0, &B::call},
                            {4, &B::atomic},
                            {8, &B::gather_or_scatter},
                            {3, &B::loaded_address},
                            {2, &B::realigned_access},
                            {6, &B::symbol_access},
                            {7, &B::interleave},
                            {11, &B::read_back},
                            {can_loop ? 4U : 0, &B::read_back_in_loops},
                            {can_nest ? 10U : 0, &B::write_then_read_nest},
                            {scope_.diverges ? 0 : 10U, &B::read_across_barrier},
                            {can_share ? 12U : 0, &B::exchange_in_shared},
                            {can_share ? 4U : 0, &B::ticket_in_shared},
                            {scope_.diverges ? 0 : 5U, &B::race_in_shared},
                            {2, &B::local_array},
                            {4, &B::local_fields},
                            {is_kernel ? 3U : 0, &B::async_copy}};
  if (dice_.percent(1)) digest(scheduling_value());
  if (dice_.percent(1)) scope_.indices.push_back(out_.r32("and.b32", {scheduling_value(), 7}));
  unsigned total = 0;
  for (const Choice& choice : choices) total += choice.weight;
  uint64_t roll = dice_.below(total);
  for (const Choice& choice : choices) {
    if (roll < choice.weight) return (this->*choice.make)();
    roll -= choice.weight;
  }
}

void FunctionBuilder::branch() {
  const Value test = condition();
  const Scope outer = scope_;
  const auto arm = [&] {
    scope_.diverges |= test.varies;
    ++scope_.depth;
    statements(1, 2);
    scope_ = outer;
  };
  const Value other = out_.new_label();
  const Value joined = out_.new_label();
  out_.jump_if(test, false, other);
  arm();
  const bool has_else = dice_.percent(35);
  if (has_else) out_.emit("bra", {joined});
  out_.place(other);
  if (has_else) arm();
  out_.place(joined);
}

void FunctionBuilder::leave() {
  const Value test = condition();
  draft_.may_have_exited = true;
  if (dice_.percent(70)) return out_.jump_if(test, false, end_);
  keep_loads();
  out_.only_if(test, false);
  out_.emit(dice_.percent(85) ? "exit" : "trap");
}

// A jump table, or a loop with two entries.
void FunctionBuilder::tangle() {
  use(Feature::kTangledFlow);
  const Value first = out_.new_label();
  const Value second = out_.new_label();
  const Value counter = out_.r32("and.b32", {known_index(), 1});
  const bool loops = dice_.percent(50);
  if (loops || dice_.percent(50)) {
    out_.jump_if(condition(), true, second);
  } else {
    const Value table = out_.new_label();
    out_.line(fmt::format("{}: .branchtargets {}, {};", table.text, first.text, second.text));
    out_.emit("brx.idx", {counter, table});
  }
  scope_.indices.push_back(counter);
  scope_.indices.back().varies = true;
  const Scope outer = scope_;
  for (const Value& label : {first, second}) {
    out_.place(label);
    plain_access();
    scope_ = outer;
  }
  if (!loops) return;
  out_.emit("add.s32", {counter, counter, 1});
  out_.jump_if(out_.pred("setp.lt.s32", {counter, 3}), true, first);
}

FunctionBuilder::Range FunctionBuilder::any_range() {
  const Value& size = scalar(Role::kSize);
  const Value& count = scalar(Role::kCount);
  switch (dice_.below(12)) {
    case 0:
    case 1:
      use(Feature::kGridStrideLoop);
      return {global_index('x'), grid_threads(), size};
    case 2:
      return {special("tid.x"), special("ntid.x"), size, dice_.pick({"lt", "le"})};
    case 3:
      use(Feature::kNegativeStride);
      return {count, -dice_.pick({1, 1, 2}), dice_.between(-1, 1), dice_.pick({"gt", "ge", "ne"})};
    case 4: {  // A chunk for each thread.
      const Value start = out_.r32("mul.lo.s32", {known_index(), count});
      const Value end = out_.r32("add.s32", {start, count});
      return {start, 1, dice_.percent(50) ? end : out_.r32("min.s32", {end, size})};
    }
    case 5:
      use(Feature::kWrapAround);
      return {scalar(Role::kOffset), dice_.between(1, 3),
              out_.r32("add.s32", {scalar(Role::kOffset), count}), dice_.pick({"lt", "le", "ne"})};
    case 6:
      return {0, scalar(Role::kStride), out_.r32("mul.lo.s32", {count, scalar(Role::kStride)}),
              dice_.pick({"ne", "lt", "gt"})};
    case 7:  // A triangle.
      return {0, 1, out_.r32("and.b32", {known_index(), 7}), dice_.pick({"lt", "le"})};
    case 8:  // A row of a sparse matrix.
      use(Feature::kIrregularLoop);
      return {dice_.percent(50) ? out_.r32("and.b32", {load_word(), 7}) : Value(0), 1,
              out_.r32("and.b32", {load_word(), 15})};
    default:
      return {dice_.pick({0, 0, 1}), dice_.pick({1, 1, 1, 2, 3}), small_number(),
              dice_.pick({"lt", "lt", "le"})};
  }
}

void FunctionBuilder::loop_body(const Value& counter, const Value& next, const Value& done) {
  if (++scope_.loops > 1) use(Feature::kNestedLoop);
  ++scope_.depth;
  scope_.diverges |= counter.varies;
  scope_.indices.push_back(counter);
  const bool skips = dice_.percent(20);
  const auto skip = [&] {
    use(Feature::kIrregularLoop);
    const Value test = condition();
    out_.jump_if(test, false, dice_.percent(60) ? done : next);
  };
  // Threads that leave early do not come to a barrier of the next iteration either.
  scope_.diverges |= skips;
  draft_.may_have_exited = true;
  const bool skips_first = dice_.percent(50);
  if (skips && skips_first) skip();
  statements(1, 2);
  if (skips && !skips_first) skip();
}

// They move along with a loop's counter, perhaps only in some iterations.
void FunctionBuilder::advance(const Value& follower, const Value* cursor, const Value& counter) {
  const Value stride = dice_.percent(50) ? scalar(Role::kStride) : small_number();
  const Value moved = out_.new_label();
  const Scope outer = scope_;
  if (dice_.percent(25)) {
    const Value is_odd = out_.pred("setp.ne.s32", {out_.r32("and.b32", {counter, 1}), 0});
    out_.jump_if(dice_.percent(50) ? is_odd : condition(), false, moved);
  }
  const uint64_t kind = dice_.below(8);
  if (kind == 0) {
    out_.emit("add.s32", {follower, counter, stride});
  } else if (kind == 1) {
    out_.emit("cvt.s32.s8", {follower, out_.r32("add.s32", {follower, stride})});
  } else {
    out_.emit("add.s32", {follower, follower, kind == 2 ? counter : stride});
  }
  if (cursor != nullptr) out_.emit("add.s64", {*cursor, *cursor, dice_.pick({16, 16, 32, -16})});
  out_.place(moved);
  scope_ = outer;
}

void FunctionBuilder::loop() {
  Range range = any_range();
  const bool is_wide = dice_.percent(15);
  // ptxas ends a loop at zero that counts down while an unsigned number is at least that.
  const bool is_signed = dice_.percent(75) || (draft_.is_for_ptxas && range.relation == "ge");
  const std::string type = fmt::format("{}{}", is_signed ? 's' : 'u', is_wide ? 64 : 32);
  for (Value* part : {&range.start, &range.step, &range.bound}) {
    *part = out_.r32("mov.u32", {*part});
    if (is_wide) *part = out_.r64("cvt.s64.s32", {*part});
  }
  Value counter =
      out_.compute(is_wide ? PtxWriter::k64 : PtxWriter::k32, "mov." + type, {range.start});
  counter.varies |= range.bound.varies;
  counter.is_loaded |= range.bound.is_loaded;
  const auto narrowed = [&] { return is_wide ? out_.r32("cvt.u32.u64", {counter}) : counter; };
  const auto goes_on = [&](const Value& at) {
    if (dice_.percent(75))
      return out_.pred("setp." + range.relation + "." + type, {at, range.bound});
    return out_.pred("setp." + mirrored(range.relation) + "." + type, {range.bound, at});
  };

  Value follower = out_.r32("mov.u32", {known_index()});
  follower.varies = true;
  follower.is_loaded |= counter.is_loaded;
  std::vector<Value>& pointers = dice_.percent(50) ? scope_.inputs : scope_.outputs;
  const Value cursor = out_.r64("mov.u64", {pointers[0]});
  const Scope outer = scope_;
  const bool has_cursor = dice_.percent(20);
  if (has_cursor) pointers = {cursor};
  draft_.kernel.has_loaded_index |= has_cursor && counter.is_loaded;
  if (dice_.percent(25)) scope_.indices.push_back(follower);

  const std::array labels{out_.new_label(), out_.new_label(), out_.new_label()};
  const auto& [top, next, done] = labels;
  enum Form { kTestAtBoth, kTestAtTop, kTestAtBottom, kTestOldAtBottom };
  const Form form = dice_.pick({kTestAtBoth, kTestAtBoth, kTestAtBoth, kTestAtTop, kTestAtTop,
                                kTestAtBottom, kTestOldAtBottom});
  if (form == kTestAtBoth) out_.jump_if(goes_on(counter), false, done);
  out_.place(top);
  if (form == kTestAtTop) out_.jump_if(goes_on(counter), false, done);
  loop_body(narrowed(), next, done);
  scope_ = outer;
  out_.place(next);
  advance(follower, has_cursor ? &cursor : nullptr, narrowed());
  const Value old =
      out_.compute(is_wide ? PtxWriter::k64 : PtxWriter::k32, "mov." + type, {counter});
  out_.emit("add." + type, {counter, counter, range.step});
  if (form != kTestAtTop) out_.only_if(goes_on(form == kTestOldAtBottom ? old : counter));
  out_.emit("bra", {top});
  out_.place(done);
  if (dice_.percent(20)) {
    scope_.indices.push_back(dice_.percent(50) ? narrowed() : follower);
    scope_.indices.back().varies = true;
  }
}

// As nvcc unrolls: by four while four remain, then one at a time, counting down to zero.
void FunctionBuilder::unrolled_loop() {
  use(Feature::kUnrolledLoop);
  const bool writes = dice_.percent(50);
  const Value count = scalar(dice_.pick({Role::kCount, Role::kCount, Role::kSize}));
  const Value base = pointer(writes);
  const Value first =
      out_.r32("mul.lo.s32", {dice_.pick({known_index(), special("ctaid.x")}), count});
  const Place cursor = element(base, first, draft_.element_bytes);
  const int64_t step_bytes = dice_.pick({1, 1, 1, 2, -1}) * int64_t{cursor.size_bytes};
  const Scope outer = scope_;
  const Value done = out_.new_label();
  out_.jump_if(out_.pred("setp.lt.s32", {count, 1}), true, done);
  const Value rest = out_.r32("and.b32", {count, 3});
  for (const int64_t factor : {4, 1}) {
    const Value top = out_.new_label();
    const Value after = out_.new_label();
    const Value left = factor == 1 ? rest : out_.r32("sub.s32", {count, rest});
    out_.jump_if(factor == 1 ? out_.pred("setp.eq.s32", {rest, 0})
                             : out_.pred("setp.lt.u32", {out_.r32("add.s32", {count, -1}), 3}),
                 true, after);
    out_.place(top);
    for (int64_t copy = 0; copy < factor; ++copy) {
      const Place place{cursor.base, copy * step_bytes, cursor.size_bytes};
      writes ? store(place) : void(load(place));
    }
    out_.emit("add.s64", {cursor.base, cursor.base, factor * step_bytes});
    out_.emit("add.s32", {left, left, -factor});
    out_.jump_if(out_.pred("setp.ne.s32", {left, 0}), true, top);
    out_.place(after);
  }
  out_.place(done);
  scope_ = outer;
}

// The counter doubles or halves, and an input and an output may change places each time.
void FunctionBuilder::geometric_loop() {
  use(Feature::kIrregularLoop);
  const bool doubles = dice_.percent(50);
  const Value limit = dice_.pick({special("ntid.x"), scalar(Role::kCount), scalar(Role::kSize)});
  const Value counter = out_.r32(
      "mov.u32", {doubles ? dice_.pick({Value(1), Value(1), scalar(Role::kStride)}) : limit});
  const Scope outer = scope_;
  const bool swaps = dice_.percent(25);
  const std::array pair{out_.r64("mov.u64", {scope_.inputs[0]}),
                        out_.r64("mov.u64", {scope_.outputs[0]})};
  scope_.inputs[0] = pair[0];
  scope_.outputs[0] = pair[1];
  const std::array labels{out_.new_label(), out_.new_label(), out_.new_label()};
  const auto& [top, next, done] = labels;
  out_.place(top);
  loop_body(counter, next, done);
  scope_ = outer;
  out_.place(next);
  if (swaps) {
    const Value kept = out_.r64("mov.u64", {pair[0]});
    out_.emit("mov.u64", {pair[0], pair[1]});
    out_.emit("mov.u64", {pair[1], kept});
  }
  if (dice_.percent(70)) {
    out_.emit(doubles ? "shl.b32" : dice_.pick({"shr.u32", "shr.s32"}), {counter, counter, 1});
  } else {
    out_.emit(doubles ? "mul.lo.s32" : "div.s32", {counter, counter, dice_.pick({2, 3, -2})});
  }
  out_.jump_if(
      doubles ? out_.pred("setp.lt.s32", {counter, limit}) : out_.pred("setp.gt.s32", {counter, 0}),
      true, top);
  out_.place(done);
}

// A binary search, or something that only looks like one.
void FunctionBuilder::bisection() {
  use(Feature::kIrregularLoop);
  const char sign = dice_.pick({'s', 's', 'u'});
  const std::string test = fmt::format("setp.{}.{}32", dice_.pick({"lt", "lt", "le"}), sign);
  const Value start =
      dice_.pick({Value(0), Value(0), scalar(Role::kStride), scalar(Role::kOffset)});
  Value low = out_.r32("mov.u32", {start});
  Value high = out_.r32("add.s32", {low, scalar(dice_.pick({Role::kSize, Role::kCount}))});
  low.varies = high.varies = true;
  const std::array labels{out_.new_label(), out_.new_label()};
  const auto& [top, done] = labels;
  if (dice_.percent(85)) out_.jump_if(out_.pred(test, {low, high}), false, done);
  out_.place(top);
  const bool halves_width = dice_.percent(40);
  Value middle = out_.r32(halves_width ? "sub.s32" : "add.s32", {high, low});
  if (dice_.percent(10)) middle = out_.r32("add.s32", {middle, 1});
  if (dice_.percent(25)) middle = out_.r32("add.s32", {middle, out_.r32("shr.u32", {middle, 31})});
  middle = dice_.percent(80) ? out_.r32(dice_.pick({"shr.s32", "shr.u32"}), {middle, 1})
                             : out_.r32(fmt::format("div.{}32", sign), {middle, 2});
  if (halves_width) middle = out_.r32("add.s32", {low, middle});
  const Value keys = dice_.pick(scope_.inputs);
  const Value key =
      steering_load(element(keys, dice_.pick({middle, middle, middle, low, high}), 4));
  const Value goes_up = out_.pred(
      "setp.eq.s32", {out_.r32("and.b32", {out_.r32("xor.b32", {key, known_index()}), 1}), 0});
  out_.emit("selp.b32",
            {low, out_.r32("add.s32", {middle, dice_.pick({1, 1, 1, 1, 2})}), low, goes_up});
  out_.emit("selp.b32",
            {high, high, out_.r32("add.s32", {middle, dice_.pick({0, 0, -1, -1, -2})}), goes_up});
  out_.jump_if(out_.pred(test, {low, high}), true, top);
  out_.place(done);
  if (dice_.percent(60)) scope_.indices.push_back(dice_.pick({low, high}));
}

}  // namespace reprise::soundness
