#include "agent/mpi/messages.h"

#include <algorithm>
#include <cstring>

namespace reprise::mpi {
namespace {

// A send waits while earlier ones of this much are unreceived. It waits for nothing else, so a
// program that would run without any buffering cannot deadlock here.
constexpr uint64_t kBufferedBytes = 64 * kMiB;
// Roughly what MPI keeps for each message, at both ends.
constexpr uint64_t kOverheadBytes = 4 * kKiB;
constexpr uint64_t kPieceBytes = 256 * kMiB;

}  // namespace

bool Messages::Message::matches(const Call& call) const {
  return envelope.communicator == call.communicator && (call.peer == kAny || call.peer == sender) &&
         (call.tag == kAny ? envelope.tag >= 0 : call.tag == envelope.tag);
}

Bytes Messages::wrap(const Envelope& envelope, ByteView data) {
  Bytes parcel;
  parcel.reserve(round_up(sizeof envelope + envelope.data_bytes, Post::kUnitBytes));
  parcel.resize(sizeof envelope);
  std::memcpy(parcel.data(), &envelope, sizeof envelope);
  parcel.insert(parcel.end(), data.begin(), data.end());
  return parcel;
}

std::optional<Reply> Messages::send(Request& request) {
  const Call& call = request.call();
  const bool bounded = call.mode != SendMode::kBuffered;
  if (bounded && post_.load() >= kBufferedBytes) {
    post_.progress(true);
    if (post_.load() >= kBufferedBytes) return std::nullopt;
  }
  const ByteView data = request.section(kSendData);
  const Envelope envelope{call.communicator, call.tag, call.mode == SendMode::kSynchronous,
                          call.packed_bytes, data.size()};
  post_.send(call.peer, wrap(envelope, data), bounded ? data.size() + kOverheadBytes : 0);
  return Reply{};
}

std::optional<Reply> Messages::receive_or_probe(const Call& call) {
  auto found = std::find_if(arrived_.begin(), arrived_.end(),
                            [&](const Message& message) { return message.matches(call); });
  // Only as much is taken in as this call needs, which keeps senders from running far ahead.
  while (found == arrived_.end()) {
    if (!collect(call.peer == kAny ? MPI_ANY_SOURCE : call.peer)) return std::nullopt;
    found = arrived_.end() - (arrived_.back().matches(call) ? 1 : 0);
  }
  const Envelope envelope = found->envelope;
  Reply reply{{.peer = found->sender, .tag = envelope.tag, .packed_bytes = envelope.packed_bytes}};
  if (call.operation == Operation::kProbe) return reply;

  if (envelope.synchronous) {
    post_.send(found->sender, wrap({call.communicator, kAcknowledgeTag}, {}), 0);
  }
  if (envelope.data_bytes > call.capacity_bytes) reply.answer.error = MPI_ERR_TRUNCATE;
  reply.answer.data_bytes = std::min(envelope.data_bytes, call.capacity_bytes);
  reply.storage = std::move(found->parcel);
  reply.offset = sizeof envelope;
  arrived_.erase(found);
  return reply;
}

bool Messages::collect(int rank) {
  std::optional<Post::Parcel> parcel = post_.receive(rank);
  if (!parcel) return false;
  Envelope envelope{};
  std::memcpy(&envelope, parcel->bytes.data(), sizeof envelope);
  arrived_.push_back({parcel->sender, envelope, std::move(parcel->bytes)});
  return true;
}

std::vector<msg::MpiMessage> Messages::stored() const {
  std::vector<msg::MpiMessage> stored;
  for (const auto& [sender, envelope, parcel] : arrived_) {
    msg::MpiMessage& message = stored.emplace_back(msg::MpiMessage{
        envelope.communicator, sender, envelope.tag, envelope.synchronous, envelope.packed_bytes});
    for (ByteView rest = ByteView(parcel).subspan(sizeof envelope, envelope.data_bytes);
         !rest.empty();) {
      const ByteView piece = rest.first(std::min(rest.size(), kPieceBytes));
      message.pieces.emplace_back(piece.begin(), piece.end());
      rest = rest.subspan(piece.size());
    }
  }
  return stored;
}

void Messages::load(const std::vector<msg::MpiMessage>& stored) {
  arrived_.clear();
  for (const msg::MpiMessage& message : stored) {
    Envelope envelope{message.communicator, message.tag, message.synchronous, message.packed_bytes};
    for (const Bytes& piece : message.pieces) envelope.data_bytes += piece.size();
    Bytes parcel = wrap(envelope, {});
    for (const Bytes& piece : message.pieces) {
      parcel.insert(parcel.end(), piece.begin(), piece.end());
    }
    arrived_.push_back({message.sender, envelope, std::move(parcel)});
  }
}

}  // namespace reprise::mpi
