// An IP address and a port. An IPv4 address is the same value in a socket of either family.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace reprise {

struct SocketName {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

struct Endpoint {
  using Address = std::array<uint8_t, sizeof(in6_addr)>;
  // "ADDRESS:PORT", ended by a null.
  using Text = std::array<char, INET6_ADDRSTRLEN + 8>;

  Address address{};
  uint16_t port = 0;

  // Each is nothing for another family, or for other text. None but text() allocates.
  static std::optional<Endpoint> of(const sockaddr* name, socklen_t size);
  static std::optional<Endpoint> parse(std::string_view text);
  [[nodiscard]] std::optional<SocketName> name_for(int family) const;
  [[nodiscard]] Text letters() const;
  [[nodiscard]] std::string text() const { return letters().data(); }

  [[nodiscard]] bool is_ipv4() const;
  [[nodiscard]] bool is_wildcard() const;
  // A connection to the wildcard goes there too.
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] Endpoint at(uint16_t other_port) const { return {address, other_port}; }

  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace reprise
