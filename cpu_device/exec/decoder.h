// Decodes PTX to Code. The files named *_ops.cc give each family of instructions its meaning, as
// small expressions over the Decoder's slots.
//
// An instruction is accepted only if its decoding took every modifier and every operand, so one
// that is partly understood is refused and never run as something else.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/binary/ptx.h"
#include "cpu_device/exec/code.h"
#include "cpu_device/exec/lanewise.h"
#include "cpu_device/exec/reach.h"

namespace reprise::exec {

struct Type {
  enum class Kind { kPredicate, kUnsigned, kSigned, kFloat, kHalf, kBfloat };
  Kind kind = Kind::kUnsigned;  // Untyped bits are unsigned.
  unsigned bits = 32;
  bool is_pair = false;  // Two halves in 32 bits.

  [[nodiscard]] bool wide() const { return bits == 64; }
  [[nodiscard]] bool is_signed() const { return kind == Kind::kSigned; }
  [[nodiscard]] bool is_integer() const { return kind == Kind::kUnsigned || is_signed(); }
  [[nodiscard]] bool is_half() const { return kind == Kind::kHalf || kind == Kind::kBfloat; }
  bool operator==(const Type&) const = default;
};

constexpr Type kPredicate{Type::Kind::kPredicate};
constexpr Type kU32{Type::Kind::kUnsigned, 32};
constexpr Type kU64{Type::Kind::kUnsigned, 64};
constexpr Type kF32{Type::Kind::kFloat, 32};
constexpr Type kF64{Type::Kind::kFloat, 64};

// Where a named variable is. `offset` is an address in `space`, or from the frame if `in_frame`.
struct Place {
  ptx::Space space = ptx::Space::kGlobal;
  uint64_t offset = 0;
  bool in_frame = false;
};

struct Placement {
  const ptx::Module& module;
  const std::vector<std::optional<DeviceAddress>>& addresses;  // By module variable.
  const Reach& reach;
};

class Decoder {
 public:
  Decoder(const Placement& placement, bool use_fast_host)
      : placement_(placement), use_fast_host_(use_fast_host) {}

  // The error names the first instruction that cannot be run.
  Result<Code> decode();

  // The current instruction.

  [[nodiscard]] const std::string& opcode() const { return instruction_->opcode; }
  bool take(std::string_view modifier);
  // The position in `choices` of the one that was there.
  std::optional<unsigned> take_one_of(std::initializer_list<std::string_view> choices);
  void take_all(std::initializer_list<std::string_view> hints);
  void take_all_starting(std::string_view prefix);
  // The first type not yet taken. peek_type() leaves it there.
  Type take_type();
  Type peek_type();
  [[nodiscard]] size_t operand_count() const { return instruction_->operands.size(); }
  const ptx::Operand& operand(size_t position);
  // Refuses the instruction. Decoding may go on with the slot returned; it will never run.
  Slot refuse(std::string detail = {});

  // Values. Integers of under 32 bits are read extended to 32.

  Slot read(const ptx::Operand& operand, Type type);
  Slot read(size_t position, Type type) { return read(operand(position), type); }
  // Takes effect after all of the instruction's reads.
  void write(const ptx::Operand& operand, Slot value, Type type);
  void write(Slot value, Type type) { write(operand(0), value, type); }
  void write(Slot target, Slot value) { writes_.emplace_back(target, value); }
  Slot constant(uint64_t value, bool wide = false);
  // `value` as a `type`, extended or cut to 64 bits if `wide`, else to 32.
  Slot resize(Slot value, Type type, bool wide);
  Slot invert(Slot value);
  // Bytes of the kernel's arguments; an empty slot if they are not all there.
  Slot argument(uint64_t offset, unsigned size_bytes);
  // Nothing if the operand does not name a variable.
  std::optional<Place> place_of(const ptx::Operand& operand);

  // Operations.

  // Appends `op` under the instruction's guard.
  void emit(Op op);
  // The same, giving it a result that lasts until the instruction ends.
  Slot emit_value(Op op, bool wide);
  template <Handler kHandler>
  [[nodiscard]] Handler fastest() const {
    return use_fast_host_ ? on_fast_host<kHandler> : kHandler;
  }
  // Applies a lambda to each lane: with vector instructions, or only where the lane is active.
  template <typename Function, typename... Slots>
  Slot map(Function /*function*/, Slots... inputs) {
    return apply<Lanewise<Function>>(fastest<Lanewise<Function>::all>(), inputs...);
  }
  template <typename Function, typename... Slots>
  Slot map_scalar(Function /*function*/, Slots... inputs) {
    return apply<Lanewise<Function>>(Lanewise<Function>::each, inputs...);
  }
  [[nodiscard]] Op& last_op() { return code_.ops.back(); }

  // The surroundings.

  [[nodiscard]] Code& code() { return code_; }
  [[nodiscard]] const ptx::Module& module() const { return placement_.module; }
  [[nodiscard]] const ptx::Function& function() const { return module().functions[function_]; }
  [[nodiscard]] uint32_t frame_bytes() const { return frame_.size_bytes; }

 private:
  template <typename Shape, typename... Slots>
  Slot apply(Handler handler, Slots... inputs) {
    if (Shape::kWideInputs != std::array<bool, sizeof...(Slots)>{inputs.wide...}) refuse();
    return emit_value({.run = handler, .sources = {inputs...}}, Shape::kWideResult);
  }

  Status decode_function(uint32_t frame_alignment);
  Status lay_out_frame(uint32_t alignment);
  Status decode_instruction(const ptx::Instruction& instruction);
  void finish_writes(size_t first_op);
  Slot allocate(bool wide);
  Slot read_literal(const ptx::Operand& literal, Type type);
  Slot read_address(const ptx::Operand& operand, Type type);

  const Placement& placement_;
  bool use_fast_host_;
  Code code_;
  std::map<std::pair<uint64_t, bool>, Slot> constants_;
  std::vector<Slot> temporaries_;

  uint32_t function_ = 0;
  std::vector<Slot> registers_;
  ptx::Layout kernel_params_;
  Frame frame_;
  std::vector<uint32_t> variable_offsets_;

  const ptx::Instruction* instruction_ = nullptr;
  std::vector<std::string_view> modifiers_;
  std::vector<bool> operand_taken_;
  std::vector<std::pair<Slot, Slot>> writes_;
  size_t temporaries_used_ = 0;
  std::optional<std::string> refusal_;
};

// Calls `body` with a zero of the C++ type that holds a lane of `type`.
template <typename Body>
Slot with_unsigned(Type type, Body body) {
  return type.wide() ? body(uint64_t{}) : body(uint32_t{});
}
template <typename Body>
Slot with_integer(Type type, Body body) {
  if (!type.is_signed()) return with_unsigned(type, body);
  return type.wide() ? body(int64_t{}) : body(int32_t{});
}
template <typename Body>
Slot with_float(Slot value, Body body) {
  return value.wide ? body(double{}) : body(float{});
}

// How to decode each opcode. Some, such as add, have one meaning for integers and one for floats.
using Opcodes = std::unordered_map<std::string_view, void (*)(Decoder&)>;
Opcodes async_opcodes();
Opcodes bit_opcodes();
Opcodes compare_opcodes();
Opcodes control_opcodes();
Opcodes convert_opcodes();
Opcodes float_opcodes();
Opcodes integer_opcodes();
Opcodes memory_opcodes();
Opcodes packed_opcodes();
Opcodes sync_opcodes();
// False if the instruction's type is not a pair of 16-bit integers.
bool decode_integer_pair(Decoder& d);

}  // namespace reprise::exec
