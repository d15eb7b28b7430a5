#include "checkpoint/process/sockets/routes.h"

#include <unistd.h>

#include "common/base/files.h"

namespace reprise::sockets {
namespace {

// Nothing if the listener is now on the loopback interface of another host.
std::optional<Endpoint> new_name(const Endpoint& old_name, const msg::ListenerMove& move,
                                 bool is_near) {
  const std::optional<Endpoint> bound = Endpoint::parse(move.bound);
  if (!bound) return std::nullopt;
  if (!bound->is_wildcard()) return bound->is_loopback() && !is_near ? std::nullopt : bound;
  if (old_name.is_loopback() ? is_near : move.new_host == move.old_host)
    return old_name.at(move.port);
  return Endpoint::parse(move.outward);
}

}  // namespace

Routes plan_routes(const msg::SocketImage& image, const std::string& host,
                   std::span<const msg::ListenerMove> moves) {
  Routes moved;
  for (const msg::ListenerMove& move : moves) {
    const bool was_near = move.old_host == image.host;
    for (const std::string& name : move.old_names) {
      const std::optional<Endpoint> from = Endpoint::parse(name);
      if (!from || (from->is_loopback() && !was_near)) continue;
      const std::optional<Endpoint> to = new_name(*from, move, move.new_host == host);
      // Every host may have the same address, as for its containers. It then meant our own.
      if (to && (was_near || !moved.contains(name))) moved[name] = to->text();
    }
  }
  Routes routes = moved;
  for (const msg::Route& earlier : image.routes) {
    if (const auto next = moved.find(earlier.to); next != moved.end())
      routes[earlier.from] = next->second;
  }
  std::erase_if(routes, [](const auto& route) { return route.first == route.second; });
  return routes;
}

Status publish_routes(const Routes& routes, const std::string& link, const std::string& folder) {
  unlink(link.c_str());
  if (routes.empty()) return {};
  REPRISE_TRY(remove_tree(folder));
  REPRISE_TRY(make_directories(folder));
  for (const auto& [from, to] : routes) {
    if (symlink(to.c_str(), (folder + "/").append(from).c_str()) != 0)
      return errno_error("cannot write to " + folder);
  }
  if (symlink(folder.c_str(), link.c_str()) != 0) return errno_error("cannot make " + link);
  return {};
}

}  // namespace reprise::sockets
