#include "cpu_device/nccl/reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "cpu_device/shared/entry.h"

namespace reprise::cpu {
namespace {

struct Bfloat16 {
  Bfloat16() = default;
  explicit Bfloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits =
        std::isnan(value) ? 0x7fff : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;  // Ties to even.
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

template <typename T>
T combine(ncclRedOp_t op, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (op == ncclMax) return std::max(a, b);
    if (op == ncclMin) return std::min(a, b);
    const auto x = static_cast<uint64_t>(a);  // NOLINT(bugprone-signed-char-misuse): a number.
    const auto y = static_cast<uint64_t>(b);  // NOLINT(bugprone-signed-char-misuse)
    return static_cast<T>(op == ncclProd ? x * y : x + y);
  } else {
    if (op == ncclMax) return std::fmax(a, b);
    if (op == ncclMin) return std::fmin(a, b);
    return op == ncclProd ? a * b : a + b;
  }
}

template <typename Stored, typename Working = Stored>
void reduce_as(ncclRedOp_t op, ByteView parts, std::span<std::byte> result) {
  const auto load = [&](size_t offset) {
    Stored value;
    std::memcpy(&value, &parts[offset], sizeof value);
    return static_cast<Working>(value);
  };
  const int ranks = parts.size() / result.size();
  for (size_t offset = 0; offset < result.size(); offset += sizeof(Stored)) {
    Working total = load(offset);
    for (int rank = 1; rank < ranks; ++rank) {
      total = combine(op, total, load(rank * result.size() + offset));
    }
    if (op == ncclAvg) total /= ranks;
    const auto value = static_cast<Stored>(total);
    std::memcpy(&result[offset], &value, sizeof value);
  }
}

}  // namespace

size_t element_bytes(ncclDataType_t type) {
  switch (type) {
    case ncclInt8:
    case ncclUint8:
    case ncclFloat8e4m3:
    case ncclFloat8e5m2:
      return 1;
    case ncclFloat16:
    case ncclBfloat16:
      return 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
      return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
      return 8;
    default:
      return 0;
  }
}

void reduce(ncclDataType_t type, ncclRedOp_t op, ByteView parts, std::span<std::byte> result) {
  if (result.empty()) return;
  switch (type) {
    case ncclInt8:
      return reduce_as<int8_t>(op, parts, result);
    case ncclUint8:
      return reduce_as<uint8_t>(op, parts, result);
    case ncclInt32:
      return reduce_as<int32_t>(op, parts, result);
    case ncclUint32:
      return reduce_as<uint32_t>(op, parts, result);
    case ncclInt64:
      return reduce_as<int64_t>(op, parts, result);
    case ncclUint64:
      return reduce_as<uint64_t>(op, parts, result);
    case ncclFloat16:
      return reduce_as<_Float16, float>(op, parts, result);
    case ncclBfloat16:
      return reduce_as<Bfloat16, float>(op, parts, result);
    case ncclFloat32:
      return reduce_as<float>(op, parts, result);
    case ncclFloat64:
      return reduce_as<double>(op, parts, result);
    default:
      unimplemented("NCCL reductions of 8-bit floats");
  }
}

}  // namespace reprise::cpu
