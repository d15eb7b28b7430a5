// Requests and replies of any size between an application and its agent, through shared memory.
//
// The two take turns with one window. A waiting client sleeps. The server never waits for the
// client, which may therefore die at any moment. Zeroed memory is an idle mailbox.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "common/base/types.h"

namespace reprise::mpi {

struct Mailbox {
  enum Turn : uint32_t { kClient, kRequestPart, kNextReplyPart };
  static constexpr size_t kWindowBytes = kMiB;

  std::atomic<uint32_t> turn;
  std::atomic<uint32_t> doorbell;  // Changes whenever the server has something to look at.
  // Whether each side may be asleep. A wake is a system call, and most turns need none.
  std::atomic<bool> client_sleeps;
  std::atomic<bool> server_sleeps;
  uint64_t request_bytes;
  uint64_t filled_bytes;
  alignas(64) std::byte window[kWindowBytes];

  void ring();
};

// One request and its reply.
class MailboxClient {
 public:
  // Sends the parts, joined, and waits for the reply.
  MailboxClient(Mailbox& mailbox, std::span<const ByteView> request);

  // Takes the next bytes of the reply. What is not read is dropped.
  void read(std::span<std::byte> out);

 private:
  void yield_turn(Mailbox::Turn turn);

  Mailbox& mailbox_;
  size_t position_ = 0;
};

class MailboxServer {
 public:
  explicit MailboxServer(Mailbox& mailbox) : mailbox_(mailbox) {}

  // Takes the server's turn, if it has come. Returns a request once it is whole; answer that with
  // reply() before polling again.
  std::optional<Bytes> poll();
  // Replies with `head`, which is small, and then the bytes of `body` from `offset` to `end`.
  void reply(ByteView head, Bytes body, size_t offset, size_t end);
  // Forgets a client that has died.
  void clear();

  [[nodiscard]] uint32_t doorbell() const { return mailbox_.doorbell; }
  // Sleeps for at most `timeout`, unless the doorbell no longer holds `seen`.
  void wait(uint32_t seen, std::chrono::nanoseconds timeout) const;
  // The two halves of wait(). The first says whether the doorbell has moved.
  [[nodiscard]] bool spin(uint32_t seen) const;
  void sleep(uint32_t seen, std::chrono::nanoseconds timeout) const;

 private:
  void fill_window(size_t filled_bytes);
  void yield_turn();

  Mailbox& mailbox_;
  Bytes request_;
  Bytes reply_;
  ByteView unsent_;
};

}  // namespace reprise::mpi
