// From PTX operands to slots: registers, literals, special registers and the addresses of
// variables.
#include <algorithm>
#include <bit>

#include "cpu_device/exec/decoder.h"
#include "cpu_device/exec/recorder.h"

namespace reprise::exec {
namespace {

using Kind = ptx::Operand::Kind;

constexpr uint64_t kTicksPerRead = 1000;

// The value of a special register, given the axis that its name ends in.
template <auto kValue>
bool special(const Op& op, Warp& warp, Mask lanes) {
  // Apart from the warp, so that the compiler knows that no lane's value changes the next one's.
  PerLane<uint32_t> values;
  const unsigned axis = op.immediate;
  for (size_t lane = 0; lane < kLanes; ++lane) values[lane] = kValue(warp, axis, lane);
  const bool spares_none = (warp.live & ~lanes) == 0;
  uint32_t* out = spares_none ? warp.lanes<uint32_t>(op.result)
                              : reinterpret_cast<uint32_t*>(warp.scratch.data());
#pragma omp simd
  for (size_t lane = 0; lane < kLanes; ++lane) out[lane] = values[lane];
  if (!spares_none) warp.keep_scratch(op.result, lanes);
  return true;
}

uint32_t along(Dim3 size, unsigned axis) {
  if (axis == 0) return size.x;
  return axis == 1 ? size.y : size.z;
}

uint32_t tid(const Warp& warp, unsigned axis, size_t lane) {
  return warp.grid.thread_index[axis][size_t{warp.index} * kLanes + lane];
}
uint32_t ntid(const Warp& warp, unsigned axis, size_t) {
  return along(warp.grid.launch.block, axis);
}
uint32_t ctaid(const Warp& warp, unsigned axis, size_t) { return warp.grid.block_index[axis]; }
uint32_t nctaid(const Warp& warp, unsigned axis, size_t) {
  return along(warp.grid.launch.grid, axis);
}
uint32_t laneid(const Warp&, unsigned, size_t lane) { return lane; }
uint32_t warpid(const Warp& warp, unsigned, size_t) { return warp.index; }
// Every block of an ordinary launch runs on the first multiprocessor.
uint32_t smid(const Warp& warp, unsigned, size_t) {
  const Recorder* recorder = warp.grid.launch.recorder;
  return recorder != nullptr ? recorder->multiprocessor_of(warp.grid.block_index) : 0;
}
uint32_t lanemask_eq(const Warp&, unsigned, size_t lane) { return kLaneBit[lane]; }
uint32_t lanemask_lt(const Warp&, unsigned, size_t lane) { return kLaneBit[lane] - 1; }
uint32_t lanemask_le(const Warp&, unsigned, size_t lane) { return 2 * kLaneBit[lane] - 1; }
uint32_t lanemask_gt(const Warp&, unsigned, size_t lane) { return 0 - 2 * kLaneBit[lane]; }
uint32_t lanemask_ge(const Warp&, unsigned, size_t lane) { return 0 - kLaneBit[lane]; }
uint32_t dynamic_smem_size(const Warp& warp, unsigned, size_t) {
  return warp.grid.launch.dynamic_shared_bytes;
}

// Cooperative groups find the grid's barrier through these two, and trap if they are zero.
template <unsigned kShift>
uint32_t workspace(const Warp& warp, unsigned, size_t) {
  return warp.grid.launch.is_cooperative ? static_cast<uint32_t>(kGridWorkspace >> kShift) : 0;
}

bool read_clock(const Op& op, Warp& warp, Mask lanes) {
  warp.grid.clock += kTicksPerRead;
  for (const unsigned lane : LanesOf{lanes}) warp.set(op.result, lane, warp.grid.clock);
  return true;
}

Slot read_special(Decoder& decoder, std::string_view name) {
  const std::pair<std::string_view, Handler> specials[] = {
      {"tid.", decoder.fastest<special<tid>>()},
      {"ntid.", decoder.fastest<special<ntid>>()},
      {"ctaid.", decoder.fastest<special<ctaid>>()},
      {"nctaid.", decoder.fastest<special<nctaid>>()},
      {"laneid", special<laneid>},
      {"warpid", special<warpid>},
      {"smid", special<smid>},
      {"lanemask_eq", special<lanemask_eq>},
      {"lanemask_lt", special<lanemask_lt>},
      {"lanemask_le", special<lanemask_le>},
      {"lanemask_gt", special<lanemask_gt>},
      {"lanemask_ge", special<lanemask_ge>},
      {"dynamic_smem_size", special<dynamic_smem_size>},
      {"envreg1", special<workspace<32>>},
      {"envreg2", special<workspace<0>>},
      {"clock", read_clock},
      {"globaltimer_lo", read_clock}};
  if (name == "clock64" || name == "globaltimer") return decoder.emit_value({read_clock}, true);
  const bool has_axis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  for (const auto& [known, handler] : specials) {
    if (known != name.substr(0, name.size() - has_axis)) continue;
    const uint64_t axis = has_axis ? name.back() - 'x' : 0;
    return decoder.emit_value({.run = handler, .immediate = axis}, false);
  }
  return decoder.refuse(std::string("%").append(name));
}

}  // namespace

Slot Decoder::constant(uint64_t value, bool wide) {
  if (!wide) value = static_cast<uint32_t>(value);
  Slot& slot = constants_[{value, wide}];
  if (!slot) {
    slot = allocate(wide);
    code_.constants.push_back({slot, value});
  }
  return slot;
}

Slot Decoder::argument(uint64_t offset, unsigned size_bytes) {
  const uint64_t end = kernel_params_.size_bytes;
  if (offset >= end || size_bytes > end - offset) return {};
  code_.arguments.push_back({allocate(size_bytes == 8), static_cast<uint32_t>(offset), size_bytes});
  return code_.arguments.back().slot;
}

Slot Decoder::invert(Slot value) {
  return with_unsigned(value.wide ? kU64 : kU32,
                       [&]<typename T>(T) { return map([](T a) -> T { return ~a; }, value); });
}

Slot Decoder::resize(Slot value, Type type, bool wide) {
  if (type.wide() && !value.wide) return refuse("a register is too narrow");
  if (value.wide && !(type.wide() && wide)) {
    value = map([](uint64_t a) { return static_cast<uint32_t>(a); }, value);
  }
  if (type.bits < 32) {
    const Slot sign = constant(type.is_signed() ? 1U << (type.bits - 1) : 0);
    value = map([](uint32_t a, uint32_t kept, uint32_t top) { return ((a & kept) ^ top) - top; },
                value, constant((1U << type.bits) - 1), sign);
  }
  if (!wide || value.wide) return value;
  if (type.is_signed()) return map([](int32_t a) { return int64_t{a}; }, value);
  return map([](uint32_t a) { return uint64_t{a}; }, value);
}

Slot Decoder::read_literal(const ptx::Operand& literal, Type type) {
  if (literal.kind == Kind::kInteger) {
    if (type == kPredicate) return constant(truth(literal.value != 0));
    if (!type.is_integer()) return refuse("an integer where a float belongs");
    return resize(constant(literal.value, type.wide()), type, type.wide());
  }
  if (type.bits < 32 || type.is_half() || type == kPredicate) return refuse();
  if (type.wide() == (literal.kind == Kind::kFloat64)) return constant(literal.value, type.wide());
  if (type.wide()) {
    const double value = std::bit_cast<float>(static_cast<uint32_t>(literal.value));
    return constant(std::bit_cast<uint64_t>(value), true);
  }
  return constant(
      std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value))));
}

std::optional<Place> Decoder::place_of(const ptx::Operand& operand) {
  using ptx::Space;
  const auto at = [&](Space space, uint64_t offset, bool in_frame = false) {
    return Place{space, offset + operand.value, in_frame};
  };
  const uint32_t index = operand.index;
  if (operand.kind == Kind::kParam && function().is_kernel) {
    return at(Space::kParam, kernel_params_.offsets[index]);
  }
  if (operand.kind == Kind::kParam) return at(Space::kLocal, frame_.params[index].offset, true);
  if (operand.kind == Kind::kResult) return at(Space::kLocal, frame_.results[index].offset, true);
  const bool is_own = operand.kind == Kind::kVariable;
  if (!is_own && operand.kind != Kind::kModuleVariable) return std::nullopt;

  const Space space = (is_own ? function().variables : module().variables)[index].space;
  const auto& shared = placement_.reach.shared_offsets;
  if (const auto it = shared.find({is_own ? function_ : kModuleScope, index}); it != shared.end()) {
    return at(Space::kShared, it->second);
  }
  if (is_own && (space == Space::kLocal || space == Space::kParam)) {
    return at(Space::kLocal, variable_offsets_[index], true);
  }
  if (!is_own && placement_.addresses[index]) {
    return at(Space::kGlobal, raw(*placement_.addresses[index]));
  }
  refuse(operand.name + " has no storage in this module");
  return Place{};
}

Slot Decoder::read_address(const ptx::Operand& operand, Type type) {
  if (operand.kind == Kind::kFunction && type.wide()) {
    return constant(function_address(operand.index), true);
  }
  const std::optional<Place> place = place_of(operand);
  if (!place || (place->space == ptx::Space::kGlobal && !type.wide())) return refuse();
  if (!place->in_frame) return constant(place->offset, type.wide());
  const Slot address =
      map([](uint32_t a, uint32_t b) { return a + b; }, kFrameSlot, constant(place->offset));
  return resize(address, kU32, type.wide());
}

Slot Decoder::read(const ptx::Operand& operand, Type type) {
  switch (operand.kind) {
    case Kind::kRegister: {
      const ptx::Register& declared = function().registers[operand.index];
      if (declared.type == "b128" || (declared.type == "pred") != (type == kPredicate)) {
        return refuse("the type of " + operand.name);
      }
      const Slot value = resize(registers_[operand.index], type, type.wide());
      return operand.negated ? invert(value) : value;
    }
    case Kind::kSpecial:
      return resize(read_special(*this, operand.name), type, type.wide());
    case Kind::kInteger:
    case Kind::kFloat32:
    case Kind::kFloat64:
      return read_literal(operand, type);
    default:
      return read_address(operand, type);
  }
}

void Decoder::write(const ptx::Operand& operand, Slot value, Type type) {
  if (operand.kind == Kind::kSink) return;
  if (operand.kind != Kind::kRegister) {
    refuse("its destination is no register");
    return;
  }
  const Slot target = registers_[operand.index];
  const std::string& declared = function().registers[operand.index].type;
  if (8 * ptx::type_size_bytes(declared) > type.bits) value = resize(value, type, target.wide);
  if (value.wide != target.wide || declared == "b128" ||
      (declared == "pred") != (type == kPredicate)) {
    refuse("the type of " + operand.name);
  }
  write(target, value);
}

}  // namespace reprise::exec
