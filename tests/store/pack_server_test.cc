// What a host's local tier shows to others, over loopback.
#include "checkpoint/store/pack_server.h"

#include <gmock/gmock.h>

#include "common/base/files.h"
#include "common/base/scratch.h"
#include "common/base/tcp.h"

namespace reprise {
namespace {

class PackServerTest : public testing::Test {
 protected:
  PackServerTest() {
    EXPECT_TRUE(make_directories(store_ + "/local/node-0"));
    EXPECT_TRUE(publish_file(store_ + "/local/node-0/1-0-0.pack", bytes_of("chunks")));
    EXPECT_TRUE(publish_file(store_ + "/private", bytes_of("words")));
  }
  HostFiles client(const std::string& secret) {
    return HostFiles({.store = "/elsewhere",
                      .hosts = {{"h", kLoopback, listener_.port}},
                      .secret = secret,
                      .patience = std::chrono::seconds(30)});
  }

  const Scratch scratch_ = Scratch::make(1).take();
  const std::string store_ = scratch_.path();
  const std::string secret_ = make_secret();
  Listener listener_ = listen_on_tcp(false).take();
  PackServer server_{std::move(listener_.socket), store_, secret_};
};

TEST_F(PackServerTest, PacksAreListedReadAndRemoved) {
  HostFiles files = client(secret_);
  EXPECT_THAT(files.list("/elsewhere/local").take(), testing::ElementsAre("node-0@0"));
  const std::string path = "/elsewhere/local/node-0@0/1-0-0.pack";
  Bytes bytes(3);
  EXPECT_TRUE(files.open(path).take()->read_at(2, bytes));
  EXPECT_EQ(text_of(bytes), "unk");
  EXPECT_TRUE(files.remove(path));
  EXPECT_FALSE(files.open(path));
}

TEST_F(PackServerTest, NothingIsShownWithoutTheSecret) {
  EXPECT_FALSE(client(make_secret()).ask(0, msg::ListFolder{}));
}

TEST_F(PackServerTest, NoPathLeadsOutOfTheTier) {
  HostFiles files = client(secret_);
  for (const std::string path : {"../private", "node-0/../../private", "/../private"}) {
    EXPECT_FALSE(files.ask(0, msg::ReadFile{path})) << path;
    EXPECT_FALSE(files.ask(0, msg::RemoveFile{path})) << path;
  }
  EXPECT_TRUE(read_file(store_ + "/private"));
}

}  // namespace
}  // namespace reprise
