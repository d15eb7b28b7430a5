#include "checkpoint/store/host_files.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <future>

#include "checkpoint/store/host_link.h"
#include "checkpoint/store/layout.h"

namespace reprise {
namespace {

constexpr size_t kMostIdleConnections = 16;
constexpr uint32_t kMostReadBytes = 4 * kMiB;
// A host that lives may have a slow disk. One that does not is found by the connection's probes.
constexpr std::chrono::hours kAnswerLimit{1};

class RemoteFile final : public File {
 public:
  RemoteFile(HostFiles& hosts, HostFiles::Place place, uint64_t size_bytes)
      : hosts_(hosts), place_(std::move(place)), size_bytes_(size_bytes) {}

  Status append(ByteView /*bytes*/) override { return Error{"it is on another host"}; }
  Status sync() override { return {}; }
  Result<uint64_t> size_bytes() override { return size_bytes_; }

  Status read_at(uint64_t offset, std::span<std::byte> bytes) override {
    while (!bytes.empty()) {
      const auto part = static_cast<uint32_t>(std::min<size_t>(bytes.size(), kMostReadBytes));
      const msg::HostReply reply =
          REPRISE_TRY(hosts_.ask(place_.host, msg::ReadFile{place_.path, offset, part}));
      if (reply.data.size() != part) return Error{"another host sent too little of " + place_.path};
      std::ranges::copy(reply.data, bytes.begin());
      bytes = bytes.subspan(part);
      offset += part;
    }
    return {};
  }

 private:
  HostFiles& hosts_;
  HostFiles::Place place_;
  uint64_t size_bytes_;
};

Status probe_while_waiting(const Fd& socket, std::chrono::nanoseconds patience) {
  const auto set = [&](int level, int name, int value) {
    return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
  };
  const int64_t milliseconds = std::chrono::ceil<std::chrono::milliseconds>(patience).count();
  if (set(SOL_SOCKET, SO_KEEPALIVE, 1) && set(IPPROTO_TCP, TCP_KEEPIDLE, 1) &&
      set(IPPROTO_TCP, TCP_KEEPINTVL, 1) &&
      set(IPPROTO_TCP, TCP_USER_TIMEOUT,
          static_cast<int>(std::min<int64_t>(milliseconds, INT32_MAX)))) {
    return {};
  }
  return errno_error("cannot watch a connection");
}

}  // namespace

HostFiles::HostFiles(Settings settings)
    : settings_(std::move(settings)),
      local_link_(StoreLayout(real_file_system(), settings_.store).local_link()) {}

std::optional<HostFiles::Place> HostFiles::place_of(const std::string& path) const {
  if (!path.starts_with(local_link_ + "/")) return std::nullopt;
  std::string below = path.substr(local_link_.size() + 1);
  const size_t end = std::min(below.find('/'), below.size());
  const size_t at = below.find('@');
  size_t host = count();
  if (at < end) std::from_chars(&below[at + 1], &below[end], host);
  if (host >= count()) return std::nullopt;
  return Place{host, below.erase(at, end - at)};
}

Result<Fd> HostFiles::connection_to(size_t host) {
  std::unique_lock lock(mutex_);
  const auto idle = std::ranges::find(idle_, host, &std::pair<size_t, Fd>::first);
  if (idle != idle_.end()) {
    Fd socket = std::move(idle->second);
    idle_.erase(idle);
    if (!wait_readable(socket.get(), {})) return socket;  // Or else it has ended meanwhile.
  }
  lock.unlock();
  const msg::Host& peer = settings_.hosts[host];
  Fd socket =
      REPRISE_TRY(connect_by_tcp(peer.address, peer.port, settings_.secret, settings_.patience));
  REPRISE_TRY(probe_while_waiting(socket, settings_.patience));
  return socket;
}

Result<msg::HostReply> HostFiles::exchange(size_t host, const msg::HostRequest& request) {
  Fd socket = REPRISE_TRY(connection_to(host));
  REPRISE_TRY(send_to_host(socket.get(), request));
  msg::HostReply reply = REPRISE_TRY(receive_from_host<msg::HostReply>(socket.get(), kAnswerLimit));
  const std::lock_guard lock(mutex_);
  if (idle_.size() == kMostIdleConnections) idle_.pop_front();
  idle_.emplace_back(host, std::move(socket));
  return reply;
}

Result<msg::HostReply> HostFiles::ask(size_t host, msg::HostRequest::Body request) {
  const std::string name = "host " + settings_.hosts.at(host).name;
  std::unique_lock lock(mutex_);
  if (const auto known = silent_.find(host);
      known != silent_.end() && Clock::now() < known->second.first) {
    return known->second.second;
  }
  lock.unlock();
  Result<msg::HostReply> reply = exchange(host, {std::move(request)});
  if (reply && reply->error.empty()) return reply;
  if (reply) return Error{reply->error}.within(name);
  lock.lock();
  return (silent_[host] = {Clock::now() + settings_.patience, reply.error().within(name)}).second;
}

Status HostFiles::copy(const std::map<size_t, msg::CopyPacks>& errands) {
  std::vector<std::future<Result<msg::HostReply>>> replies;
  replies.reserve(errands.size());
  for (const auto& [host, copies] : errands)
    replies.push_back(std::async(std::launch::async, &HostFiles::ask, this, host, copies));
  for (auto& reply : replies) REPRISE_TRY(reply.get());
  return {};
}

Result<std::unique_ptr<File>> HostFiles::open(const std::string& path) {
  const std::optional<Place> place = place_of(path);
  if (!place) return real_file_system().open(path);
  const msg::HostReply reply = REPRISE_TRY(ask(place->host, msg::ReadFile{place->path}));
  return std::unique_ptr<File>(std::make_unique<RemoteFile>(*this, *place, reply.file_bytes));
}

Result<std::vector<std::string>> HostFiles::list(const std::string& path) {
  if (const std::optional<Place> place = place_of(path))
    return REPRISE_TRY(ask(place->host, msg::ListFolder{place->path})).names;
  if (path != local_link_) return real_file_system().list(path);
  std::vector<std::string> names;
  if (auto own = real_file_system().list(path); own && settings_.own) names = own.take();
  // Each begins with its next host, so that no one host serves all.
  for (size_t step = 1; step <= count(); ++step) {
    const size_t host = (settings_.own.value_or(count() - 1) + step) % count();
    if (host == settings_.own) continue;
    const Result<msg::HostReply> reply = ask(host, msg::ListFolder{});
    for (size_t i = 0; reply && i < reply->names.size(); ++i)
      names.push_back(fmt::format("{}@{}", reply->names[i], host));
  }
  return names;
}

Status HostFiles::remove(const std::string& path) {
  const std::optional<Place> place = place_of(path);
  if (!place) return real_file_system().remove(path);
  REPRISE_TRY(ask(place->host, msg::RemoveFile{place->path}));
  return {};
}

Result<std::unique_ptr<File>> HostFiles::create(const std::string& path) {
  return real_file_system().create(path);
}

Status HostFiles::rename(const std::string& from, const std::string& to) {
  return real_file_system().rename(from, to);
}

Status HostFiles::make_directory(const std::string& path) {
  return real_file_system().make_directory(path);
}

Status HostFiles::sync_directory(const std::string& path) {
  return real_file_system().sync_directory(path);
}

}  // namespace reprise
