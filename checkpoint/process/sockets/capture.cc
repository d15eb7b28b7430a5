#include "checkpoint/process/sockets/capture.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "checkpoint/process/sockets/host.h"
#include "checkpoint/process/sockets/socket_records.h"
#include "checkpoint/process/sockets/streams.h"
#include "checkpoint/process/sockets/survey.h"

namespace reprise::sockets {
namespace {

using namespace std::chrono_literals;
using msg::SocketRole;

constexpr const char* kTakeRemedy = "have the application take it sooner";
// CRIU keeps the descriptors that an image inherits in the buffer of one socket.
constexpr uint64_t kBufferBytesPerSocket = 1024;

class Capture {
 public:
  explicit Capture(std::map<uint64_t, TcpSocket> sockets) : sockets_(std::move(sockets)) {}

  Result<std::vector<msg::SavedSocket>> run(Exchange& exchange, bool& spoiled) {
    REPRISE_TRY(exchange.trade({}));  // From here on only the kernels move anything.
    for (const auto& [inode, socket] : sockets_) REPRISE_TRY(describe(inode, socket));
    const Exchange::Notes claims = REPRISE_TRY(exchange.trade(std::move(claims_)));
    std::vector<End> inner;
    for (msg::SavedSocket& saved : saved_) {
      const Result<msg::Claim> partner = only_note<msg::Claim>(claims, saved.partner_key);
      if (saved.key.empty() || !partner) continue;
      saved.role = partner->accepted ? SocketRole::kInner : SocketRole::kConnecting;
      if (partner->accepted) inner.push_back({sockets_.at(saved.inode), saved});
      known_hosts_.push_back(address_of(saved.peer));
    }
    REPRISE_TRY(save_streams(inner, exchange, spoiled));
    for (msg::SavedSocket& saved : saved_) REPRISE_TRY(complete(saved));
    // What a connection holds cannot be read before it is accepted. Its client sees to one that is
    // open, but one that has been closed may have been a rank's as well.
    if (!closed_unaccepted_.empty()) return not_accepted(closed_unaccepted_);
    return std::move(saved_);
  }

 private:
  static Endpoint address_of(const std::string& text) {
    return Endpoint::parse(text).value_or(Endpoint{}).at(0);
  }

  // Names one end of a connection in the whole job.
  [[nodiscard]] std::string key_of(const Endpoint& local, const Endpoint& peer) const {
    const bool stays = local.is_loopback() || peer.is_loopback() || local.address == peer.address;
    return fmt::format("{} {} {}", stays ? host_ : "", local.text(), peer.text());
  }

  void claim(const Endpoint& local, const Endpoint& peer, bool accepted) {
    claims_.push_back({key_of(local, peer), encode(msg::Claim{accepted})});
    claims_.push_back({key_of(peer, local)});
  }

  Status describe(uint64_t inode, const TcpSocket& socket) {
    const TcpSocket::Condition now = REPRISE_TRY(socket.condition());
    const Endpoint local = socket.local();
    const std::optional<Endpoint> peer = socket.peer();
    msg::SavedSocket& saved = saved_.emplace_back(
        msg::SavedSocket{.inode = inode, .local = local.text(), .peer = peer ? peer->text() : ""});
    socket.save_settings(saved);
    if (now.state == TCP_LISTEN) {
      saved.role = SocketRole::kListening;
      saved.backlog = now.backlog;
      return now.queued == 0 ? Status() : describe_queue(local);
    }
    if (now.state == TCP_SYN_SENT) {
      saved.role = SocketRole::kConnecting;
    } else if (now.state == TCP_CLOSE) {
      saved.role = now.has_error  ? SocketRole::kReset
                   : now.sees_end ? SocketRole::kEnded
                                  : SocketRole::kIdle;
    } else if (peer) {
      saved.role = SocketRole::kOutside;  // Unless a rank claims the other end.
      if (*peer == local) return {};
      saved.key = key_of(local, *peer);
      saved.partner_key = key_of(*peer, local);
      claim(local, *peer, true);
    }
    return {};
  }

  Status describe_queue(const Endpoint& listener) {
    for (const QueuedConnection& queued : REPRISE_TRY(queued_connections(listener.port))) {
      if (!listener.is_wildcard() && queued.local.address != listener.address) continue;
      // Listeners that share a port would each claim it.
      if (std::ranges::count(claims_, key_of(queued.local, queued.peer), &msg::Note::key) == 0)
        claim(queued.local, queued.peer, false);
      if (queued.is_closed) closed_unaccepted_ = queued.local.text();
    }
    return {};
  }

  static Error not_accepted(const std::string& listener) {
    return {fmt::format("a connection to {} has been used, and is not yet accepted", listener),
            kTakeRemedy};
  }

  Status complete(msg::SavedSocket& saved) {
    TcpSocket& socket = sockets_.at(saved.inode);
    if (saved.role == SocketRole::kOutside) REPRISE_TRY(await_closed_peer(socket, saved));
    const TcpSocket::Condition now = REPRISE_TRY(socket.condition());
    saved.shut_down = !now.can_write();
    if (now.has_urgent_data)
      return Error{"urgent data from " + saved.peer + " is unread", kTakeRemedy};
    if (saved.role == SocketRole::kConnecting && now.state != TCP_SYN_SENT &&
        (now.has_written || !now.can_write()))
      return not_accepted(saved.peer);
    if (saved.role == SocketRole::kOutside && now.sees_end && !now.has_error)
      saved.role = SocketRole::kEnded;
    if (saved.role == SocketRole::kEnded || saved.role == SocketRole::kReset)
      saved.unread = REPRISE_TRY(socket.peek());
    return check_backlog(saved);
  }

  // A rank may have closed its end while its kernel still has bytes that we had no room for.
  Status await_closed_peer(TcpSocket& socket, const msg::SavedSocket& saved) {
    const Endpoint peer = address_of(saved.peer);
    if (!peer.is_loopback() && std::ranges::count(known_hosts_, peer) == 0) return {};
    TcpSocket::Condition now = REPRISE_TRY(socket.condition());
    if (now.sees_end || now.unread < socket.receive_buffer_bytes() / 4) return {};
    socket.grow_receive_buffer(buffer_limits().receive_bytes);
    for (uint64_t before = 0; !now.sees_end && std::exchange(before, now.unread) != now.unread;) {
      socket.acknowledge();
      std::this_thread::sleep_for(10ms);
      now = REPRISE_TRY(socket.condition());
    }
    socket.release_buffers();
    return {};
  }

  const std::string host_ = host_identity();
  std::vector<Endpoint> known_hosts_ = host_addresses();
  std::map<uint64_t, TcpSocket> sockets_;
  std::vector<msg::SavedSocket> saved_;
  std::vector<msg::Note> claims_;
  std::string closed_unaccepted_;  // The listener that has such a connection.
};

}  // namespace

Result<std::vector<msg::SavedSocket>> capture(pid_t root, const std::string& image_dir,
                                              Exchange& exchange, bool& spoiled) {
  const std::set<uint64_t> inodes = REPRISE_TRY(sockets_of_image(image_dir));
  if (inodes.empty()) return std::vector<msg::SavedSocket>();
  if (inodes.size() > buffer_limits().send_bytes / kBufferBytesPerSocket) {
    return Error{fmt::format("{} TCP sockets are more than CRIU could restore", inodes.size()),
                 "raise the sysctl net.core.wmem_max to 512 bytes for each"};
  }
  const RaisedDescriptorLimit raised;
  std::map<uint64_t, TcpSocket> sockets = REPRISE_TRY(borrow_sockets(root, inodes));
  if (sockets.size() != inodes.size())
    return Error{"a TCP socket is on its way from one process to another", kTakeRemedy};
  return Capture(std::move(sockets)).run(exchange, spoiled);
}

bool may_pass(const Error& error) {
  return error.remedy == kTakeRemedy || error.remedy == kBacklogRemedy;
}

}  // namespace reprise::sockets
