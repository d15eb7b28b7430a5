#include "common/protocol/mpi_mailbox.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <utility>

#include "common/base/futex.h"
#include "common/base/result.h"

namespace reprise::mpi {
namespace {

// About what a sleep and a wake cost. Spinning longer takes cores from ranks that have work.
constexpr std::chrono::microseconds kSpin{5};
// Reading the clock takes longer than a look.
constexpr int kLooksPerReading = 32;

template <typename Condition>
bool holds_soon(Condition condition) {
  std::optional<Deadline> spin_end;
  for (;;) {
    for (int look = 0; look < kLooksPerReading; ++look) {
      if (condition()) return true;
    }
    const Deadline now = Clock::now();
    if (!spin_end) spin_end = now + kSpin;
    if (now >= *spin_end) return false;
  }
}

// From the byte at `position` of a request or a reply to the end of its window.
std::span<std::byte> window_at(Slot::Windows& windows, size_t position) {
  return std::span(windows[position / Slot::kWindowBytes % 2])
      .subspan(position % Slot::kWindowBytes);
}

// Empties a window into a buffer of `total_bytes`. One too large for the cache is written past it,
// which saves reading each line first. memcpy would do that too, but sees only a window at a time.
void copy_out(ByteView from, std::byte* to, [[maybe_unused]] size_t total_bytes) {
#ifdef __SSE2__
  constexpr size_t kUncachedBytes = 8 * kMiB;
  if (total_bytes >= kUncachedBytes) {
    const size_t head = std::min(from.size(), -reinterpret_cast<uintptr_t>(to) % kCacheLineBytes);
    to = std::copy_n(from.data(), head, to);
    for (from = from.subspan(head); from.size() >= kCacheLineBytes;
         from = from.subspan(kCacheLineBytes)) {
      for (size_t i = 0; i < kCacheLineBytes; i += sizeof(__m128i), to += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from.data() + i)));
      }
    }
    _mm_sfence();
  }
#endif
  std::copy(from.begin(), from.end(), to);
}

bool begins_later_window(size_t position) {
  return position != 0 && position % Slot::kWindowBytes == 0;
}

}  // namespace

void Mailbox::ring() {
  ++doorbell;
  if (server_sleeps) futex_wake_all(doorbell);
}

MailboxClient::MailboxClient(Mailbox& mailbox, uint32_t slot, std::span<const ByteView> request)
    : mailbox_(mailbox), slot_(mailbox.slots[slot]) {
  for (uint32_t used = mailbox_.slots_used; used <= slot;) {
    if (mailbox_.slots_used.compare_exchange_weak(used, slot + 1)) mailbox_.ring();
  }
  size_t total_bytes = 0;
  for (const ByteView part : request) total_bytes += part.size();
  size_t position = 0;
  const auto hand_over = [&] {
    if (position <= Slot::kWindowBytes) {
      slot_.total_bytes = total_bytes;
    } else {
      await_turn();
    }
    yield_turn(Slot::kRequestPart);
  };
  for (ByteView part : request) {
    while (!part.empty()) {
      if (begins_later_window(position)) hand_over();
      const std::span<std::byte> room = window_at(slot_.request, position);
      const size_t size = std::min(part.size(), room.size());
      std::copy_n(part.data(), size, room.data());
      position += size;
      part = part.subspan(size);
    }
  }
  hand_over();
  await_turn();
}

void MailboxClient::read(std::span<std::byte> out) {
  REPRISE_CHECK(position_ + out.size() <= slot_.total_bytes);
  while (!out.empty()) {
    if (begins_later_window(position_)) {
      yield_turn(Slot::kNextReplyPart);
      await_turn();
    }
    const ByteView filled = window_at(slot_.reply, position_);
    const size_t size = std::min(out.size(), filled.size());
    copy_out(filled.first(size), out.data(), slot_.total_bytes);
    position_ += size;
    out = out.subspan(size);
  }
}

void MailboxClient::yield_turn(Slot::Turn turn) {
  slot_.turn = turn;
  if (mailbox_.server_sleeps) mailbox_.ring();
}

// This wait is the application's own, as long as its MPI call lasts. It dies with its agent.
void MailboxClient::await_turn() {
  if (holds_soon([&] { return slot_.turn == Slot::kClient; })) return;
  slot_.client_sleeps = true;
  for (uint32_t turn = slot_.turn; turn != Slot::kClient; turn = slot_.turn) {
    futex_wait(slot_.turn, turn, std::chrono::seconds(1));
  }
  slot_.client_sleeps = false;
}

std::optional<Storage> SlotServer::poll() {
  if (!has_turn()) return std::nullopt;
  if (slot_->turn == Slot::kNextReplyPart) {
    yield_turn();
    fill_window(0);
    return std::nullopt;
  }
  if (received_bytes_ == 0) request_ = Storage(slot_->total_bytes);
  const size_t size = std::min(request_.size() - received_bytes_, Slot::kWindowBytes);
  copy_out(window_at(slot_->request, received_bytes_).first(size),
           request_.data() + received_bytes_, request_.size());
  received_bytes_ += size;
  if (received_bytes_ < request_.size()) {
    yield_turn();
    return std::nullopt;
  }
  received_bytes_ = 0;
  answering_ = true;
  return std::move(request_);
}

void SlotServer::reply(ByteView head, Storage body, size_t offset, size_t end) {
  reply_ = std::move(body);
  unsent_ = reply_.bytes().subspan(offset, end - offset);
  const size_t total_bytes = head.size() + unsent_.size();
  filled_windows_ = 0;
  std::copy(head.begin(), head.end(), slot_->reply[0].data());
  fill_window(head.size());
  slot_->total_bytes = total_bytes;
  answering_ = false;
  yield_turn();
  fill_window(0);
}

void SlotServer::clear() {
  *this = SlotServer(*slot_);
  slot_->turn = Slot::kClient;
  slot_->client_sleeps = false;
}

void SlotServer::fill_window(size_t filled_bytes) {
  const size_t size = std::min(unsent_.size(), Slot::kWindowBytes - filled_bytes);
  std::copy_n(unsent_.data(), size, slot_->reply[filled_windows_++ % 2].data() + filled_bytes);
  unsent_ = unsent_.subspan(size);
  if (unsent_.empty()) reply_ = Storage();
}

void SlotServer::yield_turn() {
  slot_->turn = Slot::kClient;
  if (slot_->client_sleeps) futex_wake_all(slot_->turn);
}

bool MailboxWatch::spin() const {
  return holds_soon([&] { return has_turn_() || mailbox_.doorbell != seen_; });
}

void MailboxWatch::sleep(std::chrono::nanoseconds timeout) const {
  mailbox_.server_sleeps = true;
  if (!has_turn_()) futex_wait(mailbox_.doorbell, seen_, timeout);
  mailbox_.server_sleeps = false;
}

}  // namespace reprise::mpi
