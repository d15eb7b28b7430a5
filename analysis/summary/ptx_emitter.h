// Where the IR for one PTX instruction goes, and what PTX operands stand for there.
#pragma once

#include <functional>

#include "analysis/binary/ptx.h"
#include "analysis/summary/ir.h"

namespace reprise::ir {

class Emitter {
 public:
  virtual ~Emitter() = default;
  virtual Operand source(const ptx::Operand& operand) = 0;
  virtual Register destination(const ptx::Operand& operand) = 0;
  virtual Register temporary() = 0;
  virtual Register carry_flag() = 0;
  [[nodiscard]] virtual bool is_predicate(const ptx::Operand& operand) const = 0;
  // What .param means for an address with this base.
  [[nodiscard]] virtual Space parameter_space(const ptx::Operand& base) const = 0;

  // Under the instruction's guard.
  virtual void emit(decltype(Instruction::action) action) = 0;
  // For a temporary, so that its value does not depend on the guard.
  virtual void emit_always(decltype(Instruction::action) action) = 0;
  // What `body` emits runs only if the condition holds, or once for each index below the count.
  virtual void only_if(Operand condition, const std::function<void()>& body) = 0;
  virtual void repeat(Operand count, const std::function<void(Operand)>& body) = 0;
  // The instruction and its place, for the user.
  [[nodiscard]] virtual std::string describe() const = 0;

  [[noreturn]] void refuse(std::string_view why) const {
    throw NotUnderstood{describe() + " " + std::string(why)};
  }
  Register compute(Op op, Type type, Operand a, Operand b = {}, Operand c = {});
  Operand add(Operand a, Operand b);
  Operand opposite(Operand predicate);
  Register obscure(Origin origin, std::vector<Operand> sources = {});
  void obscure_all(const std::vector<Register>& results, Origin origin,
                   std::vector<Operand> sources);
  // These look inside vectors and pairs.
  std::vector<Operand> sources(std::span<const ptx::Operand> operands);
  std::vector<Register> destinations(const ptx::Operand& operand);
};

// For "s32", "b8", "pred" and their like.
[[nodiscard]] std::optional<Type> integer_type(std::string_view name);

}  // namespace reprise::ir
