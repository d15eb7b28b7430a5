#include "analysis/profile/steps.h"

#include <gtest/gtest.h>

#include <random>

#include "common/protocol/span_ring.h"

namespace reprise::profile {
namespace {

std::string times(int count, const std::string& text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

// A letter is a kernel, and a space is a break in the recording.
std::vector<LaunchKey> launches_of(const std::string& text) {
  std::vector<LaunchKey> launches;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != ' ')
      launches.push_back({name_id({&text[at], 1}), 0, at == 0 || text[at - 1] != ' '});
  }
  return launches;
}

// The step, and how often it is found.
std::pair<std::string, size_t> step_in(std::string text, const std::string& known = "") {
  std::vector<msg::StepPosition> positions;
  for (const LaunchKey& launch : launches_of(known)) positions.push_back({.kernel = launch.kernel});
  const Steps steps = find_steps(launches_of(text), positions);
  std::erase(text, ' ');
  return {steps.length == 0 ? "" : text.substr(steps.starts[0], steps.length), steps.starts.size()};
}

using Found = std::pair<std::string, size_t>;

TEST(Steps, BeginWhereTheRepeatsDo) {
  EXPECT_EQ(step_in("xyx" + times(9, "abbc") + "abz"), Found("abbc", 9));
  EXPECT_EQ(step_in(times(40, "a")), Found("a", 40));
}

TEST(Steps, NeedNoKernelThatComesOnce) { EXPECT_EQ(step_in(times(9, "aabb")), Found("aabb", 9)); }

TEST(Steps, AreNotTheLayersInThem) {
  const std::string step = "e" + times(12, "lmn") + "s" + times(12, "pqqr") + times(20, "u");
  EXPECT_EQ(step_in("ii" + times(4, step)), Found(step, 4));
}

TEST(Steps, AreFoundAroundOtherWork) {
  EXPECT_EQ(step_in(times(30, "abc") + "vvw" + times(17, "abc") + "w" + times(8, "abc")),
            Found("abc", 55));
}

TEST(Steps, KeepTheirFirstLaunchAndSpanNoBreak) {
  EXPECT_EQ(step_in("c" + times(5, "abc") + "a bc" + times(2, "abc"), "abc"), Found("abc", 7));
}

TEST(Steps, GoBySizesUnlessThoseKeepChanging) {
  std::vector<LaunchKey> launches = launches_of(times(60, "a"));
  for (size_t index = 0; index < launches.size(); ++index) launches[index].shape = index % 3;
  EXPECT_EQ(find_steps(launches).length, 3);
  launches = launches_of(times(30, "ab"));
  for (size_t index = 0; index < launches.size(); ++index) launches[index].shape = index;
  EXPECT_EQ(find_steps(launches).length, 2);
}

TEST(Steps, AreNotFoundInNoise) {
  std::mt19937 random(1);
  std::string text;
  while (text.size() < 5000) text += static_cast<char>('a' + random() % 26);
  EXPECT_EQ(step_in(text), Found("", 0));
  EXPECT_EQ(step_in(""), Found("", 0));
}

}  // namespace
}  // namespace reprise::profile
