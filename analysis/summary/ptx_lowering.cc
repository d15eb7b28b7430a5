#include "analysis/summary/ptx_lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/summary/ptx_arithmetic.h"

namespace reprise::ir {
namespace {

using Kind = ptx::Operand::Kind;

constexpr size_t kMaxInstructions = 200'000;
constexpr int kMaxCallDepth = 8;
constexpr uint32_t kEndLabel = 0;

// A .param variable of a call, as one register for each field that is used.
struct Parcel {
  struct Field {
    uint32_t size_bytes;
    Register holder;
  };
  std::map<int64_t, Field> fields;
};

Register new_register(Kernel& kernel, Type type = {}) {
  kernel.registers.push_back(type);
  return {static_cast<uint32_t>(kernel.registers.size() - 1)};
}

std::optional<Leaf> launch_value(std::string_view name) {
  static const std::map<std::string_view, Leaf> kFamilies{
      {"tid.", {Op::kThread, expression::kThreadInBlock}},
      {"ctaid.", {Op::kThread, expression::kBlockInGrid}},
      {"ntid.", {Op::kShape, expression::kBlockSize}},
      {"nctaid.", {Op::kShape, expression::kGridSize}}};
  const auto family = kFamilies.find(name.substr(0, name.size() - 1));
  if (family == kFamilies.end() || name.back() < 'x' || name.back() > 'z') return std::nullopt;
  return Leaf{family->second.op, family->second.value + (name.back() - 'x')};
}

// Lowers the kernel, or one call of a function.
class Body : public Emitter {
 public:
  Body(const ptx::Module& module, const ptx::Function& function, Kernel& kernel, Body* caller)
      : module_(module),
        function_(function),
        kernel_(kernel),
        depth_(caller != nullptr ? caller->depth_ + 1 : 0),
        first_register_(kernel.registers.size()),
        first_label_(kernel.labels.size()),
        parcels_(function.variables.size()) {
    for (const ptx::Register& declared : function.registers) {
      new_register(kernel, {integer_type(declared.type).value_or(Type{}).bits});
    }
    carry_ = new_register(kernel);
    kernel.labels.resize(return_label() + 1);
  }

  void lower_all() {
    std::vector<uint32_t> positions;
    for (const ptx::Instruction& instruction : function_.instructions) {
      positions.push_back(kernel_.instructions.size());
      current_ = &instruction;
      guard_.reset();
      // The guard is copied because the instruction may overwrite it.
      if (instruction.guard)
        guard_ = compute(Op::kAnd, kPredicate, source(*instruction.guard), constant(1));
      if (!lower_arithmetic(instruction, *this) && !lower_control()) lower_memory();
    }
    positions.push_back(kernel_.instructions.size());
    for (size_t index = 0; index < function_.labels.size(); ++index) {
      kernel_.labels[first_label_ + index] = positions[function_.labels[index].position];
    }
    kernel_.labels[return_label()] = positions.back();
  }

  Operand source(const ptx::Operand& operand) override {
    switch (operand.kind) {
      case Kind::kRegister:
        if (!operand.negated) return destination(operand);
        return compute(Op::kXor, kPredicate, destination(operand), constant(1));
      case Kind::kInteger:
        return constant(operand.value);
      case Kind::kFloat32:
      case Kind::kFloat64:
        return obscure(Origin::kComputed);
      case Kind::kSpecial:
        return special(operand.name);
      case Kind::kModuleVariable:
        return address_of(module_.variables[operand.index]);
      case Kind::kVariable:
        return address_of(function_.variables[operand.index]);
      case Kind::kParam:
        if (depth_ > 0) break;
        return constant(
            static_cast<int64_t>(kernel_.arguments[operand.index].offset + operand.value));
      default:
        break;
    }
    refuse("has an operand that is not modelled");
  }

  Register destination(const ptx::Operand& operand) override {
    if (operand.kind == Kind::kSink) return temporary();
    if (operand.kind != Kind::kRegister) refuse("has a result that is not a register");
    return {first_register_ + operand.index};
  }

  Register temporary() override { return new_register(kernel_); }
  Register carry_flag() override { return carry_; }

  void emit(decltype(Instruction::action) action) override {
    if (kernel_.instructions.size() >= kMaxInstructions) throw NotUnderstood{"it is too long"};
    kernel_.instructions.push_back({std::move(action), guard_, current_->line});
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    throw NotUnderstood{
        fmt::format("{} at PTX line {} {}", current_->mnemonic(), current_->line, why)};
  }
  [[nodiscard]] bool is(std::string_view opcode) const { return current_->opcode == opcode; }
  [[nodiscard]] uint32_t return_label() const { return first_label_ + function_.labels.size(); }
  [[nodiscard]] const ptx::Operand& operand(size_t index) const {
    if (index >= current_->operands.size()) refuse("lacks an operand");
    return current_->operands[index];
  }

  Register obscure(Origin origin, std::vector<Operand> sources = {}) {
    const Register result = temporary();
    emit(Obscure{result, origin, std::move(sources)});
    return result;
  }

  Operand special(const std::string& name) {
    if (const auto leaf = launch_value(name)) return *leaf;
    if (name == "laneid") return compute(Op::kExtend, Type{5}, obscure(Origin::kComputed));
    const bool is_fixed = name.starts_with("lanemask_") || name.ends_with("smem_size");
    return obscure(is_fixed ? Origin::kComputed : Origin::kScheduling);
  }

  Operand address_of(const ptx::Variable& variable) {
    if (variable.is_managed) refuse("uses the managed variable " + variable.name);
    if (variable.space == ptx::Space::kParam) refuse("takes the address of a parameter");
    const bool is_scratch =
        variable.space == ptx::Space::kShared || variable.space == ptx::Space::kLocal;
    return obscure(is_scratch ? Origin::kScratchAddress : Origin::kVariableAddress);
  }

  bool lower_control() {
    if (is("bra") && operand(0).kind == Kind::kLabel) {
      emit(Jump{first_label_ + operand(0).index});
    } else if (is("ret") || is("exit") || is("trap")) {
      emit(Jump{is("ret") ? return_label() : kEndLabel});
    } else if (is("call")) {
      lower_call();
    } else if ((is("bar") || is("barrier")) && current_->has("red")) {
      emit(Move{destination(operand(0)),
                obscure(Origin::kComputed, sources(std::span(current_->operands).subspan(1)))});
    } else {
      static const std::set<std::string_view> kHarmless{"bar",   "barrier",   "membar",
                                                        "fence", "nanosleep", "prefetch"};
      return kHarmless.contains(current_->opcode);
    }
    return true;
  }

  void lower_call() {
    const size_t at = operand(0).kind == Kind::kList ? 1 : 0;
    if (operand(at).kind != Kind::kFunction) refuse("calls through a pointer");
    const ptx::Function& callee = module_.functions[operand(at).index];
    if (!callee.has_body) refuse("calls " + callee.name);
    if (depth_ == kMaxCallDepth) refuse("is recursive or nested too deeply");
    Body body(module_, callee, kernel_, this);
    if (at == 1) body.results_ = parcels_of(operand(0));
    if (at + 1 < current_->operands.size()) body.params_ = parcels_of(operand(at + 1));
    const auto in_registers = [](const std::vector<ptx::Variable>& variables) {
      return std::any_of(variables.begin(), variables.end(),
                         [](const ptx::Variable& it) { return it.space == ptx::Space::kReg; });
    };
    if (body.results_.size() != callee.results.size() || in_registers(callee.results) ||
        body.params_.size() != callee.params.size() || in_registers(callee.params)) {
      refuse("does not match the function that it calls");
    }
    if (const auto guard = std::exchange(guard_, std::nullopt)) {
      guard_ = compute(Op::kXor, kPredicate, *guard, constant(1));
      emit(Jump{body.return_label()});
    }
    body.lower_all();
  }

  std::vector<Parcel*> parcels_of(const ptx::Operand& list) {
    std::vector<Parcel*> parcels;
    for (const ptx::Operand& element : list.elements) {
      parcels.push_back(parcel_of(element));
      if (parcels.back() == nullptr) refuse("passes a value outside .param space");
    }
    return parcels;
  }

  Parcel* parcel_of(const ptx::Operand& name) {
    if (name.kind == Kind::kVariable) return &parcels_[name.index];
    if (depth_ == 0) return nullptr;
    if (name.kind == Kind::kResult) return results_[name.index];
    return name.kind == Kind::kParam ? params_[name.index] : nullptr;
  }

  Register field_of(Parcel& parcel, int64_t offset, uint32_t size_bytes) {
    for (const auto& [start, field] : parcel.fields) {
      if (start == offset && field.size_bytes == size_bytes) return field.holder;
      if (start < offset + size_bytes && offset < start + field.size_bytes) {
        refuse("reinterprets a parameter");
      }
    }
    return parcel.fields.emplace(offset, Parcel::Field{size_bytes, temporary()})
        .first->second.holder;
  }

  void pass(Parcel& parcel, int64_t offset, const Access& access) {
    const uint32_t size_bytes = access.element.bits / 8;
    for (size_t index = 0; index < access.size_bytes / size_bytes; ++index, offset += size_bytes) {
      const Register field = field_of(parcel, offset, size_bytes);
      if (is("st")) {
        emit(Move{field, access.stored[index]});
      } else {
        emit(Compute{access.loaded[index], Op::kExtend, access.element, {field}});
      }
    }
  }

  [[nodiscard]] Space space() const {
    for (const std::string& modifier : current_->modifiers) {
      if (modifier.starts_with("shared") || modifier == "local") return Space::kScratch;
      if (modifier.starts_with("param")) return Space::kArguments;
      if (modifier == "const") return Space::kConstant;
    }
    return Space::kAddressed;
  }

  [[nodiscard]] Type element_type() const {
    for (const std::string& modifier : current_->modifiers) {
      const unsigned size_bytes = ptx::type_size_bytes(modifier);
      if (size_bytes == 0 || size_bytes > 8) continue;
      return {static_cast<uint8_t>(size_bytes * 8), modifier[0] == 's'};
    }
    refuse("has a type that is not modelled");
  }

  void lower_address_conversion() {
    if (space() == Space::kArguments || !current_->has("u64")) refuse("is not modelled");
    Operand address = source(operand(1));
    if (space() != Space::kAddressed) {
      const bool is_scratch = space() == Space::kScratch;
      address = obscure(is_scratch ? Origin::kScratchAddress : Origin::kVariableAddress, {address});
    }
    emit(Move{destination(operand(0)), address});
  }

  // Everything but the address.
  Access describe_access(size_t address_at) {
    Access access{space(), {}, element_type()};
    if (address_at == 1) access.loaded = destinations(operand(0));
    if (is("ld") || is("ldu")) {
      access.size_bytes = access.loaded.size() * access.element.bits / 8;
      return access;
    }
    access.stored = sources({&operand(address_at + 1), 1});
    access.size_bytes = access.stored.size() * access.element.bits / 8;
    if (is("st")) return access;
    if (current_->has("cas")) access.stored.push_back(source(operand(address_at + 2)));
    if (access.loaded.empty()) access.loaded.push_back(temporary());
    access.order_matters =
        !integer_type(current_->modifiers.back()) || current_->has("cas") || current_->has("exch");
    return access;
  }

  void lower_memory() {
    if (is("cvta")) return lower_address_conversion();
    const bool has_result = is("ld") || is("ldu") || is("atom");
    const bool is_known = has_result || is("st") || is("red");
    if (!is_known || current_->has("async") || current_->has("bulk") || current_->has("mmio")) {
      refuse("is not modelled");
    }
    const ptx::Operand& address = operand(has_result ? 1 : 0);
    if (address.kind != Kind::kAddress || address.elements.size() != 1) refuse("is not modelled");
    Access access = describe_access(has_result ? 1 : 0);
    const bool is_plain = access.loaded.empty() != access.stored.empty();
    if (access.size_bytes == 0) refuse("is not modelled");
    if (access.space == Space::kArguments) {
      const ptx::Operand& base = address.elements[0];
      if (Parcel* parcel = is_plain ? parcel_of(base) : nullptr) {
        return pass(*parcel, base.value + address.value, access);
      }
      if (depth_ > 0 || !access.stored.empty()) refuse("is not modelled");
    }
    access.address = compute(Op::kAdd, {}, source(address.elements[0]), constant(address.value));
    emit(std::move(access));
  }

  const ptx::Module& module_;
  const ptx::Function& function_;
  Kernel& kernel_;
  int depth_;
  uint32_t first_register_;
  uint32_t first_label_;
  Register carry_;
  std::vector<Parcel> parcels_;   // For each variable of the function.
  std::vector<Parcel*> params_;   // The caller's.
  std::vector<Parcel*> results_;  // The caller's.
  const ptx::Instruction* current_ = nullptr;
  std::optional<Register> guard_;
};

}  // namespace

Kernel lower(const ptx::Module& module, const ptx::Function& kernel) {
  if (module.address_bits != 64) throw NotUnderstood{"its addresses are not 64 bits wide"};
  Kernel lowered;
  const ptx::Layout layout = ptx::pack(kernel.params);
  for (size_t index = 0; index < kernel.params.size(); ++index) {
    lowered.arguments.push_back({layout.offsets[index], kernel.params[index].size_bytes});
  }
  lowered.labels.resize(kEndLabel + 1);
  Body(module, kernel, lowered, nullptr).lower_all();
  lowered.labels[kEndLabel] = lowered.instructions.size();
  return lowered;
}

}  // namespace reprise::ir
