// The agent's analysis, as a job meets it: beside the launches, and through the cache.
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

namespace fs = std::filesystem;

class RegionsAnalysis : public JobTest {
 protected:
  RegionsAnalysis() { surroundings_.environment = {"XDG_CACHE_HOME=" + path("cache")}; }

  std::string verdicts() {
    expect_survives(1, {"--no-probes", "--fresh", "--verdicts", "verdicts.jsonl"},
                    {program("aliasing")});
    return read("verdicts.jsonl");
  }

  bool appears(const std::string& name) {
    return eventually([&] { return fs::exists(path(name)); });
  }

  static ino_t inode_of(const std::string& file) {
    struct stat info{};
    return stat(file.c_str(), &info) == 0 ? info.st_ino : 0;
  }
};

TEST_F(RegionsAnalysis, ALaunchIsUnknownUntilItsSummaryComesAndDoesNotWait) {
  Process job = start(1, {"--no-probes"}, {program("paced")});
  ASSERT_TRUE(appears("ready"));
  ASSERT_TRUE(signal_first("reprise-agent", SIGSTOP));
  write("go", "");
  EXPECT_TRUE(appears("launched"));
  ASSERT_TRUE(signal_first("reprise-agent", SIGCONT));
  EXPECT_TRUE(eventually([&] {
    const json status = json::parse(verb("status", {"--json"}).out);
    return status.value(json::json_pointer("/progress/0/region_launches"), 0) > 0;
  }));
  write("stop", "");
  EXPECT_THAT(job.wait(), ExitedWith(0));
  EXPECT_GT(count("/launches/unknown"), 0);
  expect_recoveries({});
}

// Buffers of 1 MiB share a slab with no gap between them, and smaller ones keep apart.
TEST_F(RegionsAnalysis, AnIndexIsNotTrustedFromAPointerOutsideItsBuffer) {
  for (const auto& [words, last] : {std::pair{"512", "idempotent"}, {"262144", "unknown"}}) {
    expect_survives(
        1,
        {"--no-probes", "--fresh", "--verdicts", "verdicts.jsonl", "--inject", "kernel:launch=0",
         "--inject", "kernel:launch=1", "--inject", "kernel:launch=2"},
        {program("far_pointers"), words});
    Words verdicts;
    for (const json& line : json_lines(read("verdicts.jsonl"))) verdicts.push_back(line["verdict"]);
    EXPECT_EQ(verdicts, (Words{"unknown", "unknown", "unknown", last})) << words;
  }
}

TEST_F(RegionsAnalysis, AHandleThatIsGivenOutAgainHasNoOldSummary) {
  ASSERT_THAT(run(1, {"--no-probes", "--verdicts", "verdicts.jsonl"}, {program("resets")}),
              ExitedWith(0));
  const std::vector<json> lines = json_lines(read("verdicts.jsonl"));
  ASSERT_EQ(lines.size(), 300);
  for (const json& line : lines)
    EXPECT_EQ(line["verdict"] == "idempotent", line["launch"].get<int>() % 2 == 0) << line;
}

TEST_F(RegionsAnalysis, AGraphsReasonNamesItsNodes) {
  ASSERT_THAT(
      run(1, {"--no-probes", "--verdicts", "verdicts.jsonl"}, {program("regions"), "graph"}),
      ExitedWith(0));
  EXPECT_THAT(read("verdicts.jsonl"),
              ContainsRegex(R"(node [0-9]+ \(.+\) writes what node [0-9]+ \(.+\) reads)"));
}

TEST_F(RegionsAnalysis, TheCacheIsUsedAndNoDamageToItChangesAVerdict) {
  const std::string folder = "cache/reprise/summaries";
  const std::string expected = verdicts();
  EXPECT_THAT(expected, Not(HasSubstr("unknown")));
  const std::map<std::string, std::string> kept = files_under(folder);
  ASSERT_EQ(kept.size(), 1);
  const auto& [name, contents] = *kept.begin();
  const std::string entry = folder + "/" + name;

  // An analysis would put a new file in its place.
  const ino_t inode = inode_of(path(entry));
  EXPECT_EQ(verdicts(), expected);
  EXPECT_EQ(inode_of(path(entry)), inode);

  write(entry, contents.substr(0, contents.size() - 1));
  EXPECT_EQ(verdicts(), expected);
  EXPECT_EQ(read(entry).size(), contents.size());

  fs::remove_all(path(folder));
  write(folder, "no folder");
  EXPECT_EQ(verdicts(), expected);
}

}  // namespace
}  // namespace reprise::end_to_end
