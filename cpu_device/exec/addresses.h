// From the address operand of an instruction, in any state space, to a generic address.
#pragma once

#include "cpu_device/exec/decoder.h"

namespace reprise::exec {

// The address base + displacement.
struct Address {
  Slot base;
  uint64_t displacement = 0;
  bool is_global = false;
  std::optional<uint64_t> argument_offset;  // If it is a known place in the kernel's arguments.
};

// Nothing for a generic address. Constants live in global memory, and a cluster is one block.
std::optional<ptx::Space> take_space(Decoder& d);
uint64_t window_of(ptx::Space space);
// Addresses within a window have 32 bits, and wrap.
Slot into_window(Decoder& d, ptx::Space space, Slot address, uint64_t displacement);

// Takes what an instruction says of ordering and caches, which changes nothing here.
void take_access_hints(Decoder& d);
Address address_in(Decoder& d, size_t position, std::optional<ptx::Space> space);
// Both, for an instruction that has one address.
Address take_address(Decoder& d, size_t position);

}  // namespace reprise::exec
