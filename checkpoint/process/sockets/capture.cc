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
constexpr auto kTimeToArrive = 50ms;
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
      partners_.insert(Endpoint::parse(saved.peer).value_or(Endpoint{}).at(0));
    }
    REPRISE_TRY(save_streams(inner, exchange, spoiled));
    for (msg::SavedSocket& saved : saved_) REPRISE_TRY(complete(saved));
    REPRISE_TRY(check_queues(claims));
    return std::move(saved_);
  }

 private:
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
    if (queues_.contains(listener)) return {};  // Several may share a port.
    std::vector<LooseConnection>& queue = queues_[listener];
    for (const LooseConnection& loose : REPRISE_TRY(loose_connections(listener.port))) {
      if ((!listener.is_wildcard() && loose.local.address != listener.address) ||
          (loose.state != TCP_ESTABLISHED && loose.state != TCP_CLOSE_WAIT &&
           loose.state != TCP_SYN_RECV))
        continue;
      if (std::ranges::count(claims_, key_of(loose.local, loose.peer), &msg::Note::key) == 0)
        claim(loose.local, loose.peer, false);
      queue.push_back(loose);
    }
    return {};
  }

  // Neither what a connection holds nor its place in the queue can be read before it is accepted.
  // Its client knows whether it has written, but one that has closed may have been a rank too.
  [[nodiscard]] Status check_queues(const Exchange::Notes& claims) const {
    for (const auto& [listener, queue] : queues_) {
      if (std::ranges::count(queue, TCP_CLOSE_WAIT, &LooseConnection::state) != 0)
        return not_accepted(listener.text());
      const auto is_a_ranks = [&](const LooseConnection& loose) {
        return claims.contains(key_of(loose.peer, loose.local));
      };
      if (std::ranges::count_if(queue, is_a_ranks) > 1)
        return Error{fmt::format("several connections to {} are not yet accepted", listener.text()),
                     kTakeRemedy, Error::Next::kTryLater};
    }
    return {};
  }

  static Error not_accepted(const std::string& listener) {
    return {fmt::format("a connection to {} has been used, and is not yet accepted", listener),
            kTakeRemedy, Error::Next::kTryLater};
  }

  Status complete(msg::SavedSocket& saved) {
    TcpSocket& socket = sockets_.at(saved.inode);
    if (saved.role == SocketRole::kOutside) REPRISE_TRY(await_closed_peer(socket, saved));
    const TcpSocket::Condition now = REPRISE_TRY(socket.condition());
    saved.shut_down = !now.can_write();
    if (now.has_urgent_data)
      return Error{"urgent data from " + saved.peer + " is unread", kTakeRemedy,
                   Error::Next::kTryLater};
    if (saved.role == SocketRole::kConnecting && now.state != TCP_SYN_SENT &&
        (now.has_written || !now.can_write()))
      return not_accepted(saved.peer);
    if (saved.role == SocketRole::kOutside && now.sees_end && !now.has_error)
      saved.role = SocketRole::kEnded;
    if (saved.role == SocketRole::kEnded || saved.role == SocketRole::kReset)
      saved.unread = REPRISE_TRY(socket.peek());
    return check_backlog(saved);
  }

  // A rank may have closed its end while its kernel still has bytes that we had no room for. On
  // this host that shows. Of the other ranks' hosts we can only see whether an end comes.
  Status await_closed_peer(TcpSocket& socket, const msg::SavedSocket& saved) {
    const Endpoint peer = socket.peer().value_or(Endpoint{});
    TcpSocket::Condition now = REPRISE_TRY(socket.condition());
    if (now.sees_end || now.unread == 0) return {};
    const bool has_closed = std::ranges::any_of(
        REPRISE_TRY(loose_connections(peer.port)), [&](const LooseConnection& loose) {
          return loose.local == peer && loose.peer == socket.local() &&
                 loose.state == TCP_FIN_WAIT1;
        });
    const bool may_have_closed = peer.address != socket.local().address && !peer.is_loopback() &&
                                 partners_.contains(peer.at(0)) &&
                                 now.unread >= socket.receive_buffer_bytes() / 4;
    if (!has_closed && !may_have_closed) return {};
    socket.grow_receive_buffer(buffer_limits().receive_bytes);
    for (Deadline patience = Clock::now() + kTimeToArrive;
         !now.sees_end && Clock::now() < patience;) {
      socket.acknowledge();
      std::this_thread::sleep_for(1ms);
      const uint64_t before = now.unread;
      now = REPRISE_TRY(socket.condition());
      if (now.unread != before) patience = Clock::now() + kTimeToArrive;
    }
    socket.release_buffers();
    return has_closed && !now.sees_end ? too_much_in_flight(saved) : Status();
  }

  const std::string host_ = host_identity();
  std::set<Endpoint> partners_;  // Their addresses.
  std::map<uint64_t, TcpSocket> sockets_;
  std::vector<msg::SavedSocket> saved_;
  std::vector<msg::Note> claims_;
  std::map<Endpoint, std::vector<LooseConnection>> queues_;  // By listener.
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
    return Error{"a TCP socket is on its way from one process to another", kTakeRemedy,
                 Error::Next::kTryLater};
  return Capture(std::move(sockets)).run(exchange, spoiled);
}

}  // namespace reprise::sockets
