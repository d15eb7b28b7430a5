// Where a restored rank's connections must go, when it asks for a listener by an address that it
// learned before. The interceptor's `connect` follows these routes.
#pragma once

#include <map>
#include <span>

#include "checkpoint/process/sockets/sockets.h"
#include "common/base/endpoint.h"

namespace reprise::sockets {

using Routes = std::map<std::string, std::string>;

// For a rank that has gone from `image.host` to `host`. `moves` are those of all the job's
// listeners. Their `outward` has been resolved to an endpoint. Only what has changed gets a route.
Routes plan_routes(const msg::SocketImage& image, const std::string& host,
                   std::span<const msg::ListenerMove> moves);

// Makes `link` lead to `folder`, with a symbolic link for each route. Those are read without
// opening anything, which a dump could fall into. Without routes there is no `link`.
Status publish_routes(const Routes& routes, const std::string& link, const std::string& folder);

}  // namespace reprise::sockets
