// The event log and the manifests are the truth, whatever has happened to their index.
#include "checkpoint/catalog/catalog.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "checkpoint/catalog/event_log.h"
#include "checkpoint/store/store.h"
#include "common/protocol/job_paths.h"
#include "tests/store/support.h"

namespace reprise {
namespace {

class CatalogTest : public testing::Test {
 protected:
  CatalogTest() { must(make_directories(job_)); }

  void commit(uint64_t id) {
    must(store_.publish({.checkpoint = id, .epoch = 1, .ranks = {{}}}));
    must(must(EventLog::open(job_))
             .append({.kind = EventKind::kCommitted, .epoch = 1, .checkpoint = id}));
  }
  nlohmann::json describe() { return nlohmann::json::parse(must(Catalog(job_, true).describe())); }

  TemporaryFolder folder_;
  std::string job_ = folder_ / "job";
  Store store_{JobPaths(job_).store()};
};

TEST_F(CatalogTest, FollowsCommitsAndCollection) {
  commit(1);
  EXPECT_EQ(describe()["checkpoints"].size(), 1);
  commit(2);
  must(store_.collect(1));
  const nlohmann::json now = describe();
  ASSERT_EQ(now["checkpoints"].size(), 1);
  EXPECT_EQ(now["checkpoints"][0]["checkpoint"], 2);
  EXPECT_EQ(now["summary"]["checkpoints"]["committed"], 2);
}

TEST_F(CatalogTest, IsBuiltAgainIfItIsDamagedOrLost) {
  commit(1);
  const nlohmann::json before = describe();
  ASSERT_TRUE(must(read_file(job_ + "/catalog/CURRENT")).starts_with("MANIFEST"));
  must(publish_file(job_ + "/catalog/CURRENT", bytes_of("nonsense")));
  EXPECT_EQ(describe(), before);
  must(remove_tree(job_ + "/catalog"));
  EXPECT_EQ(describe(), before);
}

TEST_F(CatalogTest, IsBuiltAgainForAnotherLog) {
  commit(1);
  commit(2);
  EXPECT_EQ(describe()["summary"]["checkpoints"]["committed"], 2);
  must(remove_tree(JobPaths(job_).event_log()));
  commit(3);
  EXPECT_EQ(describe()["summary"]["checkpoints"]["committed"], 1);
}

TEST_F(CatalogTest, ACommitDoesNotReadTheWholeLogAgain) {
  const auto bytes_read = [] {
    const std::string io = must(read_file("/proc/thread-self/io"));
    return std::stoull(io.substr(io.find("rchar:") + std::strlen("rchar:")));
  };
  EventLog log = must(EventLog::open(job_));
  for (int i = 0; i < 16; ++i)
    must(log.append({.kind = EventKind::kAbandoned, .text = std::string(16 * kKiB, 'x')}));
  Catalog catalog(job_, false);
  must(catalog.refresh());
  commit(1);
  const uint64_t before = bytes_read();
  must(catalog.refresh());
  EXPECT_LT(bytes_read() - before, 64 * kKiB);
  const auto now = nlohmann::json::parse(must(catalog.describe()));
  EXPECT_EQ(now["summary"]["checkpoints"]["abandoned"], 16);
  EXPECT_EQ(now["recent_events"].size(), 10);
  EXPECT_EQ(now["recent_events"].back()["checkpoint"], 1);
}

TEST_F(CatalogTest, AnswersWhileAnotherHoldsIt) {
  commit(1);
  Catalog holder(job_, true);
  EXPECT_EQ(nlohmann::json::parse(must(holder.describe())), describe());
}

TEST_F(CatalogTest, ATornEventCostsOnlyItself) {
  commit(1);
  std::ofstream(job_ + "/events.jsonl", std::ios::app) << R"({"event":"commi)";
  EXPECT_EQ(must(read_history(job_)).committed, 1);
  commit(2);
  EXPECT_EQ(describe()["summary"]["checkpoints"]["committed"], 2);
}

}  // namespace
}  // namespace reprise
