// Traces that are written by hand, so that every figure is known exactly.
#include <gtest/gtest.h>

#include <bitset>
#include <random>

#include "analysis/profile/profile.h"
#include "common/base/clock.h"

namespace reprise::profile {
namespace {

using enum msg::SpanKind;

enum Name : uint64_t { kOuter = 1, kInner, kFirst, kSecond, kReduce };
constexpr int64_t kStep = 1000;
constexpr int kSteps = 10;

// Its second kernel runs beside a collective, which ends at 900 on every rank.
msg::TraceBlock rank_that_arrives_at(int64_t arrival, int64_t clock_offset = 0) {
  msg::TraceBlock block{.epoch = 1, .window = 1, .clock_offset = clock_offset};
  for (uint64_t step = 0; step < kSteps; ++step) {
    const auto add = [&](msg::SpanKind kind, Name name, int64_t begin, int64_t end, uint64_t id,
                         uint64_t number) {
      const auto start = static_cast<int64_t>((step + 100) * kStep) - clock_offset;
      block.spans.push_back({start + begin, start + end, name, id == 0 ? 0 : 10 * step + id, number,
                             1200, 600, 0, 1, kind, name == kSecond});
    };
    add(kLaunch, kFirst, 20, 30, 1, 2 * step);
    add(kRange, kInner, 10, 50, 0, 0);
    add(kLaunch, kSecond, 390, 400, 2, 2 * step + 1);
    add(kRange, kOuter, 0, 500, 0, 0);
    add(kKernel, kFirst, 30, 130, 1, 0);
    add(kKernel, kSecond, 400, 700, 2, 0);
    add(kTransfer, kReduce, arrival, 900, 0, step + 1);
  }
  return block;
}

Trace trace_of(const std::vector<msg::TraceBlock>& ranks) {
  TraceBuilder builder(ranks.size());
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) builder.add(rank, ranks[rank]);
  return std::move(builder).finish();
}

TEST(Analyses, TimeGoesToTheSpansThatHoldAndIssueIt) {
  const Profile profile = analyse(trace_of({rank_that_arrives_at(600)}), {});
  EXPECT_EQ(profile.ranges.at(kOuter).time, kSteps * 500);
  EXPECT_EQ(profile.ranges.at(kOuter).own_time, kSteps * (500 - 40 - 10));
  EXPECT_EQ(profile.ranges.at(kOuter).device_time, kSteps * 400);
  EXPECT_EQ(profile.ranges.at(kInner).device_time, kSteps * 100);
  EXPECT_EQ(profile.kernels.at(kSecond).runs.time, kSteps * 300);
  EXPECT_EQ(profile.kernels.at(kSecond).verdicts, (std::array<uint64_t, 3>{0, kSteps, 0}));
  EXPECT_EQ(profile.ranks[0].median_step, kStep);
  EXPECT_EQ(profile.ranks[0].communication, kSteps * 300);
  EXPECT_EQ(profile.ranks[0].overlapped, kSteps * 100);
}

TEST(Analyses, AGapNamesItsNeighboursAndWhatTheHostDid) {
  const Profile profile = analyse(trace_of({rank_that_arrives_at(600)}), {});
  ASSERT_EQ(profile.gaps.size(), 2);
  const Gap& gap = profile.gaps[0];
  EXPECT_EQ(std::tuple(gap.after, gap.before, gap.host), std::tuple(kFirst, kSecond, kOuter));
  EXPECT_EQ(gap.time, kSteps * 270);
  EXPECT_EQ(profile.gaps[1].time, (kSteps - 1) * 130);
}

TEST(Analyses, WhatACheckpointDisturbedIsCountedAndNotTimed) {
  const Profile profile =
      analyse(trace_of({rank_that_arrives_at(600)}), Intervals({{103 * kStep, 105 * kStep}}));
  EXPECT_EQ(profile.kernels.at(kFirst).runs.count, kSteps);
  EXPECT_EQ(profile.kernels.at(kFirst).runs.timed, kSteps - 2);
  EXPECT_EQ(profile.gaps[0].count, kSteps - 2);
}

TEST(Analyses, TheStragglerIsFoundOnTheCommonClock) {
  const Profile profile =
      analyse(trace_of({rank_that_arrives_at(600, -5000), rank_that_arrives_at(850),
                        rank_that_arrives_at(650, 70)}),
              {});
  EXPECT_EQ(profile.straggler, 1);
  EXPECT_EQ(profile.ranks[1].delayed, kSteps * 200);
  EXPECT_EQ(profile.ranks[0].waited, kSteps * 250);
  EXPECT_EQ(
      analyse(trace_of({rank_that_arrives_at(600), rank_that_arrives_at(610, 999)}), {}).straggler,
      std::nullopt);
}

TEST(Analyses, TheRooflineSaysWhichCeilingIsNearer) {
  const KernelTotal kernel = analyse(trace_of({rank_that_arrives_at(600)}), {}).kernels.at(kFirst);
  const RooflinePlace place = place_of(kernel, {24e9, 60e9}).value();
  EXPECT_DOUBLE_EQ(place.operations_per_byte, 0.5);
  EXPECT_TRUE(place.bound_by_memory);
  EXPECT_DOUBLE_EQ(place.share, 0.5);
  EXPECT_FALSE(place_of(kernel, {240e9, 6e9})->bound_by_memory);
  EXPECT_FALSE(place_of({}, {24e9, 60e9}));
  EXPECT_FALSE(place_of(kernel, {1e9, 60e9}));
}

TEST(Analyses, TheStartOfAJobAndSpansThatAWindowClipsAreNotTimed) {
  msg::TraceBlock block = rank_that_arrives_at(600);
  block.spans.push_back({.begin = 1, .end = 2, .name = kReduce, .kind = kCopy});
  block.spans.push_back({.begin = 1, .end = 9, .name = kOuter, .kind = kRange, .clipped = true});
  const Profile profile = analyse(trace_of({block}), {});
  EXPECT_LT(profile.ranks[0].recorded, kSteps * kStep);
  EXPECT_EQ(profile.gaps.size(), 2);
  EXPECT_EQ(profile.ranges.at(kOuter).count, kSteps + 1);
  EXPECT_EQ(profile.ranges.at(kOuter).time, kSteps * 500);
}

TEST(ClockOffset, ComesFromTheQuickestAnswer) {
  ClockOffset offset;
  offset.refine(1000, 9900, 2000);
  offset.refine(3000, 11050, 3100);
  offset.refine(4000, 12000, 4500);
  EXPECT_EQ(std::pair(offset.nanoseconds, offset.error_nanoseconds), std::pair(8000L, 50L));
  offset.refine(5000, 5001, 5020);
  EXPECT_EQ(offset.nanoseconds, 0);
}

TEST(Intervals, AgreeWithSetsOfPoints) {
  std::mt19937 random(1);
  const auto make = [&] {
    std::vector<Interval> parts(random() % 6);
    for (Interval& part : parts)
      part = {static_cast<int64_t>(random() % 40), static_cast<int64_t>(random() % 40)};
    return Intervals(parts);
  };
  const auto points = [](const Intervals& set) {
    std::bitset<40> bits;
    for (int64_t at = 0; at < 40; ++at) bits[at] = set.overlaps({at, at + 1});
    EXPECT_EQ(bits.count(), set.length());
    return bits;
  };
  for (int round = 0; round < 2000; ++round) {
    const Intervals a = make();
    const Intervals b = make();
    ASSERT_EQ(points(a.with(b)), points(a) | points(b));
    ASSERT_EQ(points(a.without(b)), points(a) & ~points(b));
    ASSERT_EQ(points(a.within(b)), points(a) & points(b));
  }
}

}  // namespace
}  // namespace reprise::profile
