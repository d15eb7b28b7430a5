// Sends a connection to where its listener has moved. A restored application still has the
// addresses that it learned before, and its agent has listed those that have changed.

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>

#include "common/base/endpoint.h"
#include "common/protocol/job_paths.h"
#include "common/protocol/rank_block.h"
#include "interceptor/time/hook.h"

namespace reprise::interceptor {
namespace {

using time_hooks::Hidden;

std::optional<SocketName> route_of(int socket, const sockaddr* name, socklen_t size) {
  const std::optional<Endpoint> wanted = Endpoint::of(name, size);
  const char* agent_link = wanted ? std::getenv(kAgentLinkVariable) : nullptr;
  if (agent_link == nullptr) return std::nullopt;
  std::array<char, PATH_MAX> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "{}{}/{}", agent_link, JobPaths::kRoutesSuffix,
                   wanted->letters().data());
  Endpoint::Text text{};
  if (readlink(path.data(), text.data(), text.size() - 1) < 0) return std::nullopt;
  int protocol = 0;
  socklen_t protocol_size = sizeof protocol;
  getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &protocol_size);
  const std::optional<Endpoint> moved = Endpoint::parse(text.data());
  return moved && protocol == IPPROTO_TCP ? moved->name_for(name->sa_family) : std::nullopt;
}

}  // namespace

REPRISE_HOOK(int, connect, (int socket, const sockaddr* name, socklen_t size)) {
  const int saved_errno = errno;
  std::optional<SocketName> moved = route_of(socket, name, size);
  errno = saved_errno;
  return moved ? real_connect(socket, moved->get(), moved->size) : real_connect(socket, name, size);
}

}  // namespace reprise::interceptor
