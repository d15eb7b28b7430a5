#include "cpu_device/nccl/mesh.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <map>
#include <thread>

namespace reprise::cpu {
namespace {

using namespace std::chrono_literals;

constexpr int kLanes = 3;
constexpr auto kHelloTimeout = 60s;

// The first message on a socket, from the higher rank.
struct Hello {
  uint64_t secret = 0;
  int32_t rank = 0;
  int32_t size = 0;
  int64_t lane = 0;  // As the lower rank sees it.
};

Lane as_peer_sees(Lane lane) {
  if (lane == Lane::kCollective) return lane;
  return lane == Lane::kSend ? Lane::kReceive : Lane::kSend;
}

sockaddr_un address_of(const MeshId& id, int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(address.sun_path + 1, "reprise-nccl-{:016x}-{}", id.name, rank);
  return address;
}

Result<Fd> make_socket() {
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return errno_error("cannot make a socket", "raise the limit on open files");
  return fd;
}

Error missing(std::string_view who) {
  return {fmt::format("{} did not join in time", who),
          "every rank must call ncclCommInitRank with the same id, on this host"};
}

Result<Fd> connect_to(const MeshId& id, int peer, Deadline deadline) {
  const sockaddr_un address = address_of(id, peer);
  Fd fd = REPRISE_TRY(make_socket());
  auto pause = 200us;
  while (::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != ECONNREFUSED && errno != EAGAIN && errno != EINTR) {
      return errno_error(fmt::format("cannot connect to rank {}", peer));
    }
    if (Clock::now() > deadline) return missing(fmt::format("rank {}", peer));
    std::this_thread::sleep_for(pause);
    pause = std::min<std::chrono::microseconds>(pause * 2, 10ms);
  }
  return fd;
}

// The transfers that go one way on one socket, in order.
struct Queue {
  std::deque<const Transfer*> transfers;
  size_t moved_bytes = 0;  // Of the first.

  // Goes as far as it can without waiting.
  Mesh::Outcome advance(int fd) {
    while (!transfers.empty()) {
      const Transfer& transfer = *transfers.front();
      const std::span<std::byte> rest = transfer.bytes.subspan(moved_bytes);
      const ssize_t moved = transfer.direction == Transfer::Direction::kOut
                                ? send(fd, rest.data(), rest.size(), MSG_NOSIGNAL)
                                : recv(fd, rest.data(), rest.size(), 0);
      if (moved < 0 && (errno == EAGAIN || errno == EINTR)) break;
      if (moved <= 0) return Mesh::Outcome::kPeerLost;
      moved_bytes += moved;
      if (moved_bytes < transfer.bytes.size()) continue;
      if (!std::equal(transfer.expected.begin(), transfer.expected.end(), transfer.bytes.begin())) {
        return Mesh::Outcome::kUnexpected;
      }
      transfers.pop_front();
      moved_bytes = 0;
    }
    return Mesh::Outcome::kDone;
  }
};

}  // namespace

Mesh::Mesh(MeshId id, int rank, int size)
    : id_(id), rank_(rank), size_(size), sockets_(size * kLanes) {}

Fd& Mesh::socket_to(int peer, Lane lane) {
  return sockets_.at(peer * kLanes + static_cast<int>(lane));
}

Status Mesh::listen() {
  const sockaddr_un address = address_of(id_, rank_);
  listener_ = REPRISE_TRY(make_socket());
  if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener_.get(), size_ * kLanes) != 0) {
    return errno_error("cannot listen for the other ranks", "give each member a different rank");
  }
  return {};
}

Status Mesh::connect(Deadline deadline) {
  for (int peer = 0; peer < rank_; ++peer) {
    for (const Lane lane : {Lane::kCollective, Lane::kSend, Lane::kReceive}) {
      Fd fd = REPRISE_TRY(connect_to(id_, peer, deadline));
      const Hello hello{id_.secret, rank_, size_, static_cast<int>(as_peer_sees(lane))};
      // If the peer has just died, the first collective finds out.
      send(fd.get(), &hello, sizeof hello, MSG_NOSIGNAL);
      socket_to(peer, lane) = std::move(fd);
    }
  }
  return {};
}

Status Mesh::accept(Deadline deadline) {
  for (int awaited = (size_ - 1 - rank_) * kLanes; awaited > 0;) {
    if (!wait_readable(listener_.get(), deadline)) return missing("a higher rank");
    Fd fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!fd && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)) continue;
    if (!fd) return errno_error("cannot accept a rank", "raise the limit on open files");
    Hello hello;
    if (!wait_readable(fd.get(), std::min(deadline, Clock::now() + kHelloTimeout)) ||
        recv(fd.get(), &hello, sizeof hello, 0) != sizeof hello || hello.secret != id_.secret) {
      continue;
    }
    if (hello.size != size_) {
      return Error{fmt::format("rank {} counts {} ranks, not {}", hello.rank, hello.size, size_),
                   "give every rank the same number"};
    }
    socket_to(hello.rank, static_cast<Lane>(hello.lane)) = std::move(fd);
    --awaited;
  }
  listener_.reset();
  return {};
}

Mesh::Outcome Mesh::exchange(std::span<const Transfer> transfers,
                             const std::function<bool()>& should_stop) {
  std::map<std::pair<int, short>, Queue> queues;  // By descriptor and the event that it awaits.
  for (const Transfer& transfer : transfers) {
    if (transfer.bytes.empty()) continue;
    const short event = transfer.direction == Transfer::Direction::kOut ? POLLOUT : POLLIN;
    queues[{socket_to(transfer.peer, transfer.lane).get(), event}].transfers.push_back(&transfer);
  }
  while (!should_stop()) {
    std::vector<pollfd> blocked;
    for (auto& [key, queue] : queues) {
      if (const Outcome outcome = queue.advance(key.first); outcome != Outcome::kDone)
        return outcome;
      if (!queue.transfers.empty()) blocked.push_back({key.first, key.second, 0});
    }
    if (blocked.empty()) return Outcome::kDone;
    poll(blocked.data(), blocked.size(), kStopCheckInterval.count());
  }
  return Outcome::kStopped;
}

}  // namespace reprise::cpu
