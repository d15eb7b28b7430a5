// Requests and replies of any size between an application and its agent, through shared memory.
//
// Each call in progress has a slot, in which the two sides take turns. Data passes through two
// windows alternately, so one side fills a window while the other empties the last. A waiting
// client sleeps. The server never waits for a client, which may therefore die at any moment. Zeroed
// memory is an idle mailbox, and a slot takes no pages until it is used.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <optional>

#include "common/base/function_ref.h"
#include "common/protocol/mpi_storage.h"

namespace reprise::mpi {

// What one side spins on has a cache line to itself, or the other's writes would each fetch it.
constexpr size_t kCacheLineBytes = 64;

struct Slot {
  enum Turn : uint32_t { kClient, kRequestPart, kNextReplyPart };
  static constexpr size_t kWindowBytes = 512 * kKiB;
  using Windows = std::array<std::array<std::byte, kWindowBytes>, 2>;

  std::atomic<uint32_t> turn;
  // A wake is a system call, and most turns need none.
  std::atomic<bool> client_sleeps;
  uint64_t total_bytes;  // Of the request, or of the reply.
  // Apart, because the server may still be filling a window with what the client will drop.
  alignas(kCacheLineBytes) Windows request;
  Windows reply;
};

struct Mailbox {
  static constexpr uint32_t kSlots = 256;

  std::atomic<uint32_t> doorbell;  // Changes to wake the server.
  std::atomic<bool> server_sleeps;
  std::atomic<uint32_t> slots_used;  // None from this one on has held a request.
  std::array<Slot, kSlots> slots;

  void ring();
};

// One request and its reply.
class MailboxClient {
 public:
  // Sends the parts, joined, through a slot that is the caller's alone, and waits for the reply.
  MailboxClient(Mailbox& mailbox, uint32_t slot, std::span<const ByteView> request);

  // Takes the next bytes of the reply. What is not read is dropped.
  void read(std::span<std::byte> out);

 private:
  void yield_turn(Slot::Turn turn);
  void await_turn();

  Mailbox& mailbox_;
  Slot& slot_;
  size_t position_ = 0;  // In the reply.
};

// The server's side of one slot.
class SlotServer {
 public:
  explicit SlotServer(Slot& slot) : slot_(&slot) {}

  // Takes the server's turn, if it has come. Returns a request once it is whole; answer that with
  // reply() before polling again.
  std::optional<Storage> poll();
  // Replies with `head`, which is small, and then the bytes of `body` from `offset` to `end`.
  void reply(ByteView head, Storage body, size_t offset, size_t end);
  // Forgets a client that has died.
  void clear();

  // Whether poll() has something to do.
  [[nodiscard]] bool has_turn() const { return !answering_ && slot_->turn != Slot::kClient; }

 private:
  void fill_window(size_t filled_bytes);
  void yield_turn();

  Slot* slot_;
  Storage request_;
  size_t received_bytes_ = 0;
  bool answering_ = false;
  Storage reply_;
  ByteView unsent_;
  size_t filled_windows_ = 0;
};

// Waits for the doorbell to move on from `seen`, or for `has_turn` to hold.
class MailboxWatch {
 public:
  MailboxWatch(Mailbox& mailbox, uint32_t seen, FunctionRef<bool()> has_turn)
      : mailbox_(mailbox), seen_(seen), has_turn_(has_turn) {}

  // For about what a sleep would cost. Says whether the wait is over.
  [[nodiscard]] bool spin() const;
  void sleep(std::chrono::nanoseconds timeout) const;

 private:
  Mailbox& mailbox_;
  uint32_t seen_;
  FunctionRef<bool()> has_turn_;
};

}  // namespace reprise::mpi
