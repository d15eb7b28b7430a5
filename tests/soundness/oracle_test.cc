// The oracle and the checker, on kernels whose accesses are known.
#include <gtest/gtest.h>

#include <cstring>
#include <set>

#include "tests/soundness/checker.h"

namespace reprise::soundness {
namespace {

constexpr DeviceAddress kData{0x10000};
constexpr uint64_t kDataBytes = 4096;

ByteSet words(uint64_t first, uint64_t end) { return {{kData + 4 * first, kData + 4 * end}}; }

// The body finds the buffer in %data, its thread in the grid in %i, and that word's address in
// %own.
class Probe {
 public:
  Probe(const std::string& body, uint32_t blocks, uint32_t threads)
      : subject_(Subject::load(R"(.version 8.0 .target sm_80 .address_size 64
          .visible .entry k(.param .u64 data) {
            .reg .b32 %i, %t, %r<4>; .reg .b64 %data, %own, %at; .reg .pred %p;
            .shared .align 16 .b8 tile[16];
            ld.param.u64 %data, [data];
            mov.u32 %t, %tid.x; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x;
            mad.lo.s32 %i, %r0, %r1, %t; mad.wide.u32 %own, %i, 4, %data;
            )" + body + " ret; }")
                     .take()),
        launch_{"k", {{blocks, 1, 1}, {threads, 1, 1}}} {
    const ByteView pointer = std::as_bytes(std::span(&kData, 1));
    launch_.arguments.assign(pointer.begin(), pointer.end());
    memory_.add_allocation(kData, Bytes(kDataBytes));
  }

  void make_cooperative() { launch_.is_cooperative = true; }
  exec::Observation run(const exec::Schedule& schedule = {}) {
    after_ = memory_;
    return subject_.run(launch_, after_, schedule);
  }
  uint32_t word(uint64_t index) {
    uint32_t value = 0;
    std::memcpy(&value, after_.bytes(words(index, index + 1)[0]).data(), sizeof value);
    return value;
  }
  Footprint footprint() { return subject_.judge(launch_, memory_).footprint; }
  Findings check() { return check_launch(subject_, launch_, memory_, {.other_schedules = 8}); }

 private:
  Subject subject_;
  KernelLaunch launch_;
  Memory memory_;
  Memory after_;
};

TEST(Oracle, SeesEveryLaneOfWholeWarps) {
  const auto seen =
      Probe("ld.global.u32 %r2, [%own+1024]; st.global.u32 [%own], %r2;", 2, 64).run();
  EXPECT_TRUE(seen.outcome.ok());
  EXPECT_EQ(seen.read_first, words(256, 384));
  EXPECT_EQ(seen.written, words(0, 128));
  EXPECT_EQ(seen.accesses, 256U);
  EXPECT_FALSE(seen.may_race);
}

TEST(Oracle, SeesAsynchronousCopiesAndNoSharedMemory) {
  const auto seen = Probe("cp.async.ca.shared.global [tile], [%data+32], 16, 8;", 1, 1).run();
  EXPECT_EQ(seen.read_first, words(8, 10));
  EXPECT_TRUE(seen.written.empty());
}

TEST(Oracle, AReadIsNotFirstWhereTheThreadHasWritten) {
  const auto seen = Probe("st.global.u16 [%own], %i; ld.global.u32 %r2, [%own];", 1, 1).run();
  EXPECT_EQ(seen.read_first, (ByteSet{{kData + 2, kData + 4}}));
  const auto rivals = Probe("st.global.u32 [%data], %i; ld.global.u32 %r2, [%data];", 3, 40).run();
  EXPECT_TRUE(rivals.read_first.empty());
  EXPECT_TRUE(rivals.may_race);
}

TEST(Oracle, OnlyABarrierOfTheBlockOrdersAnotherThreadsWrite) {
  const auto read_first = [](const std::string& between, uint32_t blocks, bool is_cooperative) {
    Probe probe("st.global.u32 [%own], %i;" + between + "ld.global.u32 %r2, [%data];", blocks, 64);
    if (is_cooperative) probe.make_cooperative();
    return probe.run().read_first;
  };
  for (const bool is_cooperative : {false, true}) {
    EXPECT_EQ(read_first("bar.sync 0;", 1, is_cooperative), ByteSet{});
    EXPECT_EQ(read_first("membar.gl;", 1, is_cooperative), words(0, 1));
    EXPECT_EQ(read_first("bar.sync 1, 32;", 1, is_cooperative), words(0, 1));
    EXPECT_EQ(read_first("bar.sync 0;", 2, is_cooperative), words(0, 1));
  }
}

TEST(Oracle, AnAtomicReadsAndWritesWithoutARace) {
  const auto seen = Probe("red.global.add.u32 [%data], 1;", 2, 8).run();
  EXPECT_EQ(seen.read_first, words(0, 1));
  EXPECT_EQ(seen.written, words(0, 1));
  EXPECT_FALSE(seen.may_race);
}

TEST(Oracle, FindsRacesInSharedMemoryIfAsked) {
  const auto may_race = [](const std::string& between, bool watches) {
    return Probe("setp.eq.u32 %p, %t, 0; @%p st.shared.u32 [tile], %i;" + between +
                     "ld.shared.u32 %r2, [tile];",
                 2, 64)
        .run({.watches_shared_memory = watches})
        .may_race;
  };
  EXPECT_FALSE(may_race("bar.sync 0;", true));
  EXPECT_TRUE(may_race("", true));
  EXPECT_FALSE(may_race("", false));
  EXPECT_TRUE(may_race("bar.sync 0; ld.shared.u32 %r2, [tile+4];", true));
}

TEST(Oracle, SeedsGiveEveryOrderOfBlocksAndAnyWarpFirst) {
  Probe probe("atom.global.add.u32 %r2, [%data+2048], 1; st.global.u32 [%own], %r2;", 3, 64);
  std::set<std::array<uint32_t, 3>> orders;
  std::set<bool> first_warp_leads;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    ASSERT_TRUE(probe.run({seed}).outcome.ok());
    EXPECT_EQ(probe.word(512), 192U);
    orders.insert({probe.word(0) / 64, probe.word(64) / 64, probe.word(128) / 64});
    first_warp_leads.insert(probe.word(0) < probe.word(32));
  }
  EXPECT_EQ(orders.size(), 6U);
  EXPECT_EQ(first_warp_leads.size(), 2U);
}

TEST(Oracle, StopsAfterAnyAccess) {
  Probe probe("st.global.u32 [%own], 7;", 2, 40);
  for (uint64_t accesses = 1; accesses < 80; ++accesses) {
    const auto seen = probe.run({.stop_after_accesses = accesses});
    EXPECT_EQ(seen.outcome.fault, exec::Fault::kCancelled);
    EXPECT_EQ(seen.written, words(0, accesses));
    EXPECT_EQ(probe.word(accesses - 1), 7U);
    EXPECT_EQ(probe.word(accesses), 0U);
  }
}

TEST(Oracle, LeavesSeveralBlocksUnfinished) {
  Probe probe("st.global.u32 [%own], 7; bar.sync 0;", 8, 32);
  size_t most = 0;
  for (uint64_t seed = 1; seed < 20; ++seed) {
    const auto seen = probe.run({.seed = seed, .stop_after_accesses = 48, .blocks_in_flight = 3});
    EXPECT_EQ(seen.outcome.fault, exec::Fault::kCancelled);
    size_t unfinished = 0;
    for (uint64_t first = 0; first < 256; first += 32) {
      unfinished += probe.word(first) != probe.word(first + 31);
    }
    most = std::max(most, unfinished);
  }
  EXPECT_EQ(most, 4U);
}

TEST(Oracle, EndsALaunchThatRunsAwayOrStrays) {
  EXPECT_EQ(Probe("L: bra L;", 1, 1).run({.max_steps = 5000}).outcome.fault,
            exec::Fault::kCancelled);
  EXPECT_EQ(Probe("st.global.u32 [%own+4096], 7;", 1, 1).run().stray,
            exec::Observation::Stray::kWrite);
}

TEST(Oracle, JudgesIdempotencyByWhatIsReadFirstAndBySchedule) {
  const auto is_idempotent = [](const std::string& body) {
    const Findings findings = Probe(body, 4, 8).check();
    for (const Violation& violation : findings.violations) ADD_FAILURE() << violation.text;
    return findings.is_idempotent;
  };
  EXPECT_TRUE(is_idempotent("ld.global.u32 %r2, [%own+1024]; st.global.u32 [%own], %r2;"));
  EXPECT_TRUE(is_idempotent("mov.u32 %r2, %clock; st.global.u32 [%own], %r2;"));
  EXPECT_FALSE(is_idempotent("ld.global.u32 %r2, [%own]; st.global.u32 [%own], %r2;"));
  EXPECT_FALSE(
      is_idempotent("mov.u32 %r2, %smid; and.b32 %r2, %r2, 15;"
                    "mad.wide.u32 %at, %r2, 4, %data; st.global.u32 [%at], 1;"));
}

TEST(Determinism, IsClaimedOnlyForAtomicsThatCommute) {
  const auto is_deterministic = [](const std::string& body) {
    Probe probe("add.s32 %r2, %i, 1;" + body, 4, 8);
    for (const Violation& violation : probe.check().violations) ADD_FAILURE() << violation.text;
    return probe.footprint().deterministic;
  };
  EXPECT_TRUE(is_deterministic("red.global.add.u32 [%data], %i; red.global.add.s32 [%data], 3;"));
  EXPECT_FALSE(is_deterministic("red.global.add.u32 [%data], 1; red.global.max.u32 [%data], %i;"));
  EXPECT_FALSE(is_deterministic("red.global.inc.u32 [%data], %r2;"));
  EXPECT_FALSE(is_deterministic("red.global.max.s32 [%data], %i; red.global.max.u32 [%data], -1;"));
}

}  // namespace
}  // namespace reprise::soundness
