// The ways by which spans reach a report: the ring, and the trace's files.
#include <gtest/gtest.h>

#include <filesystem>
#include <numeric>

#include "checkpoint/catalog/profile_files.h"
#include "common/base/files.h"
#include "common/base/random.h"
#include "common/protocol/span_ring.h"

namespace reprise {
namespace {

TEST(SpanRing, GivesWholeRecordsInOrderAndRefusesWhenFull) {
  const auto ring = std::make_unique<SpanRing>();
  const auto text = [](uint64_t number) {
    return std::string(1 + number % 997, 'a' + number % 26);
  };
  uint64_t written = 0;
  uint64_t read = 0;
  for (int round = 0; round < 3; ++round) {
    while (ring->write(SpanRing::Record::kName, bytes_of("<"), bytes_of(text(written)))) ++written;
    ring->read_all(
        [&](SpanRing::Record, ByteView bytes) { ASSERT_EQ(text_of(bytes), "<" + text(read++)); });
    EXPECT_EQ(read, written);
  }
  EXPECT_GT(ring->written_bytes, 2 * SpanRing::kCapacityBytes);
}

class TraceFiles : public testing::Test {
 protected:
  ~TraceFiles() override { (void)remove_tree(paths_.directory()); }

  void write(uint64_t first, uint64_t last, uint64_t most_bytes = kGiB) {
    TraceWriter writer(paths_, 0, most_bytes);
    for (uint64_t epoch = first; epoch <= last; ++epoch)
      ASSERT_TRUE(writer.append({.epoch = epoch, .spans = std::vector<msg::Span>(10)}));
  }

  std::vector<uint64_t> read() {
    std::vector<uint64_t> epochs;
    damaged_bytes_ = *read_trace(
        paths_, 0, [&](const msg::TraceBlock& block) { epochs.push_back(block.epoch); });
    return epochs;
  }

  JobPaths paths_{testing::TempDir() + "reprise-trace-" + std::to_string(random_u64())};
  std::string file_ = paths_.profile() + "/rank-0.trace";
  uint64_t damaged_bytes_ = 0;
};

TEST_F(TraceFiles, KeepTheLatestBlocksInBoundedSpace) {
  write(1, 1000, 16 * kKiB);
  const std::vector<uint64_t> kept = read();
  std::vector<uint64_t> latest(kept.size());
  std::iota(latest.begin(), latest.end(), 1001 - kept.size());
  EXPECT_EQ(kept, latest);
  EXPECT_GT(kept.size(), 15);
  EXPECT_LT(kept.size(), 45);
}

TEST_F(TraceFiles, LoseOnlyTheBlockThatIsTornOrDamaged) {
  write(1, 3);
  std::filesystem::resize_file(file_, std::filesystem::file_size(file_) - 100);
  EXPECT_EQ(read(), (std::vector<uint64_t>{1, 2}));
  EXPECT_EQ(damaged_bytes_, 0);
  write(4, 5);
  EXPECT_EQ(read(), (std::vector<uint64_t>{1, 2, 4, 5}));
  const std::string whole = read_file(file_).take();
  for (size_t at = 0; at < 200; at += 3) {
    std::string damaged = whole;
    damaged[at] ^= 0x40;
    ASSERT_TRUE(publish_file(file_, bytes_of(damaged)));
    ASSERT_EQ(read(), (std::vector<uint64_t>{2, 4, 5})) << at;
    ASSERT_GT(damaged_bytes_, 0);
  }
}

}  // namespace
}  // namespace reprise
