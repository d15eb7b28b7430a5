#include "agent/summary_cache.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "common/base/files.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

SummaryCache::Key key(uint64_t image) { return {{image, 0}, "kernel", 90}; }
Bytes summary(uint64_t image, size_t size_bytes = 40) {
  return {size_bytes, static_cast<std::byte>(image)};
}

class Cache : public testing::Test {
 protected:
  Cache() { REPRISE_CHECK(mkdtemp(folder_.data()) != nullptr); }
  ~Cache() override { EXPECT_TRUE(remove_tree(folder_)); }

  [[nodiscard]] SummaryCache cache() const { return {folder_, "analyser"}; }
  [[nodiscard]] std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
      if (!entry.is_directory()) found.push_back(entry.path());
    }
    return found;
  }

  std::string folder_ = testing::TempDir() + "reprise-cache-XXXXXX";
};

TEST_F(Cache, GivesOnlyWhatTheSameAnalyserKeptUnderTheSameKey) {
  cache().keep(key(1), summary(1));
  EXPECT_EQ(cache().find(key(1)), summary(1));
  EXPECT_FALSE(cache().find(key(2)));
  EXPECT_FALSE(cache().find({{1, 0}, "other", 90}));
  EXPECT_FALSE(cache().find({{1, 0}, "kernel", 75}));
  EXPECT_FALSE(cache().find({{1, 0}, "kernel", 90, "a disassembler"}));
  EXPECT_FALSE(SummaryCache(folder_, "a later one").find(key(1)));
}

TEST_F(Cache, ADamagedEntryIsMissedAndThenReplaced) {
  cache().keep(key(1), summary(1));
  const fs::path path = files().at(0);
  const std::string whole = read_file(path).take();
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, at), whole + flipped[at]}) {
      std::ofstream(path) << damaged;
      EXPECT_FALSE(cache().find(key(1))) << at;
    }
  }
  cache().keep(key(1), summary(1));
  EXPECT_EQ(cache().find(key(1)), summary(1));
}

TEST_F(Cache, AnotherKernelsEntryOrAPipeInItsPlaceIsMissed) {
  cache().keep(key(1), summary(1));
  const fs::path path = files().at(0);
  fs::remove(path);
  cache().keep(key(2), summary(2));
  fs::rename(files().at(0), path);
  EXPECT_FALSE(cache().find(key(1)));
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_FALSE(cache().find(key(1)));
}

TEST_F(Cache, OneThatCannotBeWrittenKeepsNothing) {
  std::ofstream(folder_ + "/file") << "no folder";
  for (const std::string& folder : {folder_ + "/file", std::string()}) {
    const SummaryCache unusable(folder, "analyser");
    unusable.keep(key(1), summary(1));
    EXPECT_FALSE(unusable.find(key(1)));
  }
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Cache, AClaimHoldsUpOthersOfItsKeyUntilItEndsOrTheirDeadline) {
  const Deadline far = Clock::now() + std::chrono::minutes(1);
  Fd first = cache().claim(key(1), far);
  const Fd unrelated = cache().claim(key(2), far);
  const Deadline soon = Clock::now() + std::chrono::milliseconds(50);
  const Fd late = cache().claim(key(1), soon);
  EXPECT_TRUE(Clock::now() >= soon);
  first.reset();
  const Fd next = cache().claim(key(1), far);
  EXPECT_TRUE(Clock::now() < far);
}

TEST_F(Cache, StaysWithinItsSize) {
  constexpr uint64_t kMostBytes = 256 * kKiB;
  const SummaryCache small(folder_, "analyser", kMostBytes);
  for (uint64_t image = 0; image < 300; ++image) small.keep(key(image), summary(image, 4000));
  uint64_t total_bytes = 0;
  for (const fs::path& path : files()) total_bytes += fs::file_size(path);
  EXPECT_LE(total_bytes, kMostBytes);
  EXPECT_GT(total_bytes, kMostBytes / 2);
}

TEST_F(Cache, AReaderAmongWritersAlwaysFindsAWholeEntry) {
  const Bytes large = summary(1, 100 * kKiB);
  cache().keep(key(1), large);
  std::vector<std::jthread> users;
  users.reserve(4);
  for (int user = 0; user < 4; ++user) {
    users.emplace_back([&] {
      for (int round = 0; round < 20; ++round) {
        cache().keep(key(1), large);
        EXPECT_TRUE(cache().find(key(1)) == large);
      }
    });
  }
  users.clear();
  EXPECT_EQ(files().size(), 1);
}

}  // namespace
}  // namespace reprise
