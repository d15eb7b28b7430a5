// Small vocabulary types that every part shares.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace reprise {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

// An address on the device, which the host must never dereference.
enum class DeviceAddress : uint64_t {};

constexpr uint64_t raw(DeviceAddress address) { return static_cast<uint64_t>(address); }
constexpr DeviceAddress operator+(DeviceAddress address, uint64_t offset) {
  return DeviceAddress{raw(address) + offset};
}

// The bytes [begin, end).
struct DeviceRange {
  DeviceAddress begin{};
  DeviceAddress end{};

  [[nodiscard]] constexpr uint64_t size_bytes() const { return raw(end) - raw(begin); }
  bool operator==(const DeviceRange&) const = default;
};

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kGiB = 1024 * kMiB;

constexpr uint64_t round_up(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// One visitor for std::visit, from several lambdas.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace reprise
