#include "cpu_device/exec/addresses.h"

namespace reprise::exec {

using ptx::Space;
using Kind = ptx::Operand::Kind;

std::optional<Space> take_space(Decoder& d) {
  if (d.take_one_of({"global", "const"})) return Space::kGlobal;
  if (d.take_one_of({"shared", "shared::cta", "shared::cluster"})) return Space::kShared;
  if (d.take("local")) return Space::kLocal;
  if (d.take_one_of({"param", "param::entry", "param::func"})) return Space::kParam;
  return std::nullopt;
}

uint64_t window_of(Space space) {
  if (space == Space::kShared) return kSharedWindow;
  if (space == Space::kLocal) return kLocalWindow;
  return space == Space::kParam ? kParamWindow : 0;
}

Slot into_window(Decoder& d, Space space, Slot address, uint64_t displacement) {
  return d.map([](uint32_t a, uint32_t b, uint64_t window) { return window | (a + b); },
               d.resize(address, kU32, false), d.constant(displacement),
               d.constant(window_of(space), true));
}

void take_access_hints(Decoder& d) {
  // A launch runs on one thread, on a host that keeps loads and stores in order.
  d.take_all({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "gpu", "sys"});
  d.take("cluster");
  d.take_all({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.take_all_starting("L1::");
  if (d.take("L2::cache_hint")) d.operand(d.operand_count() - 1);
  d.take_all_starting("L2::");
}

Address address_in(Decoder& d, size_t position, std::optional<Space> space) {
  const ptx::Operand& operand = d.operand(position);
  if (operand.kind != Kind::kAddress || operand.elements.size() != 1) return {d.refuse()};
  const ptx::Operand& base = operand.elements[0];
  const uint64_t displacement = operand.value;
  if (const std::optional<Place> place = d.place_of(base)) {
    const uint64_t offset = place->offset + displacement;
    if (place->in_frame) return {into_window(d, Space::kLocal, kFrameSlot, offset)};
    Address address{d.constant(window_of(place->space), true), offset};
    if (place->space == Space::kParam) address.argument_offset = offset;
    return address;
  }
  if (!space || space == Space::kGlobal)
    return {d.read(base, kU64), displacement, space.has_value()};
  if (space == Space::kParam && !d.function().is_kernel) space = Space::kLocal;
  return {into_window(d, *space, d.read(base, kU32), displacement)};
}

Address take_address(Decoder& d, size_t position) {
  take_access_hints(d);
  return address_in(d, position, take_space(d));
}

}  // namespace reprise::exec
