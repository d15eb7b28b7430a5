// Patterns of several accesses that the analysis reasons about, each as it should be and as a near
// miss: off by one, under another guard, or without its barrier.
#include <utility>

#include "tests/soundness/function_builder.h"

namespace reprise::soundness {

// Reads some members of each record in one buffer, and writes one.
void FunctionBuilder::interleave() {
  use(Feature::kInterleaved);
  const Value records = pointer(true);
  const Value width = dice_.percent(70) ? Value(dice_.between(2, 6))
                                        : scalar(dice_.pick({Role::kCount, Role::kStride}));
  const Value record = known_index();
  Place place = element(records, out_.r32("mul.lo.s32", {record, width}), draft_.element_bytes);
  const int64_t written = dice_.between(0, 2);
  for (int64_t reads = dice_.between(1, 2); reads > 0; --reads) {
    const int64_t member = written + dice_.pick({1, 1, 1, -1, -1, 2, 3, 0});
    load({place.base, member * place.size_bytes, place.size_bytes});
  }
  if (dice_.percent(25)) {
    place = element(records, out_.r32("mul.lo.s32", {record, small_number()}), place.size_bytes);
  }
  store({place.base, written * place.size_bytes, place.size_bytes});
}

void FunctionBuilder::read_back() {
  use(Feature::kReadBack);
  const bool is_old = !scope_.stored.empty() && dice_.percent(50);
  Place place = is_old ? dice_.pick(scope_.stored) : any_place(true);
  const Value guard = condition();
  const bool is_guarded = dice_.percent(40);
  if (!is_old) {
    const bool is_partial = place.size_bytes > 1 && dice_.percent(15);
    store({place.base, place.displacement, place.size_bytes / (is_partial ? 2 : 1), place.space},
          is_guarded ? &guard : nullptr);
  }
  if (dice_.percent(30)) plain_access();
  if (dice_.percent(12)) place.displacement += dice_.pick({-1, 1}) * int64_t{place.size_bytes};
  if (place.size_bytes > 1 && dice_.percent(15)) {
    place.size_bytes /= 2;
    place.displacement += dice_.between(0, 2) * place.size_bytes;
  }
  const Scope outer = scope_;
  const Value after = out_.new_label();
  if (is_guarded && dice_.percent(70))
    out_.jump_if(dice_.percent(70) ? guard : condition(), false, after);
  const Value word = steering_load(place);
  if (dice_.percent(15)) scope_.indices.push_back(out_.r32("and.b32", {word, 7}));
  if (dice_.percent(60)) store(dice_.percent(70) ? place : any_place(true));
  out_.place(after);
  scope_ = outer;
}

// As a softmax does: one loop fills a row, and the next reads it, or the same one a step behind.
void FunctionBuilder::read_back_in_loops() {
  use(Feature::kReadBack);
  const Value& count = scalar(Role::kCount);
  const Value rows = pointer(true);
  const Value first = out_.r32("mul.lo.s32", {known_index(), count});
  const auto cell = [&](const Value& column, int64_t shift) {
    Place place = element(rows, out_.r32("add.s32", {first, column}), draft_.element_bytes);
    place.displacement = shift * place.size_bytes;
    return place;
  };
  const auto nearly = [&](const Value& exact) {
    return dice_.percent(80) ? exact : out_.r32("add.s32", {exact, dice_.pick({-1, 1})});
  };
  const Scope outer = scope_;
  const bool looks_behind = dice_.percent(25);
  if (looks_behind && dice_.percent(70)) store(cell(-1, 0));
  const Value start = nearly(0);
  counted_loop(start, nearly(count), [&](const Value& column) {
    scope_.indices.push_back(column);
    if (looks_behind) load(cell(column, dice_.pick({-1, -1, -2, 0, 1})));
    const Place place = cell(column, 0);
    const Value guard = dice_.percent(15) ? condition() : Value();
    store(place, guard.text.empty() ? nullptr : &guard);
  });
  scope_ = outer;
  if (dice_.percent(15))
    return void(load(cell(out_.r32("add.s32", {count, dice_.between(-2, 0)}), 0)));
  const Value second_start = nearly(0);
  counted_loop(second_start, nearly(count), [&](const Value& column) {
    const Place place = cell(column, dice_.percent(88) ? 0 : dice_.pick({-1, 1}));
    load(place);
    if (dice_.percent(60)) store(place);
  });
  scope_ = outer;
}

void FunctionBuilder::nest_statement() {
  if (scope_.depth < 3 && dice_.percent(55))
    return scope_.loops < 2 && dice_.percent(70) ? loop() : branch();
  Place place = any_place(true);
  std::swap(dice_, nest_->for_the_access);
  if (!nest_->writes && dice_.percent(10))
    place.displacement += dice_.pick({-1, 1}) * int64_t{place.size_bytes};
  if (!nest_->writes) load(place);
  if (nest_->writes || dice_.percent(40)) store(place);
  std::swap(dice_, nest_->for_the_access);
}

// The same throws of the dice make any nest of loops and branches twice: to write, and to read.
void FunctionBuilder::write_then_read_nest() {
  use(Feature::kReadBack);
  const Scope outer = scope_;
  const auto scalars = scalars_;
  const Dice throws(dice_.next());
  for (const bool writes : {true, false}) {
    if (!writes && dice_.percent(25)) {
      Value& changed = scalars_[static_cast<size_t>(dice_.pick({Role::kSize, Role::kCount}))];
      changed = out_.r32("add.s32", {changed, dice_.pick({-1, 1})});
    }
    const bool synchronises = !writes && !scope_.diverges && dice_.percent(40);
    if (synchronises) {
      use(Feature::kBarrier);
      out_.emit("bar.sync", {0});
    }
    if (!writes && dice_.percent(synchronises ? 70 : 5)) {
      Value& own = scope_.indices.back();
      own =
          out_.r32(dice_.pick({"xor.b32", "add.s32", "or.b32"}), {own, dice_.pick({1, 1, 2, -1})});
    }
    nest_ = {writes, Dice(dice_.next())};
    const Dice later = std::exchange(dice_, throws);
    nest_statement();
    dice_ = later;
    scope_ = outer;
  }
  nest_.reset();
  scalars_ = scalars;
}

void FunctionBuilder::read_across_barrier() {
  use(Feature::kBarrier);
  const Value tiles = dice_.pick(scope_.outputs);
  const Value thread = special("tid.x");
  const Value width = special("ntid.x");
  const Value first = out_.r32("mul.lo.s32", {special("ctaid.x"), width});
  const auto slot = [&](const Value& at) {
    return element(tiles, out_.r32("add.s32", {first, at}), draft_.element_bytes);
  };
  const Place own = slot(thread);
  const uint64_t writers = dice_.below(5);
  const Value guard = writers == 0 ? condition() : out_.pred("setp.eq.s32", {thread, 0});
  // Barriers pair up by count. Threads that pass one early are not waited for at the next.
  const uint64_t barrier = dice_.below(10);
  const Value is_early = out_.pred("setp.lt.u32", {thread, dice_.pick({1, 32})});
  const auto uneven_barrier = [&](bool for_the_early) {
    if (barrier != 2) return;
    out_.only_if(is_early, for_the_early);
    out_.emit("barrier.sync", {0});
  };
  uneven_barrier(true);
  store(own, writers < 2 ? &guard : nullptr);
  if (barrier == 0) out_.only_if(out_.pred("setp.ne.s32", {scalar(Role::kFlag), 0}));
  barrier == 1 ? out_.emit("membar.gl")
               : out_.emit(barrier == 2 ? "barrier.sync" : "bar.sync", {0});

  const Value next = out_.r32("add.s32", {thread, 1});
  const Value at =
      dice_.pick({Value(0), Value(0), next, out_.r32("rem.u32", {next, width}),
                  out_.r32("sub.s32", {width, next}), out_.r32("xor.b32", {thread, 1})});
  load(dice_.percent(85) ? slot(at) : element(tiles, thread, own.size_bytes));
  uneven_barrier(false);
}

}  // namespace reprise::soundness
