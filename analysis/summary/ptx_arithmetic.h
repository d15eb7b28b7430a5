// Lowers the PTX instructions that touch only registers.
#pragma once

#include "analysis/binary/ptx.h"
#include "analysis/summary/ir.h"

namespace reprise::ir {

// Where lowered instructions go, and what PTX operands stand for there.
class Emitter {
 public:
  virtual ~Emitter() = default;
  virtual Operand source(const ptx::Operand& operand) = 0;
  virtual Register destination(const ptx::Operand& operand) = 0;
  virtual Register temporary() = 0;
  virtual Register carry_flag() = 0;
  virtual void emit(decltype(Instruction::action) action) = 0;

  Register compute(Op op, Type type, Operand a, Operand b = {}, Operand c = {});
  // These look inside vectors and pairs.
  std::vector<Operand> sources(std::span<const ptx::Operand> operands);
  std::vector<Register> destinations(const ptx::Operand& operand);
};

// For "s32", "b8", "pred" and their like.
[[nodiscard]] std::optional<Type> integer_type(std::string_view name);

// False, with nothing emitted, unless the opcode is known to touch only registers.
[[nodiscard]] bool lower_arithmetic(const ptx::Instruction& instruction, Emitter& emitter);

}  // namespace reprise::ir
