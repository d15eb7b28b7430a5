// The messages of hosts.capnp on a socket.
#pragma once

#include "checkpoint/store/hosts.h"
#include "common/base/tcp.h"

namespace reprise {

inline constexpr uint32_t kMostHostMessageBytes = 64 * kMiB;

template <typename T>
Status send_to_host(int socket, const T& message) {
  const Bytes bytes = msg::encode(message);
  if (bytes.size() > kMostHostMessageBytes) return Error{"the message is too large"};
  const auto size_bytes = static_cast<uint32_t>(bytes.size());
  REPRISE_TRY(send_all(socket, std::as_bytes(std::span(&size_bytes, 1))));
  return send_all(socket, bytes);
}

template <typename T>
Result<T> receive_from_host(int socket, std::chrono::nanoseconds patience) {
  uint32_t size_bytes = 0;
  REPRISE_TRY(receive_exactly(socket, std::as_writable_bytes(std::span(&size_bytes, 1)), patience));
  if (size_bytes > kMostHostMessageBytes) return Error{"the message is too large"};
  Bytes bytes(size_bytes);
  REPRISE_TRY(receive_exactly(socket, bytes, patience));
  return msg::decode<T>(bytes);
}

}  // namespace reprise
