// Writes the body of one PTX function, an instruction at a time.
//
// Operands come as a braced list, which is evaluated in order, so seeded choices may be nested.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace reprise::soundness {

// An operand. A result inherits the marks of its sources.
struct Value {
  Value() = default;
  Value(int64_t number) : text(std::to_string(number)) {}
  static Value named(std::string text, bool varies = false);

  std::string text;
  bool varies = false;     // It may differ between the threads of a block.
  bool is_loaded = false;  // It is computed from memory. A predicate does not pass that on.
};

using Operands = std::initializer_list<Value>;

class PtxWriter {
 public:
  enum Bank { kPredicate, k16, k32, k64, kF32, kF64 };

  // A register that no instruction has set.
  Value fresh(Bank bank);
  // Each gives a new register, set to the result of an instruction.
  Value compute(Bank bank, std::string_view mnemonic, Operands sources);
  Value pred(std::string_view name, Operands sources) { return compute(kPredicate, name, sources); }
  Value r16(std::string_view name, Operands sources) { return compute(k16, name, sources); }
  Value r32(std::string_view name, Operands sources) { return compute(k32, name, sources); }
  Value r64(std::string_view name, Operands sources) { return compute(k64, name, sources); }

  void emit(std::string_view mnemonic, Operands operands = {});
  // Guards the next instruction.
  void only_if(const Value& predicate, bool outcome = true);
  void jump_if(const Value& predicate, bool outcome, const Value& label);
  [[nodiscard]] Value new_label();
  void place(const Value& label);
  void line(std::string_view text);

  // With its braces and declarations.
  [[nodiscard]] std::string body() const;

 private:
  std::array<unsigned, 6> registers_{};
  unsigned labels_ = 0;
  std::string guard_;
  std::string text_;
};

}  // namespace reprise::soundness
