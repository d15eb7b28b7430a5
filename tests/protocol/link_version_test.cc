// Interceptors in users' checkpoints have these figures compiled in. Add after them; change none.
#include "common/protocol/link_version.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <sstream>

#include "common/protocol/mpi_call.h"
#include "common/protocol/mpi_handles.h"
#include "common/protocol/mpi_mailbox.h"
#include "common/protocol/rank_block.h"
#include "common/protocol/span_ring.h"

namespace reprise {
namespace {

using testing::ElementsAre;

template <typename T, typename... Fields>
std::vector<size_t> offsets(Fields T::*... fields) {
  // Some are large, and no page of this is touched.
  const std::unique_ptr<void, decltype(&std::free)> memory(
      std::aligned_alloc(alignof(T), sizeof(T)), std::free);
  const auto* object = static_cast<const T*>(memory.get());
  return {static_cast<size_t>(reinterpret_cast<const char*>(&(object->*fields)) -
                              reinterpret_cast<const char*>(object))...};
}

template <typename... Enums>
bool count_from_zero(Enums... values) {
  size_t next = 0;
  return ((static_cast<size_t>(values) == next++) && ...);
}

TEST(Link, KeepsTheReleasedVersion) { EXPECT_EQ(kLinkVersion, 0x50002); }

TEST(Link, KeepsTheLayoutOfTheMailbox) {
  using mpi::Mailbox, mpi::Slot;
  EXPECT_THAT(
      offsets(&Mailbox::doorbell, &Mailbox::server_sleeps, &Mailbox::slots_used, &Mailbox::slots),
      ElementsAre(0, 4, 8, 64));
  EXPECT_THAT(
      offsets(&Slot::turn, &Slot::client_sleeps, &Slot::total_bytes, &Slot::request, &Slot::reply),
      ElementsAre(0, 4, 8, 64, 64 + kMiB));
  EXPECT_EQ(sizeof(Mailbox), 536887360);
}

TEST(Link, KeepsTheLayoutOfMpiCalls) {
  using mpi::Answer, mpi::Call;
  EXPECT_THAT(offsets(&Call::operation, &Call::communicator, &Call::section_bytes, &Call::peer,
                      &Call::tag, &Call::mode, &Call::request, &Call::at_once, &Call::threads,
                      &Call::sequence, &Call::root, &Call::reduction, &Call::send, &Call::receive),
              ElementsAre(0, 8, 16, 56, 60, 64, 72, 80, 81, 88, 96, 100, 104, 120));
  EXPECT_THAT(offsets(&Answer::retracted, &Answer::pending, &Answer::apply, &Answer::spoilt,
                      &Answer::error, &Answer::request, &Answer::peer, &Answer::tag,
                      &Answer::packed_bytes, &Answer::data_bytes),
              ElementsAre(0, 1, 2, 3, 4, 8, 16, 20, 24, 32));
  EXPECT_EQ(sizeof(Call), 144);
  EXPECT_EQ(sizeof(Answer), 40);
}

TEST(Link, KeepsTheNumbersOfMpiOperations) {
  using enum mpi::Operation;
  using enum mpi::SendMode;
  EXPECT_TRUE(count_from_zero(kInit, kErrorString, kTypeName, kFree, kCombine, kApplied, kSend,
                              kReceive, kProbe, kPost, kComplete, kCancel, kAbandon, kFinalize,
                              kBarrier, kBcast, kReduce, kAllreduce, kScan, kExscan, kReduceScatter,
                              kReduceScatterBlock, kGather, kGatherv, kScatter, kScatterv,
                              kAllgather, kAllgatherv, kAlltoall, kAlltoallv));
  EXPECT_TRUE(count_from_zero(kStandard, kSynchronous, kBuffered));
  EXPECT_TRUE(count_from_zero(mpi::kMembers, mpi::kSendCounts, mpi::kReceiveCounts, mpi::kSendData,
                              mpi::kReceiveData));
}

void expect_in_order(const std::string& names, std::span<void* const> handles) {
  std::istringstream words(names);
  size_t number = 0;
  for (std::string name; words >> name; ++number) {
    ASSERT_LT(number, handles.size());
    ASSERT_NE(handles[number], nullptr) << name;
    EXPECT_EQ(handles[number], mpi::library_symbol(("ompi_mpi_" + name).c_str())) << name;
  }
}

TEST(Link, KeepsTheNumbersOfMpiDatatypesAndReductions) {
  ASSERT_NE(dlopen("libmpi.so.40", RTLD_LAZY), nullptr);
  std::vector<void*> types;
  for (const mpi::Datatype& type : mpi::datatypes()) types.push_back(type.handle);
  expect_in_order(
      "byte int float double char signed_char unsigned_char packed wchar short unsigned_short "
      "unsigned long unsigned_long long_long_int unsigned_long_long long_double int8_t uint8_t "
      "int16_t uint16_t int32_t uint32_t int64_t uint64_t aint offset count c_bool cxx_bool "
      "c_float_complex c_double_complex c_long_double_complex cxx_cplex cxx_dblcplex cxx_ldblcplex "
      "cplex dblcplex integer real dblprec short_int 2int long_int float_int double_int "
      "longdbl_int",
      types);
  expect_in_order(
      "op_sum op_prod op_max op_min op_land op_lor op_lxor op_band op_bor op_bxor op_maxloc "
      "op_minloc",
      mpi::reductions());
}

TEST(Link, KeepsTheLayoutOfCountersAndSpans) {
  using Block = RankBlock;
  EXPECT_THAT(
      offsets(&Block::idempotent, &Block::not_idempotent, &Block::unknown, &Block::counted_calls,
              &Block::copied_aside_bytes, &Block::copy_skipped_bytes, &Block::replayed_launches,
              &Block::save_wait_nanoseconds, &Block::replay_nanoseconds, &Block::region_launches,
              &Block::region_copied_bytes, &Block::sampled_launches, &Block::verified_launches,
              &Block::steps),
      ElementsAre(0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104));
  EXPECT_THAT(
      offsets(&SpanRing::launches_left, &SpanRing::spans_left, &SpanRing::open,
              &SpanRing::correlations, &SpanRing::dropped, &SpanRing::cost_nanoseconds,
              &SpanRing::cupti, &SpanRing::written_bytes, &SpanRing::read_bytes, &SpanRing::bytes),
      ElementsAre(0, 8, 16, 24, 32, 40, 48, 64, 128, 136));
  // These two cross the ring as they lie in memory.
  EXPECT_EQ(sizeof(msg::Span), 72);
  EXPECT_EQ(sizeof(msg::MemoryEffect), 32);
}

}  // namespace
}  // namespace reprise
