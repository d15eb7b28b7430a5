#include "common/protocol/save_board.h"

#include <future>

#include "tests/store/support.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

DeviceRange range(uint64_t begin, uint64_t end) {
  return {DeviceAddress{begin}, DeviceAddress{end}};
}

class SaveBoardTest : public testing::Test {
 protected:
  size_t await_request() {
    const Deadline deadline = Clock::now() + 60s;
    while (Clock::now() < deadline) {
      const uint32_t bell = agent.bell();
      if (const std::optional<size_t> index = agent.next_wanted()) return *index;
      agent.sleep(bell, 60s);
    }
    throw std::runtime_error("nobody waits");
  }

  SaveBoard agent =
      must(SaveBoard::create(std::vector{range(10, 20), range(20, 30), range(50, 60)}));
  const SaveBoard application = must(SaveBoard::attach(agent.fd()));
};

TEST_F(SaveBoardTest, OnlyOverlappingChunksMatter) {
  for (const DeviceRange free : {range(0, 10), range(30, 50), range(60, 99), range(15, 15)}) {
    EXPECT_TRUE(application.is_safe(free));
    must(application.wait_for(free));
  }
  for (const DeviceRange held :
       {range(0, 11), range(29, 31), range(59, 60), range(0, UINT64_MAX)}) {
    EXPECT_FALSE(application.is_safe(held));
  }
  EXPECT_FALSE(agent.next_wanted());
}

TEST_F(SaveBoardTest, AWaiterAsksForItsChunksAndWakesWhenTheyAreSafe) {
  auto waiter = std::async(std::launch::async, [&] {
    return application.wait_for(range(25, 55)).ok() && application.is_safe(range(25, 55));
  });
  for (const size_t expected : {1, 2}) {
    ASSERT_EQ(await_request(), expected);
    agent.mark_safe(expected);
  }
  EXPECT_TRUE(waiter.get());
  EXPECT_FALSE(application.is_safe(range(10, 20)));
}

TEST_F(SaveBoardTest, TheEndOfTheSaveReleasesWaiters) {
  auto waiter = std::async(std::launch::async, [&] { return application.wait_for_all(); });
  await_request();
  agent.finish();
  must(waiter.get());
  EXPECT_TRUE(application.finished());
}

TEST_F(SaveBoardTest, ASilentAgentEndsTheWaitAndTheSave) {
  EXPECT_TRUE(fails_with(application.wait_for_all(1ms), "no progress"));
  EXPECT_TRUE(agent.finished());
}

TEST(SaveBoard, RefusesOtherMemory) {
  EXPECT_TRUE(fails_with(SaveBoard::attach(must(make_memory_file("other", 4096)).get()), "size"));
}

}  // namespace
}  // namespace reprise
