#include "common/base/endpoint.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace reprise {
namespace {

constexpr std::array<uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

Endpoint::Address mapped(in_addr ipv4) {
  Endpoint::Address address{};
  std::ranges::copy(kIpv4Prefix, address.begin());
  std::memcpy(&address[kIpv4Prefix.size()], &ipv4, sizeof ipv4);
  return address;
}

}  // namespace

std::optional<Endpoint> Endpoint::of(const sockaddr* name, socklen_t size) {
  if (name == nullptr || size < sizeof(sockaddr_in)) return std::nullopt;
  if (name->sa_family == AF_INET) {
    const auto* ipv4 = reinterpret_cast<const sockaddr_in*>(name);
    return Endpoint{mapped(ipv4->sin_addr), ntohs(ipv4->sin_port)};
  }
  if (name->sa_family != AF_INET6 || size < sizeof(sockaddr_in6)) return std::nullopt;
  const auto* ipv6 = reinterpret_cast<const sockaddr_in6*>(name);
  Endpoint endpoint{.port = ntohs(ipv6->sin6_port)};
  std::memcpy(endpoint.address.data(), &ipv6->sin6_addr, endpoint.address.size());
  return endpoint;
}

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  Text host{};
  Endpoint endpoint;
  if (colon >= host.size()) return std::nullopt;
  text.copy(host.data(), colon);
  const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), endpoint.port);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  if (in_addr ipv4{}; inet_pton(AF_INET, host.data(), &ipv4) == 1) {
    endpoint.address = mapped(ipv4);
  } else if (inet_pton(AF_INET6, host.data(), endpoint.address.data()) != 1) {
    return std::nullopt;
  }
  return endpoint;
}

std::optional<SocketName> Endpoint::name_for(int family) const {
  SocketName name;
  if (family == AF_INET6) {
    sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&ipv6.sin6_addr, address.data(), address.size());
    std::memcpy(&name.storage, &ipv6, name.size = sizeof ipv6);
    return name;
  }
  if (family != AF_INET || !is_ipv4()) return std::nullopt;
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
  std::memcpy(&ipv4.sin_addr, &address[kIpv4Prefix.size()], sizeof ipv4.sin_addr);
  std::memcpy(&name.storage, &ipv4, name.size = sizeof ipv4);
  return name;
}

Endpoint::Text Endpoint::letters() const {
  Text host{};
  inet_ntop(is_ipv4() ? AF_INET : AF_INET6, &address[is_ipv4() ? kIpv4Prefix.size() : 0],
            host.data(), host.size());
  Text text{};
  fmt::format_to_n(text.data(), text.size() - 1, "{}:{}", host.data(), port);
  return text;
}

bool Endpoint::is_ipv4() const {
  return std::equal(kIpv4Prefix.begin(), kIpv4Prefix.end(), address.begin());
}

bool Endpoint::is_wildcard() const { return address == Address{} || address == mapped({}); }

bool Endpoint::is_loopback() const {
  if (is_wildcard()) return true;
  if (is_ipv4()) return address[kIpv4Prefix.size()] == IN_LOOPBACKNET;
  return std::memcmp(address.data(), &in6addr_loopback, address.size()) == 0;
}

}  // namespace reprise
