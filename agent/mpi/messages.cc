#include "agent/mpi/messages.h"

#include <algorithm>
#include <cstring>

namespace reprise::mpi {
namespace {

// A blocking send waits while earlier ones of this much are unreceived. Non-blocking ones never
// take the load that far, so a program that would run without any buffering cannot deadlock here.
constexpr uint64_t kBufferedBytes = 64 * kMiB;
// Roughly what MPI keeps for each message, at both ends.
constexpr uint64_t kOverheadBytes = 4 * kKiB;
constexpr uint64_t kPieceBytes = 256 * kMiB;
constexpr uint64_t kTickets = 1 << 30;
// Keeps a flood of messages from starving the mailbox.
constexpr int kCollectedAtOnce = 64;

static_assert(kAny == MPI_ANY_SOURCE);

}  // namespace

bool Messages::Message::matches(const msg::MpiReceive& receive) const {
  return envelope.communicator == receive.communicator &&
         (receive.peer == kAny || receive.peer == sender) &&
         (receive.tag == kAny ? envelope.tag >= 0 : receive.tag == envelope.tag);
}

Answer Messages::Message::answer() const {
  return {.peer = sender, .tag = envelope.tag, .packed_bytes = envelope.data_bytes};
}

Reply Messages::Message::into_reply() {
  Reply reply{answer(), std::move(parcel), sizeof envelope};
  reply.answer.data_bytes = envelope.data_bytes;
  return reply;
}

msg::MpiMessage Messages::Message::stored(uint64_t request) const {
  msg::MpiMessage message{envelope.communicator, sender, envelope.tag, envelope.synchronous,
                          envelope.data_bytes,   {},     request,      envelope.ticket};
  for (ByteView rest = parcel.bytes().subspan(sizeof envelope, envelope.data_bytes);
       !rest.empty();) {
    const ByteView piece = rest.first(std::min(rest.size(), kPieceBytes));
    message.pieces.emplace_back(piece.begin(), piece.end());
    rest = rest.subspan(piece.size());
  }
  return message;
}

Storage Messages::wrap(const Envelope& envelope) {
  Storage parcel(sizeof envelope + envelope.data_bytes);
  std::memcpy(parcel.data(), &envelope, sizeof envelope);
  return parcel;
}

bool Messages::has_room(uint64_t weight) {
  if (post_.load() + weight >= kBufferedBytes) post_.progress(true);
  return post_.load() + weight < kBufferedBytes;
}

std::optional<Reply> Messages::send(Request& request) {
  const Call& call = request.call();
  const ByteView data = request.section(kSendData);
  const bool bounded = call.mode != SendMode::kBuffered;
  uint64_t weight = bounded ? data.size() + kOverheadBytes : 0;
  Envelope envelope{call.communicator, call.tag, call.mode == SendMode::kSynchronous, 0,
                    data.size()};
  const bool pending = call.request != 0 && bounded && (envelope.synchronous || !has_room(weight));
  if (pending) {
    envelope.synchronous = true;
    envelope.ticket = static_cast<int32_t>(1 + call.request % kTickets);
    weight = 0;
    post_receive({call.request, call.communicator, call.peer, kAcknowledgeTag - envelope.ticket});
  } else if (bounded && !has_room(0)) {
    return std::nullopt;
  }
  // The request becomes the parcel, which saves a copy: the envelope overwrites the end of the
  // call.
  static_assert(sizeof envelope <= sizeof call);
  const size_t offset = request.offset_of(kSendData) - sizeof envelope;
  Storage parcel = request.take_bytes();
  std::memcpy(parcel.data() + offset, &envelope, sizeof envelope);
  post_.send(call.peer, std::move(parcel), weight, offset);
  return Reply{{.pending = pending}};
}

std::optional<Reply> Messages::receive_or_probe(const Call& call) {
  const msg::MpiReceive receive{0, call.communicator, call.peer, call.tag};
  auto found = std::find_if(arrived_.begin(), arrived_.end(),
                            [&](const Message& message) { return message.matches(receive); });
  // Only as much is taken in as this call needs, which keeps senders from running far ahead.
  while (found == arrived_.end()) {
    if (!collect(call.peer)) return std::nullopt;
    found = arrived_.end() - (!arrived_.empty() && arrived_.back().matches(receive) ? 1 : 0);
  }
  if (call.operation == Operation::kProbe) {
    Reply reply{found->answer()};
    if (call.request != 0) {
      match(call.request, std::move(*found));
      arrived_.erase(found);
    }
    return reply;
  }
  owe_for(*found);
  Reply reply = found->into_reply();
  arrived_.erase(found);
  return reply;
}

std::optional<Reply> Messages::complete(Request& request) {
  const ByteView bytes = request.section(kSendData);
  const std::span numbers(reinterpret_cast<const uint64_t*>(bytes.data()),
                          bytes.size() / sizeof(uint64_t));
  do {
    for (const uint64_t number : numbers) {
      if (auto node = matched_.extract(number)) {
        Reply reply = node.mapped().into_reply();
        reply.answer.request = number;
        return reply;
      }
    }
  } while (collect_posted());
  return std::nullopt;
}

void Messages::post_receive(const msg::MpiReceive& receive) {
  const auto found = std::find_if(arrived_.begin(), arrived_.end(),
                                  [&](const Message& message) { return message.matches(receive); });
  if (found != arrived_.end()) {
    match(receive.request, std::move(*found));
    arrived_.erase(found);
    return;
  }
  posted_.push_back(receive);
  ++posted_by_peer_[receive.peer];
}

// The outcome is a message, because another thread may be waiting for the request already.
void Messages::cancel(uint64_t request) {
  const auto receive = find_posted(request);
  if (receive == posted_.end()) return;
  const Envelope envelope{receive->communicator, kCancelledTag};
  match(request, {receive->peer, envelope, wrap(envelope)});
  withdraw(receive);
}

void Messages::abandon(uint64_t request) {
  if (const auto receive = find_posted(request); receive != posted_.end()) receive->request = 0;
  matched_.erase(request);
}

bool Messages::collect(int rank) {
  std::optional<Post::Parcel> parcel = post_.receive(rank);
  if (!parcel) return false;
  Message message{parcel->sender, {}, std::move(parcel->bytes)};
  std::memcpy(&message.envelope, message.parcel.data(), sizeof message.envelope);
  const auto receive = std::find_if(posted_.begin(), posted_.end(),
                                    [&](const auto& posted) { return message.matches(posted); });
  if (receive == posted_.end()) {
    arrived_.push_back(std::move(message));
  } else {
    match(receive->request, std::move(message));
    withdraw(receive);
  }
  return true;
}

bool Messages::collect_posted() {
  bool any = false;
  // By key, since a match erases entries.
  for (auto next = posted_by_peer_.begin(); next != posted_by_peer_.end();) {
    const int peer = next->first;
    for (int i = 0; i < kCollectedAtOnce && posted_by_peer_.contains(peer) && collect(peer); ++i) {
      any = true;
    }
    next = posted_by_peer_.upper_bound(peer);
  }
  return any;
}

void Messages::acknowledge() {
  for (const auto& [communicator, sender, ticket] : owed_) {
    post_.send(sender, wrap({communicator, kAcknowledgeTag - ticket}), 0);
  }
  owed_.clear();
}

void Messages::owe_for(const Message& message) {
  const Envelope& envelope = message.envelope;
  if (envelope.synchronous)
    owed_.push_back({envelope.communicator, message.sender, envelope.ticket});
}

void Messages::match(uint64_t request, Message message) {
  owe_for(message);
  if (request != 0) matched_.emplace(request, std::move(message));
}

Messages::Posted::iterator Messages::find_posted(uint64_t request) {
  return std::find_if(posted_.begin(), posted_.end(),
                      [&](const msg::MpiReceive& receive) { return receive.request == request; });
}

void Messages::withdraw(Posted::iterator receive) {
  if (--posted_by_peer_[receive->peer] == 0) posted_by_peer_.erase(receive->peer);
  posted_.erase(receive);
}

void Messages::store(msg::MpiState& state) const {
  for (const Message& message : arrived_) state.messages.push_back(message.stored(0));
  for (const auto& [request, message] : matched_) state.messages.push_back(message.stored(request));
  state.posted.assign(posted_.begin(), posted_.end());
  state.owed = owed_;
}

void Messages::load(const msg::MpiState& state) {
  arrived_.clear();
  posted_.clear();
  posted_by_peer_.clear();
  matched_.clear();
  owed_ = state.owed;
  for (const msg::MpiReceive& receive : state.posted) post_receive(receive);
  for (const msg::MpiMessage& stored : state.messages) {
    Envelope envelope{stored.communicator, stored.tag, stored.synchronous, stored.ticket};
    for (const Bytes& piece : stored.pieces) envelope.data_bytes += piece.size();
    Message message{stored.sender, envelope, wrap(envelope)};
    std::byte* end = message.parcel.data() + sizeof envelope;
    for (const Bytes& piece : stored.pieces) {
      end = std::copy(piece.begin(), piece.end(), end);
    }
    if (stored.request == 0) {
      arrived_.push_back(std::move(message));
    } else {
      matched_.emplace(stored.request, std::move(message));
    }
  }
}

}  // namespace reprise::mpi
