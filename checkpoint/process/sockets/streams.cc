#include "checkpoint/process/sockets/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "checkpoint/process/sockets/host.h"

namespace reprise::sockets {
namespace {

using namespace std::chrono_literals;
using msg::StreamNote;

// Both ends must give up together, so time is counted in rounds. They slow down to this pause.
constexpr auto kLongestPause = 20ms;
constexpr int kRoundsToArrive = 100;
constexpr int kMostRounds = 2000;
// Notes pass through the coordinator, which bounds their size.
constexpr uint64_t kPieceBytes = 256 * kKiB;
constexpr uint64_t kSlackBytes = 128 * kKiB;

// A buffer's size covers the kernel's own records too.
uint64_t usable(uint64_t buffer_bytes) { return buffer_bytes / 10 * 9; }

uint64_t room_when_new() {
  return usable(buffer_limits().send_bytes + buffer_limits().receive_bytes);
}

// Of one direction. Both ends derive it from the same notes.
enum class Flow { kArriving, kTaking, kReturning, kRefilling, kSettled, kRefused };

Flow next_flow(Flow flow, const StreamNote& sender, const StreamNote& receiver, int round) {
  switch (flow) {
    case Flow::kArriving:
      if (sender.unacknowledged == 0) return Flow::kSettled;
      if (sender.unsent == 0 || !sender.can_write)
        return round < kRoundsToArrive ? flow : Flow::kRefused;
      return sender.unacknowledged + receiver.unread <=
                     usable(sender.send_room + receiver.receive_room)
                 ? Flow::kTaking
                 : Flow::kRefused;
    case Flow::kTaking:
      return sender.unacknowledged == 0 ? Flow::kReturning : flow;
    case Flow::kReturning:
      return receiver.is_last_piece ? Flow::kRefilling : flow;
    case Flow::kRefilling:
      return sender.left == 0 ? Flow::kSettled : flow;
    default:
      return flow;
  }
}

class Stream {
 public:
  Stream(End end, Flow first)
      : end_(end), in_(first), out_(first), is_taken_(first != Flow::kArriving) {}

  [[nodiscard]] bool is_done() const { return in_ >= Flow::kSettled && out_ >= Flow::kSettled; }
  [[nodiscard]] bool is_returning() const {
    return in_ == Flow::kReturning || out_ == Flow::kReturning;
  }
  [[nodiscard]] bool is_disturbed() const {
    return (in_ != Flow::kArriving && in_ < Flow::kSettled) ||
           (out_ != Flow::kArriving && out_ < Flow::kSettled);
  }

  Status act(std::vector<msg::Note>& notes) {
    own_ = {};
    REPRISE_TRY(receive());
    REPRISE_TRY(send());
    const TcpSocket::Condition now = REPRISE_TRY(end_.socket.condition());
    own_.unacknowledged = now.unacknowledged;
    own_.unsent = now.unsent;
    own_.can_write = now.can_write();
    own_.send_room = std::max(end_.socket.send_buffer_bytes(), buffer_limits().send_bytes);
    own_.unread = now.unread;
    own_.receive_room =
        std::max(end_.socket.receive_buffer_bytes(), buffer_limits().receive_bytes / 2);
    notes.push_back({end_.saved.key, encode(own_)});
    notes.push_back({end_.saved.partner_key});
    return {};
  }

  Status hear(const Exchange::Notes& notes, int round) {
    other_ = REPRISE_TRY(only_note<StreamNote>(notes, end_.saved.partner_key));
    refill_.insert(refill_.end(), other_.piece.begin(), other_.piece.end());
    in_ = next_flow(in_, other_, own_, round);
    out_ = next_flow(out_, own_, other_, round);
    return {};
  }

  Status finish() {
    end_.socket.release_buffers();
    if (in_ == Flow::kRefused || out_ == Flow::kRefused) return too_much_in_flight(end_.saved);
    if (!is_taken_) end_.saved.unread = REPRISE_TRY(end_.socket.peek());
    return {};
  }

 private:
  Status receive() {
    TcpSocket& socket = end_.socket;
    Bytes& taken = end_.saved.unread;
    if (in_ == Flow::kArriving) {
      // A sender that has shut down could not write it again.
      if (other_.unsent != 0) grow_receiver(other_.unacknowledged);
      socket.acknowledge();
    } else if (in_ == Flow::kTaking || in_ == Flow::kReturning) {
      is_taken_ = true;
      socket.hold_buffers();  // The kernel would take us for a fast reader.
      while (REPRISE_TRY(socket.take(taken)) != 0) socket.acknowledge();
    } else if (in_ == Flow::kRefilling && other_.left != 0 && ++rounds_unfilled_ > 1) {
      grow_receiver(other_.left);
    }
    if (in_ != Flow::kReturning) return {};
    const ByteView piece =
        ByteView(taken).subspan(returned_, std::min(kPieceBytes, taken.size() - returned_));
    own_.piece.assign(piece.begin(), piece.end());
    own_.is_last_piece = (returned_ += piece.size()) == taken.size();
    return {};
  }

  void grow_receiver(uint64_t extra_bytes) {
    const Result<TcpSocket::Condition> now = end_.socket.condition();
    const uint64_t total_bytes = (now ? now->unread : 0) + extra_bytes;
    end_.socket.grow_receive_buffer(total_bytes + total_bytes / 8 + kSlackBytes);
  }

  Status send() {
    if (out_ != Flow::kRefilling) return {};
    const auto rest = [&] { return ByteView(refill_).subspan(refilled_); };
    if (!rest().empty()) refilled_ += REPRISE_TRY(end_.socket.put(rest()));
    if (!rest().empty()) {
      end_.socket.grow_send_buffer(rest().size() + kSlackBytes);
      refilled_ += REPRISE_TRY(end_.socket.put(rest()));
    }
    own_.left = rest().size();
    return {};
  }

  End end_;
  Flow in_;
  Flow out_;
  StreamNote own_;
  StreamNote other_;
  bool is_taken_;
  uint64_t returned_ = 0;
  int rounds_unfilled_ = 0;
  Bytes refill_;
  uint64_t refilled_ = 0;
};

// A stream that is refused does not end the rounds: the other ends of the rest count on them.
Status run_rounds(std::vector<Stream>& streams, Exchange& exchange) {
  for (int round = 0; !std::ranges::all_of(streams, &Stream::is_done); ++round) {
    if (round == kMostRounds) {
      return Error{"a TCP connection between ranks does not take back the bytes that it held",
                   kBacklogRemedy, Error::Next::kTryLater};
    }
    if (std::ranges::none_of(streams, &Stream::is_returning))
      std::this_thread::sleep_for(std::min<Clock::duration>(round * 200us, kLongestPause));
    std::vector<msg::Note> own;
    for (Stream& stream : streams) {
      if (!stream.is_done()) REPRISE_TRY(stream.act(own));
    }
    const Exchange::Notes notes = REPRISE_TRY(exchange.trade(std::move(own)));
    for (Stream& stream : streams) {
      if (!stream.is_done()) REPRISE_TRY(stream.hear(notes, round));
    }
  }
  return {};
}

Status settle(std::span<const End> ends, Flow first, Exchange& exchange, bool& spoiled) {
  std::vector<Stream> streams;
  for (const End& end : ends) streams.emplace_back(end, first);
  Status status = run_rounds(streams, exchange);
  spoiled = std::ranges::any_of(streams, &Stream::is_disturbed);
  for (Stream& stream : streams) {
    const Status finished = stream.finish();
    if (status) status = finished;
  }
  return status;
}

}  // namespace

Status save_streams(std::span<const End> ends, Exchange& exchange, bool& spoiled) {
  return settle(ends, Flow::kArriving, exchange, spoiled);
}

Status restore_streams(std::span<const End> ends, Exchange& exchange) {
  for (const End& end : ends) {
    if (end.saved.unread.size() > usable(buffer_limits().receive_bytes / 2))
      end.socket.grow_receive_buffer(end.saved.unread.size());
  }
  bool spoiled = false;
  return settle(ends, Flow::kReturning, exchange, spoiled);
}

Error too_much_in_flight(const msg::SavedSocket& saved) {
  return {fmt::format("too much is in flight on the connection between {} and {}", saved.local,
                      saved.peer),
          kBacklogRemedy, Error::Next::kTryLater};
}

Status check_backlog(const msg::SavedSocket& saved) {
  return saved.unread.size() <= room_when_new() ? Status() : too_much_in_flight(saved);
}

}  // namespace reprise::sockets
