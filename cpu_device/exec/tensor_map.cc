#include "cpu_device/exec/tensor_map.h"

#include <cstring>

#include "cpu_device/exec/warp.h"

namespace reprise::exec {
namespace {

constexpr uint64_t kScramble = 0x9e3779b97f4a7c15;
constexpr uint64_t kBoxAlignment = 128;
static_assert(sizeof(TensorMap) < sizeof(TensorMap::Encoded));

// The last word, of all the others but the spare one.
uint64_t seal_of(const TensorMap::Encoded& words) {
  uint64_t seal = kScramble ^ words[0];
  for (size_t i = 2; i + 1 < words.size(); ++i) seal = (std::rotl(seal, 23) ^ words[i]) * kScramble;
  return seal;
}

// Empty after a fault.
std::optional<TensorMap> read_map(const Op& op, Warp& warp, unsigned lane) {
  const uint64_t address = warp.get(op.sources[0], lane);
  TensorMap::Encoded words;
  MappedRange unused;
  for (size_t i = 0; i < words.size(); ++i) {
    const Access access{8, static_cast<uint8_t>(i == 0 ? 64 : 8)};
    const std::byte* word = warp.locate(op, lane, address + 8 * i, access, unused);
    if (word == nullptr) return std::nullopt;
    std::memcpy(&words[i], word, 8);
  }
  const std::optional<TensorMap> map = TensorMap::decode(words);
  if (map && map->rank == op.immediate && map->is_plain != 0) return map;
  warp.fail(Fault::kTrap, op, lane,
            !map ? "a tensor map that the driver did not encode"
            : map->rank != op.immediate
                ? "a tensor map of another rank"
                : "the CPU device copies only through tiled tensor maps "
                  "with no interleave, swizzle, element stride or NaN fill");
  return std::nullopt;
}

// Of the element with that number in the box. Nothing if it is outside the tensor.
std::optional<uint64_t> element_address(const TensorMap& map, std::span<const int32_t> corner,
                                        uint64_t number) {
  uint64_t address = map.address;
  for (size_t axis = 0; axis < map.rank; number /= map.box[axis++]) {
    const uint64_t index = corner[axis] + number % map.box[axis];
    if (index >= map.sizes[axis]) return std::nullopt;
    address += index * map.strides_bytes[axis];
  }
  return address;
}

bool copy_box(const Op& op, Warp& warp, unsigned lane, bool to_global) {
  const std::optional<TensorMap> map = read_map(op, warp, lane);
  if (!map) return false;
  const auto operands = std::bit_cast<std::array<int32_t, 6>>(std::array{
      warp.get(op.sources[1], lane), warp.get(op.sources[2], lane), warp.get(op.sources[3], lane)});
  const uint64_t box = kSharedWindow | static_cast<uint32_t>(operands.back());
  if (box % kBoxAlignment != 0)
    return warp.fail(Fault::kTrap, op, lane, "a tensor's box that is not aligned to 128 bytes");
  const auto unit = static_cast<uint8_t>(map->strides_bytes[0]);
  uint64_t count = 1;
  for (size_t axis = 0; axis < map->rank; ++axis) count *= map->box[axis];
  MappedRange unused;
  for (uint64_t number = 0; number < count; ++number) {
    std::byte* shared =
        warp.locate(op, lane, box + number * unit, {unit, unit, !to_global}, unused);
    if (shared == nullptr) return false;
    if (!to_global) std::memset(shared, 0, unit);
    const std::optional<uint64_t> address = element_address(*map, operands, number);
    if (!address) continue;
    std::byte* global = warp.locate(op, lane, *address, {unit, unit, to_global, true}, unused);
    if (global == nullptr) return false;
    std::memcpy(to_global ? global : shared, to_global ? shared : global, unit);
  }
  warp.set(op.result, lane, count * unit);
  return true;
}

bool copy_boxes(const Op& op, Warp& warp, Mask lanes, bool to_global) {
  for (const unsigned lane : LanesOf{lanes}) {
    if (!copy_box(op, warp, lane, to_global)) return false;
  }
  return true;
}

}  // namespace

TensorMap::Encoded TensorMap::encode() const {
  Encoded words{};
  std::memcpy(words.data(), this, sizeof *this);
  words[0] ^= kScramble;
  words[1] = UINT64_MAX;
  words.back() = seal_of(words);
  return words;
}

std::optional<TensorMap> TensorMap::decode(const Encoded& encoded) {
  if (encoded.back() != seal_of(encoded)) return std::nullopt;
  TensorMap map;
  std::memcpy(static_cast<void*>(&map), encoded.data(), sizeof map);
  map.address ^= kScramble;
  return map;
}

bool run_tensor_load(const Op& op, Warp& warp, Mask lanes) {
  return copy_boxes(op, warp, lanes, false);
}

bool run_tensor_store(const Op& op, Warp& warp, Mask lanes) {
  return copy_boxes(op, warp, lanes, true);
}

}  // namespace reprise::exec
