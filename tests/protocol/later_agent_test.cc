// An interceptor lives on in checkpoints, and is spoken to by agents of later releases.

#include <capnp/any.h>
#include <capnp/message.h>
#include <capnp/serialize.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstring>

#include "common/base/random.h"
#include "common/protocol/link_version.h"
#include "common/protocol/mpi_mailbox.h"
#include "interceptor/agent_messages.h"

namespace reprise::interceptor {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr uint64_t kVerdictBytes = 123;
constexpr DeviceRange kChunk{DeviceAddress{4096}, DeviceAddress{8192}};

msg::Welcome welcome() {
  return {.version = kLinkVersion, .rank = 2, .settings = {.verdicts = true}, .saving = true};
}

Fd memory(uint64_t size_bytes) { return make_memory_file("test", size_bytes).take(); }

// With the descriptors that welcome() announces, and `more_bytes` behind each shared memory.
Channel::Message with_descriptors(const msg::Welcome& welcome, uint64_t more_bytes = 0) {
  Channel::Message message{encode(msg::ToInterceptor{welcome})};
  for (const uint64_t size_bytes : {sizeof(RankBlock), sizeof(mpi::Mailbox), sizeof(SpanRing)})
    message.fds.push_back(memory(size_bytes + more_bytes));
  message.fds.push_back(memory(kVerdictBytes));
  const SaveBoard board = SaveBoard::create({&kChunk, 1}).take();
  EXPECT_EQ(ftruncate(board.fd(), *size_of(board.fd()) + more_bytes), 0);
  message.fds.emplace_back(dup(board.fd()));
  return message;
}

Channel::Message through_a_channel(const Channel::Message& message) {
  const std::string name = "reprise-test-" + std::to_string(random_u64());
  const Fd listener = Channel::listen(name).take();
  const Channel interceptor = Channel::connect(name).take();
  std::vector<int> fds;
  fds.reserve(message.fds.size());
  for (const Fd& fd : message.fds) fds.push_back(fd.get());
  EXPECT_TRUE(Channel::accept(listener.get())->send(message.bytes, fds));
  return interceptor.receive().take();
}

// A ToInterceptor with this member of its union. The member is longer than any of ours, begins with
// `first_word`, and ends in data and a pointer that we do not know.
Bytes later_message(uint16_t member, uint64_t first_word) {
  capnp::MallocMessageBuilder builder;
  auto root = builder.getRoot<capnp::AnyPointer>().initAsAnyStruct(2, 2);
  std::memcpy(root.getDataSection().begin(), &member, sizeof member);
  auto body = root.getPointerSection()[0].initAsAnyStruct(16, 16);
  std::memcpy(body.getDataSection().begin(), &first_word, sizeof first_word);
  body.getDataSection().back() = 1;
  body.getPointerSection()[15].setAs<capnp::Text>("new");
  const auto words = capnp::messageToFlatArray(builder);
  const ByteView bytes = std::as_bytes(std::span(words.begin(), words.size()));
  return {bytes.begin(), bytes.end()};
}

template <typename T>
void expect_refusal(const Result<T>& result, const std::string& sign) {
  ASSERT_FALSE(result) << sign;
  EXPECT_THAT(result.error().text(), AllOf(HasSubstr(sign), HasSubstr("resume the job with")));
}

TEST(LaterAgent, MayAddFields) {
  constexpr uint16_t kPark = 3;
  const Result<msg::ToInterceptor::Body> body = read_message(later_message(kPark, 7));
  ASSERT_TRUE(body) << body.error().text();
  EXPECT_TRUE(*body == msg::ToInterceptor::Body(msg::Park{.cut = 7}));
}

TEST(LaterAgent, MayAppendDescriptorsAndSharedMemory) {
  Channel::Message message = with_descriptors(welcome(), 4096);
  while (message.fds.size() < 32) message.fds.push_back(memory(1));
  const Result<Attachment> attachment = read_welcome(through_a_channel(message));
  ASSERT_TRUE(attachment) << attachment.error().text();
  EXPECT_EQ(attachment->welcome.rank, 2U);
  EXPECT_EQ(*size_of(attachment->verdicts.get()), kVerdictBytes);
  // Were the appended zeros taken for entries, the search would miss this one.
  EXPECT_FALSE(attachment->board.value().is_safe(kChunk));
  EXPECT_TRUE(attachment->board.value().is_safe({kChunk.end, kChunk.end + 1}));
}

TEST(LaterAgent, IsToldOfAnUnknownKindOfMessage) {
  expect_refusal(read_message(later_message(1000, 0)), "a kind of message");
}

TEST(LaterAgent, IsToldOfAnUnknownValue) {
  const auto read = [](msg::ToInterceptor::Body body) {
    return read_message(encode(msg::ToInterceptor{std::move(body)}));
  };
  const msg::Injection injection{.kind = msg::InjectionKind{99}};
  expect_refusal(read(msg::Decision{msg::Rung{99}}), "rung 99");
  expect_refusal(read(msg::Arm{injection}), "injection kind 99");
  expect_refusal(read(msg::Welcome{.version = kLinkVersion, .injections = {injection}}),
                 "injection kind 99");
  const auto read_settings = [&](const msg::RankSettings& settings) {
    return read(msg::Welcome{.version = kLinkVersion, .settings = settings});
  };
  expect_refusal(read_settings({.save = msg::SaveMode{99}}), "save mode 99");
  expect_refusal(read_settings({.profile = msg::ProfileMode{99}}), "profile mode 99");
  expect_refusal(read_settings({.listing = msg::ListingChoice{99}}), "listing choice 99");
}

TEST(LaterAgent, IsToldOfAnotherVersionOrOfWhatItLeftOut) {
  expect_refusal(read_welcome(with_descriptors({.version = kLinkVersion + 1})), "version differs");
  Channel::Message fewer = with_descriptors(welcome());
  fewer.fds.pop_back();
  expect_refusal(read_welcome(std::move(fewer)), "too few descriptors");
  Channel::Message smaller = with_descriptors(welcome());
  smaller.fds[2] = memory(sizeof(SpanRing) - 1);
  expect_refusal(read_welcome(std::move(smaller)), "too small");
}

// These lie in the ring as they are, so a field added to trace.capnp would change the link.
TEST(LaterAgent, ReadsTheRingAsItWasWritten) {
  EXPECT_EQ(sizeof(SpanRing), 192 + 4 * kMiB);
  EXPECT_EQ(sizeof(msg::Span), 72);
  EXPECT_EQ(sizeof(msg::MemoryEffect), 32);
}

}  // namespace
}  // namespace reprise::interceptor
