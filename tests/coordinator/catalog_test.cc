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
