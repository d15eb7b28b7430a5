#include "common/protocol/mpi_mailbox.h"

#include <algorithm>
#include <utility>

#include "common/base/futex.h"
#include "common/base/result.h"

namespace reprise::mpi {
namespace {

// About what a sleep and a wake cost. Spinning longer takes cores from ranks that have work.
constexpr std::chrono::microseconds kSpin{5};
// Lets the agent pad a request without moving it.
constexpr size_t kSpareBytes = 64;

bool changes_soon(const std::atomic<uint32_t>& word, uint32_t seen) {
  const Deadline spin_end = Clock::now() + kSpin;
  while (word == seen) {
    if (Clock::now() >= spin_end) return false;
  }
  return true;
}

void sleep_on(const std::atomic<uint32_t>& word, uint32_t seen, std::atomic<bool>& sleeps,
              std::chrono::nanoseconds timeout) {
  sleeps = true;
  futex_wait(word, seen, timeout);
  sleeps = false;
}

}  // namespace

void Mailbox::ring() {
  ++doorbell;
  if (server_sleeps) futex_wake_all(doorbell);
}

MailboxClient::MailboxClient(Mailbox& mailbox, std::span<const ByteView> request)
    : mailbox_(mailbox) {
  mailbox_.request_bytes = 0;
  for (const ByteView part : request) mailbox_.request_bytes += part.size();
  mailbox_.filled_bytes = 0;
  for (ByteView part : request) {
    while (!part.empty()) {
      if (mailbox_.filled_bytes == Mailbox::kWindowBytes) yield_turn(Mailbox::kRequestPart);
      const size_t size = std::min(part.size(), Mailbox::kWindowBytes - mailbox_.filled_bytes);
      std::copy_n(part.data(), size, mailbox_.window + mailbox_.filled_bytes);
      mailbox_.filled_bytes += size;
      part = part.subspan(size);
    }
  }
  yield_turn(Mailbox::kRequestPart);
}

void MailboxClient::read(std::span<std::byte> out) {
  while (!out.empty()) {
    if (position_ == mailbox_.filled_bytes) yield_turn(Mailbox::kNextReplyPart);
    const size_t size = std::min(out.size(), mailbox_.filled_bytes - position_);
    REPRISE_CHECK(size > 0);
    std::copy_n(mailbox_.window + position_, size, out.data());
    position_ += size;
    out = out.subspan(size);
  }
}

void MailboxClient::yield_turn(Mailbox::Turn turn) {
  position_ = 0;
  mailbox_.turn = turn;
  mailbox_.ring();
  // This wait is the application's own, as long as its MPI call lasts. It dies with its agent.
  while (mailbox_.turn == turn) {
    if (changes_soon(mailbox_.turn, turn)) return;
    sleep_on(mailbox_.turn, turn, mailbox_.client_sleeps, std::chrono::seconds(1));
  }
}

std::optional<Bytes> MailboxServer::poll() {
  const uint32_t turn = mailbox_.turn;
  if (turn == Mailbox::kNextReplyPart) fill_window(0);
  if (turn != Mailbox::kRequestPart) return std::nullopt;

  REPRISE_CHECK(mailbox_.filled_bytes <= Mailbox::kWindowBytes);
  request_.reserve(mailbox_.request_bytes + kSpareBytes);
  request_.insert(request_.end(), mailbox_.window, mailbox_.window + mailbox_.filled_bytes);
  if (request_.size() >= mailbox_.request_bytes) return std::exchange(request_, {});
  mailbox_.filled_bytes = 0;
  yield_turn();
  return std::nullopt;
}

void MailboxServer::reply(ByteView head, Bytes body, size_t offset, size_t end) {
  reply_ = std::move(body);
  unsent_ = ByteView(reply_).subspan(offset, end - offset);
  std::copy(head.begin(), head.end(), mailbox_.window);
  fill_window(head.size());
}

void MailboxServer::clear() {
  request_ = Bytes();
  reply_ = Bytes();
  unsent_ = {};
  mailbox_.turn = Mailbox::kClient;
}

void MailboxServer::wait(uint32_t seen, std::chrono::nanoseconds timeout) const {
  if (!spin(seen)) sleep(seen, timeout);
}

bool MailboxServer::spin(uint32_t seen) const { return changes_soon(mailbox_.doorbell, seen); }

void MailboxServer::sleep(uint32_t seen, std::chrono::nanoseconds timeout) const {
  sleep_on(mailbox_.doorbell, seen, mailbox_.server_sleeps, timeout);
}

void MailboxServer::fill_window(size_t filled_bytes) {
  const size_t size = std::min(unsent_.size(), Mailbox::kWindowBytes - filled_bytes);
  std::copy_n(unsent_.data(), size, mailbox_.window + filled_bytes);
  mailbox_.filled_bytes = filled_bytes + size;
  unsent_ = unsent_.subspan(size);
  yield_turn();
  if (unsent_.empty()) reply_ = Bytes();
}

void MailboxServer::yield_turn() {
  mailbox_.turn = Mailbox::kClient;
  if (mailbox_.client_sleeps) futex_wake_all(mailbox_.turn);
}

}  // namespace reprise::mpi
