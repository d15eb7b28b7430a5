#include "checkpoint/process/sockets/rebuild.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "checkpoint/process/sockets/host.h"
#include "checkpoint/process/sockets/streams.h"
#include "common/base/tcp.h"

namespace reprise::sockets {
namespace {

using namespace std::chrono_literals;
using msg::SavedSocket;
using msg::SocketRole;

constexpr auto kPatience = 20s;
// Its secret is sent with the connection, a whole round earlier.
constexpr auto kTimeForSecret = 2s;
constexpr const char* kMovesKey = "listeners";

Result<TcpSocket> new_socket(const SavedSocket& saved) {
  Fd fd(socket(saved.family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd)
    return errno_error("cannot make a socket",
                       saved.family == AF_INET6 ? "resume on a host with IPv6" : "");
  TcpSocket made(std::move(fd));
  made.apply_settings(saved);
  return made;
}

// Connections of the application that has just been killed may still hold the port.
Result<TcpSocket> bind_to(const SavedSocket& saved, const Endpoint& endpoint) {
  TcpSocket socket = REPRISE_TRY(new_socket(saved));
  const int reuses = socket.number(SOL_SOCKET, SO_REUSEADDR);
  socket.set_number(SOL_SOCKET, SO_REUSEADDR, 1);
  if (endpoint.is_ipv4()) socket.set_number(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  std::optional<SocketName> name = endpoint.name_for(saved.family);
  if (!name || bind(socket.fd(), name->get(), name->size) != 0 ||
      (saved.role == SocketRole::kListening &&
       listen(socket.fd(), static_cast<int>(saved.backlog)) != 0))
    return errno_error("cannot listen at " + endpoint.text());
  socket.set_number(SOL_SOCKET, SO_REUSEADDR, reuses);
  return socket;
}

// The next connection that begins with one of the secrets. Others are dropped.
Result<std::pair<size_t, Fd>> admit(const Listener& door, const std::vector<std::string>& secrets) {
  for (const Deadline deadline = Clock::now() + kPatience;
       wait_readable(door.socket.get(), deadline);) {
    Fd fd(accept4(door.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!fd) return errno_error("cannot accept a connection");
    std::string offered(secrets.front().size(), '\0');
    if (!receive_exactly(fd.get(), std::as_writable_bytes(std::span(offered)), kTimeForSecret))
      continue;
    for (size_t i = 0; i < secrets.size(); ++i) {
      if (is_secret(offered, secrets[i])) return std::pair(i, std::move(fd));
    }
  }
  return Error{"the other end of a TCP connection between ranks did not connect",
               "check that the hosts can reach each other on every TCP port"};
}

// A connection whose other end has written `unread`, and has then closed or aborted it.
Result<TcpSocket> make_finished(const SavedSocket& saved) {
  const Listener door = REPRISE_TRY(listen_on_tcp(false));
  const std::string secret = make_secret();
  const TcpSocket far(REPRISE_TRY(connect_by_tcp(kLoopback, door.port, secret, kPatience)));
  TcpSocket near(REPRISE_TRY(admit(door, {secret})).second);
  near.grow_receive_buffer(2 * saved.unread.size());
  REPRISE_TRY(send_all(far.fd(), saved.unread));
  for (const Deadline deadline = Clock::now() + kPatience;
       REPRISE_TRY(far.condition()).unacknowledged != 0;) {
    if (Clock::now() >= deadline)
      return Error{"a socket does not take back the bytes that it held", kBacklogRemedy};
    near.acknowledge();
    std::this_thread::sleep_for(100us);
  }
  near.release_buffers();
  near.apply_settings(saved);
  const linger abort{.l_onoff = saved.role == SocketRole::kEnded ? 0 : 1};
  setsockopt(far.fd(), SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
  return near;
}

class Rebuilding {
 public:
  Rebuilding(msg::SocketImage image, std::string outward)
      : image_(std::move(image)), outward_(std::move(outward)) {}

  Result<Rebuilt> run(Exchange& exchange) {
    // Before any rank takes a port for a connection.
    for (const SavedSocket& saved : image_.sockets) REPRISE_TRY(bind_again(saved));
    if (image_.promised_port != 0)
      announce({.port = image_.promised_port}, {.port = image_.promised_port});
    const Exchange::Notes moves = REPRISE_TRY(exchange.trade(std::move(notes_)));
    REPRISE_TRY(learn_routes(moves));
    REPRISE_TRY(connect_inner(exchange));
    for (const SavedSocket& saved : image_.sockets) REPRISE_TRY(make_other(saved));
    return std::move(rebuilt_);
  }

 private:
  Status bind_again(const SavedSocket& saved) {
    if (saved.role != SocketRole::kListening && saved.role != SocketRole::kIdle) return {};
    const std::optional<Endpoint> old = Endpoint::parse(saved.local);
    if (!old) return Error{"cannot read the address " + saved.local};
    Result<TcpSocket> socket = old->port == 0 ? new_socket(saved) : bind_to(saved, *old);
    if (!socket) socket = bind_to(saved, old->at(0));
    for (const uint16_t port : {old->port, uint16_t{0}}) {
      if (!socket) socket = bind_to(saved, REPRISE_TRY(own_address()).at(port));
    }
    if (!socket) return socket.error();
    const Endpoint now = socket->local();
    if (old->port != 0) announce(*old, now, socket->number(IPPROTO_IPV6, IPV6_V6ONLY) != 0);
    if (old->port == image_.promised_port) image_.promised_port = 0;
    if (saved.role == SocketRole::kListening && now.port != old->port) {
      rebuilt_.remarks.push_back(
          fmt::format("{} is taken, so its listener is now at {}; ranks are sent there, and other "
                      "clients are not",
                      saved.local, now.text()));
    }
    rebuilt_.sockets[saved.inode] = socket.take();
    return {};
  }

  // A host may have its own name as loopback, and others must still reach it.
  [[nodiscard]] Result<Endpoint> own_address() const {
    const Endpoint address = REPRISE_TRY(resolve(outward_, 0));
    return address.is_loopback() && outward_ != kLoopback ? resolve("0.0.0.0", 0) : address;
  }

  void announce(const Endpoint& old, const Endpoint& now, bool only_ipv6 = false) {
    msg::ListenerMove move{.old_host = image_.host,
                           .old_names = {old.text()},
                           .new_host = host_,
                           .port = now.port,
                           .bound = now.text(),
                           .outward = outward_};
    for (const std::string& address : image_.addresses) {
      const std::optional<Endpoint> name = Endpoint::parse(address);
      if (name && old.is_wildcard() && (name->is_ipv4() ? !only_ipv6 : !old.is_ipv4()))
        move.old_names.push_back(name->at(old.port).text());
    }
    notes_.push_back({kMovesKey, encode(move)});
  }

  Status learn_routes(const Exchange::Notes& notes) {
    std::vector<msg::ListenerMove> moves;
    if (const auto found = notes.find(kMovesKey); found != notes.end()) {
      for (const Bytes& note : found->second) {
        msg::ListenerMove& move =
            moves.emplace_back(REPRISE_TRY(msg::decode<msg::ListenerMove>(note)));
        move.outward = REPRISE_TRY(resolve(move.outward, move.port)).text();
      }
    }
    rebuilt_.routes = plan_routes(image_, host_, moves);
    return {};
  }

  // Of the two ends, the one with the greater key accepts.
  Status connect_inner(Exchange& exchange) {
    std::vector<SavedSocket*> accepting;
    std::vector<SavedSocket*> calling;
    for (SavedSocket& saved : image_.sockets) {
      if (saved.role == SocketRole::kInner)
        (saved.key > saved.partner_key ? accepting : calling).push_back(&saved);
    }
    if (accepting.empty() && calling.empty()) return {};
    const Listener door = REPRISE_TRY(listen_on_tcp(outward_ != kLoopback));
    std::vector<std::string> secrets;
    std::vector<msg::Note> own;
    own.reserve(accepting.size() + calling.size());
    for (const SavedSocket* saved : accepting)
      own.push_back({saved->key, encode(msg::Door{host_, outward_, door.port,
                                                  secrets.emplace_back(make_secret())})});
    for (const SavedSocket* saved : calling) own.push_back({saved->partner_key});
    const Exchange::Notes doors = REPRISE_TRY(exchange.trade(std::move(own)));
    for (const SavedSocket* saved : calling) {
      const msg::Door other = REPRISE_TRY(only_note<msg::Door>(doors, saved->partner_key));
      rebuilt_.sockets[saved->inode] = TcpSocket(REPRISE_TRY(connect_by_tcp(
          other.host == host_ ? kLoopback : other.address, other.port, other.secret, kPatience)));
    }
    REPRISE_TRY(exchange.trade({}));  // This wait ends if a caller has failed, unlike the next.
    for (size_t left = accepting.size(); left > 0; --left) {
      auto [index, fd] = REPRISE_TRY(admit(door, secrets));
      rebuilt_.sockets[accepting[index]->inode] = TcpSocket(std::move(fd));
    }
    accepting.insert(accepting.end(), calling.begin(), calling.end());
    return fill(accepting, exchange);
  }

  Status fill(const std::vector<SavedSocket*>& inner, Exchange& exchange) {
    std::vector<End> ends;
    ends.reserve(inner.size());
    for (SavedSocket* saved : inner) ends.push_back({rebuilt_.sockets[saved->inode], *saved});
    for (const End& end : ends) end.socket.apply_settings(end.saved);
    REPRISE_TRY(restore_streams(ends, exchange));
    for (const End& end : ends) {
      if (end.saved.shut_down) shutdown(end.socket.fd(), SHUT_WR);
    }
    return {};
  }

  Status make_other(const SavedSocket& saved) {
    if (rebuilt_.sockets.contains(saved.inode)) return {};
    if (saved.role == SocketRole::kOutside) {
      rebuilt_.remarks.push_back(fmt::format(
          "the connection with {} led out of the job, so it has come back as reset", saved.peer));
    }
    rebuilt_.sockets[saved.inode] = REPRISE_TRY(
        saved.role == SocketRole::kConnecting ? begin_connecting(saved) : make_finished(saved));
    return {};
  }

  Result<TcpSocket> begin_connecting(const SavedSocket& saved) {
    const auto route = rebuilt_.routes.find(saved.peer);
    const std::optional<Endpoint> peer =
        Endpoint::parse(route == rebuilt_.routes.end() ? saved.peer : route->second);
    std::optional<SocketName> name = peer ? peer->name_for(saved.family) : std::nullopt;
    TcpSocket socket = REPRISE_TRY(new_socket(saved));
    fcntl(socket.fd(), F_SETFL, O_NONBLOCK);
    if (!name || (connect(socket.fd(), name->get(), name->size) != 0 && errno != EINPROGRESS))
      return make_finished(saved);
    socket.apply_settings(saved);
    return socket;
  }

  msg::SocketImage image_;
  const std::string outward_;
  const std::string host_ = host_identity();
  std::vector<msg::Note> notes_{{kMovesKey}};
  Rebuilt rebuilt_;
};

}  // namespace

Result<Rebuilt> rebuild(msg::SocketImage image, const std::string& outward, Exchange& exchange) {
  return Rebuilding(std::move(image), outward).run(exchange);
}

}  // namespace reprise::sockets
