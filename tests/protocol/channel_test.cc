#include "common/protocol/channel.h"

#include <gtest/gtest.h>

#include <thread>

#include "common/base/random.h"
#include "common/protocol/rank.h"

namespace reprise {
namespace {

TEST(Channel, CarriesLongMessagesWithTheirOwnDescriptors) {
  const std::string name = "reprise-test-" + std::to_string(random_u64());
  const Fd listener = Channel::listen(name).take();
  std::optional<Channel> client = Channel::connect(name).take();
  const Channel server = Channel::accept(listener.get()).take();
  const Bytes long_message(3 * kMiB, std::byte{7});
  std::jthread sender([&] {
    const Fd file = make_memory_file("test", 123).take();
    const int fd = file.get();
    EXPECT_TRUE(client->send(bytes_of("first")));
    EXPECT_TRUE(client->send(long_message, std::span(&fd, 1)));
    client.reset();
  });

  const Channel::Message first = server.receive().take();
  EXPECT_EQ(text_of(first.bytes), "first");
  EXPECT_TRUE(first.fds.empty());
  const Channel::Message second = server.receive().take();
  EXPECT_TRUE(second.bytes == long_message);
  ASSERT_EQ(second.fds.size(), 1U);
  EXPECT_EQ(*size_of(second.fds[0].get()), 123U);
  EXPECT_FALSE(server.receive());
}

TEST(Messages, SurviveEncodingAndRefuseEveryTruncation) {
  const msg::ToAgent message{msg::Quiet{
      .cut = 3, .error = "text", .counters = {{1, 2, 3}}, .allocations = {{4, 5, 6, 7}}}};
  const Bytes bytes = encode(message);
  EXPECT_TRUE(*msg::decode<msg::ToAgent>(bytes) == message);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(msg::decode<msg::ToAgent>(ByteView(bytes).first(size))) << size;
  }
}

}  // namespace
}  // namespace reprise
