#include "analysis/summary/promotion.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace reprise::ir {
namespace {

constexpr int kMaxPasses = 32;
constexpr size_t kMaxInstructions = 600'000;
constexpr size_t kMaxIndexedFields = 128;
constexpr int64_t kWidestBytes = 8;

// What a register or a field holds, wherever and whenever it is read.
struct Value {
  enum class Kind : uint8_t { kUnset, kNumber, kAddress, kSomewhereInside, kAnything };
  Kind kind = Kind::kUnset;
  uint32_t variable = 0;
  int64_t number = 0;  // For an address, its offset.

  [[nodiscard]] bool is_address() const {
    return kind == Kind::kAddress || kind == Kind::kSomewhereInside;
  }
  bool operator==(const Value&) const = default;
};
using Kind = Value::Kind;
constexpr Value kAnything{Kind::kAnything};

struct Field {
  uint32_t variable;
  int64_t offset;
  int64_t size_bytes;

  [[nodiscard]] int64_t end() const { return offset + size_bytes; }
  auto operator<=>(const Field&) const = default;
};

Field field_of(const Value& address, const Access& access, size_t element) {
  const int64_t size_bytes = access.element.bits / 8;
  return {address.variable, address.number + static_cast<int64_t>(element) * size_bytes,
          size_bytes};
}

template <typename Map, typename Visit>
void for_each_overlapping(Map& fields, const Field& field, Visit&& visit) {
  for (auto it = fields.lower_bound({field.variable, field.offset - kWidestBytes + 1, 0});
       it != fields.end() && it->first < Field{field.variable, field.end(), 0}; ++it) {
    if (it->first.end() > field.offset) visit(it->first, it->second);
  }
}

// Finds the variables whose address goes where it cannot be followed.
class Escapes {
 public:
  explicit Escapes(const Kernel& kernel)
      : kernel_(kernel), registers_(kernel.registers.size()), escaped_(kernel.variables.size()) {
    for (int pass = 0; pass < kMaxPasses && std::exchange(changed_, false); ++pass) {
      for (const Instruction& instruction : kernel.instructions) follow(instruction);
    }
    if (changed_) escaped_.assign(escaped_.size(), true);
  }

  // Its address, if the access is to a variable that can be promoted.
  [[nodiscard]] std::optional<Value> target_of(const Access& access) const {
    const Value address = get(access.address);
    return address.is_address() && !escaped_[address.variable] ? std::optional(address)
                                                               : std::nullopt;
  }

  // Those that are stored to.
  template <typename Visit>
  void for_each_field(uint32_t variable, Visit&& visit) const {
    for (auto it = fields_.lower_bound({variable, INT64_MIN, 0});
         it != fields_.end() && it->first.variable == variable; ++it) {
      visit(it->first, it->second);
    }
  }

 private:
  [[nodiscard]] Value get(const Operand& operand) const {
    if (const auto* leaf = std::get_if<Leaf>(&operand)) {
      return leaf->op == Op::kConstant ? Value{Kind::kNumber, 0, leaf->value} : kAnything;
    }
    return registers_[std::get<Register>(operand).index];
  }

  void lose(const Value& value) {
    if (!value.is_address() || escaped_[value.variable]) return;
    escaped_[value.variable] = true;
    changed_ = true;
  }

  void join(Value& known, const Value& value) {
    if (value.kind == Kind::kUnset || known == value) return;
    if (known.is_address() && value.is_address() && known.variable == value.variable) {
      changed_ |= known.kind == Kind::kAddress;
      known = {Kind::kSomewhereInside, value.variable};
      return;
    }
    if (known.kind != Kind::kUnset) {
      lose(known);
      lose(value);
    }
    changed_ |= known != kAnything;
    known = known.kind == Kind::kUnset ? value : kAnything;
  }
  void set(Register to, const Value& value) { join(registers_[to.index], value); }

  void follow(const Instruction& instruction) {
    std::visit(Overloaded{[&](const Move& it) { set(it.to, get(it.from)); },
                          [&](const Compute& it) { follow(it); },
                          [&](const MultiplyHigh& it) { obscure(it.to, it.operands); },
                          [&](const Obscure& it) { obscure(it.to, it.sources); },
                          [&](const Broadcast& it) { obscure(it.to, {&it.value, 1}); },
                          [&](const AddressOf& it) {
                            const bool is_local =
                                kernel_.variables[it.variable].space == Space::kLocal;
                            set(it.to, is_local ? Value{Kind::kAddress, it.variable} : kAnything);
                          },
                          [&](const MakeGeneric& it) {
                            set(it.to, get(it.address));
                            if (get(it.address).kind == Kind::kNumber) set(it.to, kAnything);
                          },
                          [&](const Access& it) { follow(it); }, [](const Barrier&) {},
                          [](const Jump&) {}},
               instruction.action);
  }

  void obscure(Register to, std::span<const Operand> sources) {
    for (const Operand& source : sources) lose(get(source));
    set(to, kAnything);
  }

  void follow(const Compute& it) {
    if (it.op == Op::kLess || it.op == Op::kEqual) return set(it.to, kAnything);
    Value left = get(it.operands[0]);
    Value right = get(it.operands[1]);
    if (it.op != Op::kAdd && it.op != Op::kOr) return obscure(it.to, it.operands);
    if (left.kind == Kind::kUnset || right.kind == Kind::kUnset) return;
    if (right.is_address()) std::swap(left, right);
    const bool moves = left.kind == Kind::kSomewhereInside || right.kind == Kind::kAnything;
    if (it.op == Op::kAdd && it.type.bits == 64 && left.is_address() && !right.is_address() &&
        moves) {
      return set(it.to, {Kind::kSomewhereInside, left.variable});
    }
    if (left.kind != Kind::kAddress || right.kind != Kind::kNumber || it.type.bits != 64 ||
        right.number != static_cast<int32_t>(right.number)) {
      return obscure(it.to, it.operands);
    }
    // Compilers add to an aligned address by setting its low bits.
    const bool adds =
        it.op == Op::kAdd || ((left.number & right.number) == 0 && right.number >= 0 &&
                              right.number < kernel_.variables[left.variable].alignment);
    if (!adds) return obscure(it.to, it.operands);
    set(it.to, {Kind::kAddress, left.variable, left.number + right.number});
  }

  void follow(const Access& access) {
    const Value address = get(access.address);
    if (address.kind == Kind::kUnset) return;
    const bool is_plain = access.loaded.empty() != access.stored.empty() && !access.detached;
    if (!is_plain || (access.space != Space::kLocal && access.space != Space::kGeneric))
      lose(address);
    if (address.kind == Kind::kSomewhereInside && !escaped_[address.variable]) {
      if (!access.stored.empty() || field_counts_[address.variable] > kMaxIndexedFields)
        lose(address);
      for_each_field(address.variable, [&](const Field&, const Value& value) { lose(value); });
    }
    if (!target_of(access) || address.kind == Kind::kSomewhereInside) {
      for (const Operand& stored : access.stored) lose(get(stored));
      for (const Register loaded : access.loaded) set(loaded, kAnything);
      return;
    }
    for (size_t index = 0; index < access.stored.size(); ++index) {
      const auto [entry, is_new] = fields_.try_emplace(field_of(address, access, index));
      field_counts_[address.variable] += is_new ? 1 : 0;
      Value& field = entry->second;
      join(field, get(access.stored[index]));
      if (access.element.bits != 64) join(field, kAnything);
    }
    for (size_t index = 0; index < access.loaded.size(); ++index) {
      const Field loaded = field_of(address, access, index);
      for_each_overlapping(fields_, loaded, [&](const Field& field, const Value& value) {
        if (field != loaded) lose(value);
        set(access.loaded[index], field == loaded ? value : kAnything);
      });
    }
  }

  const Kernel& kernel_;
  std::vector<Value> registers_;
  std::map<Field, Value> fields_;
  std::map<uint32_t, size_t> field_counts_;  // For each variable.
  std::vector<bool> escaped_;
  bool changed_ = true;
};

// Each field that is ever loaded gets a register, which every store to its bytes keeps up to date.
class Promoter {
 public:
  explicit Promoter(Kernel& kernel) : kernel_(kernel), escapes_(kernel) {}

  void run() {
    const std::vector<Instruction> old = std::exchange(kernel_.instructions, {});
    for (const Instruction& instruction : old) add_holders(instruction);
    std::vector<uint32_t> positions;
    for (const Instruction& instruction : old) {
      positions.push_back(kernel_.instructions.size());
      current_ = &instruction;
      const auto* access = std::get_if<Access>(&instruction.action);
      if (const auto address = access != nullptr ? escapes_.target_of(*access) : std::nullopt) {
        replace(*access, *address);
      } else {
        kernel_.instructions.push_back(instruction);
      }
    }
    positions.push_back(kernel_.instructions.size());
    for (uint32_t& label : kernel_.labels) label = positions[label];
  }

 private:
  void add_holders(const Instruction& instruction) {
    const auto* access = std::get_if<Access>(&instruction.action);
    const auto address = access != nullptr ? escapes_.target_of(*access) : std::nullopt;
    if (!address) return;
    const auto add = [&](const Field& field) {
      const auto [holder, is_new] = holders_.try_emplace(field);
      if (is_new) holder->second = kernel_.new_register({access->element.bits});
    };
    if (address->kind == Kind::kSomewhereInside) {
      indexed_.insert(address->variable);
      for_each_element(*access, *address, add);
      return;
    }
    for (size_t index = 0; index < access->loaded.size(); ++index)
      add(field_of(*address, *access, index));
  }

  template <typename Visit>
  void for_each_element(const Access& access, const Value& address, Visit&& visit) {
    escapes_.for_each_field(address.variable, [&](const Field& field, const Value&) {
      if (field.size_bytes == access.element.bits / 8) visit(field);
    });
  }

  void emit(decltype(Instruction::action) action) {
    if (kernel_.instructions.size() >= kMaxInstructions)
      throw NotUnderstood{"it is too long, at " + kernel_.describe(current_->site)};
    kernel_.instructions.push_back({std::move(action), current_->guard, current_->site});
  }

  Operand compute(Op op, Type type, Operand a, Operand b = {}) {
    const Register result = kernel_.new_register();
    emit(Compute{result, op, type, {a, b}});
    kernel_.instructions.back().guard.reset();
    return result;
  }

  // The bytes from `begin` to `end` of a value that lies at `from`, for one that lies at `to`.
  Operand bytes(Operand value, int64_t from, int64_t begin, int64_t end, int64_t to) {
    if (begin >= end) return constant(0);
    const Operand low = compute(Op::kShiftRight, {}, value, constant(8 * (begin - from)));
    const Operand cut = compute(Op::kExtend, {static_cast<uint8_t>(8 * (end - begin))}, low);
    return compute(Op::kShiftLeft, {}, cut, constant(8 * (begin - to)));
  }

  void store(const Field& stored, Operand value) {
    for_each_overlapping(holders_, stored, [&](const Field& field, Register holder) {
      if (field == stored) return emit(Move{holder, value});
      const int64_t at = field.offset;
      Operand sum = bytes(value, stored.offset, std::max(at, stored.offset),
                          std::min(field.end(), stored.end()), at);
      sum = compute(Op::kAdd, {}, sum, bytes(holder, at, at, stored.offset, at));
      emit(Move{holder,
                compute(Op::kAdd, {}, sum, bytes(holder, at, stored.end(), field.end(), at))});
    });
  }

  void replace(const Access& access, const Value& address) {
    if (address.kind == Kind::kSomewhereInside) {
      Access load = access;
      load.variable = address.variable;
      for_each_element(access, address, [&](const Field& field) {
        load.elements_by_offset.emplace_back(field.offset, holders_.at(field));
      });
      return emit(std::move(load));
    }
    if (!access.stored.empty() && indexed_.contains(address.variable)) emit(access);
    for (size_t index = 0; index < access.stored.size(); ++index) {
      store(field_of(address, access, index), access.stored[index]);
    }
    for (size_t index = 0; index < access.loaded.size(); ++index) {
      emit(Compute{access.loaded[index],
                   Op::kExtend,
                   access.element,
                   {holders_.at(field_of(address, access, index))}});
    }
  }

  Kernel& kernel_;
  Escapes escapes_;
  std::map<Field, Register> holders_;
  std::set<uint32_t> indexed_;  // Variables that must stay in memory too.
  const Instruction* current_ = nullptr;
};

}  // namespace

void promote_local_variables(Kernel& kernel) { Promoter(kernel).run(); }

}  // namespace reprise::ir
