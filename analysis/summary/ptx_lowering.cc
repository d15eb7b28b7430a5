#include "analysis/summary/ptx_lowering.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/summary/arithmetic.h"
#include "analysis/summary/ptx_arithmetic.h"
#include "analysis/summary/ptx_memory.h"

namespace reprise::ir {
namespace {

using Kind = ptx::Operand::Kind;

constexpr size_t kMaxInstructions = 200'000;
constexpr int kMaxCallDepth = 16;
constexpr uint32_t kEndLabel = 0;
constexpr uint32_t kMostArgumentAlignment = 16;

// Bounds what is spent on calls, which may emit nothing.
constexpr size_t kMaxRegistersAndLabels = 2'000'000;

// What the bodies of one kernel share.
struct Lowering {
  const ptx::Module& module;
  Kernel kernel;
  std::map<const ptx::Variable*, uint32_t> statics;  // Those that are not made anew by each call.
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> sources;
};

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
  Body(Lowering& shared, const ptx::Function& function, Body* caller)
      : shared_(shared),
        function_(function),
        kernel_(shared.kernel),
        depth_(caller != nullptr ? caller->depth_ + 1 : 0),
        first_register_(kernel_.registers.size()),
        first_label_(kernel_.labels.size()) {
    for (const ptx::Register& declared : function.registers) {
      kernel_.new_register({integer_type(declared.type).value_or(Type{}).bits});
    }
    carry_ = kernel_.new_register();
    kernel_.labels.resize(return_label() + 1);
  }

  void lower_all() {
    std::vector<uint32_t> positions;
    for (const ptx::Instruction& instruction : function_.instructions) {
      positions.push_back(kernel_.instructions.size());
      current_ = &instruction;
      site_ = site_of(instruction);
      guard_.reset();
      // The guard is copied because the instruction may overwrite it.
      if (instruction.guard)
        guard_ = compute(Op::kAnd, kPredicate, source(*instruction.guard), constant(1));
      if (!lower_arithmetic(instruction, *this) && !lower_control() &&
          !lower_memory(instruction, *this)) {
        refuse("is not modelled");
      }
      if (const uint32_t operations = float_operations(instruction)) {
        emit(Move{temporary(), constant(0)});
        kernel_.instructions.back().operations = operations;
      }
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
        return opposite(destination(operand));
      case Kind::kInteger:
        return constant(operand.value);
      case Kind::kFloat32:
      case Kind::kFloat64:
        return float_bits(operand);
      case Kind::kSpecial:
        return special(operand.name);
      case Kind::kParam:
        if (depth_ == 0) {
          return constant(
              static_cast<int64_t>(kernel_.arguments[operand.index].offset + operand.value));
        }
        [[fallthrough]];
      case Kind::kModuleVariable:
      case Kind::kVariable:
      case Kind::kResult: {
        const Register address = temporary();
        emit_always(AddressOf{address, variable_of(operand)});
        return add(address, constant(operand.value));
      }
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

  Register temporary() override { return kernel_.new_register(); }
  Register carry_flag() override { return carry_; }

  [[nodiscard]] bool is_predicate(const ptx::Operand& operand) const override {
    return operand.kind == Kind::kRegister && function_.registers[operand.index].type == "pred";
  }

  // The parameters of a call are local variables.
  [[nodiscard]] Space parameter_space(const ptx::Operand& base) const override {
    return depth_ > 0 || base.kind == Kind::kVariable ? Space::kLocal : Space::kArguments;
  }

  void emit(decltype(Instruction::action) action) override {
    if (kernel_.instructions.size() >= kMaxInstructions) refuse("makes the kernel too long");
    kernel_.instructions.push_back({std::move(action), guard_, site_});
  }

  void emit_always(decltype(Instruction::action) action) override {
    emit(std::move(action));
    kernel_.instructions.back().guard.reset();
  }

  void only_if(Operand condition, const std::function<void()>& body) override {
    const std::optional<Register> outer = guard_;
    guard_ = compute(Op::kAnd, kPredicate, condition, outer ? Operand(*outer) : constant(1));
    body();
    guard_ = outer;
  }

  void repeat(Operand count, const std::function<void(Operand)>& body) override {
    const uint32_t top = kernel_.labels.size();
    const uint32_t end = top + 1;
    kernel_.labels.resize(end + 1);
    const std::optional<Register> outer = guard_;
    skip_unless_guard_holds(end);
    const Register index = temporary();
    emit(Move{index, constant(0)});
    only_if(compute(Op::kEqual, {}, count, constant(0)), [&] { emit(Jump{end}); });
    kernel_.labels[top] = kernel_.instructions.size();
    body(index);
    emit(Compute{index, Op::kAdd, {}, {index, constant(1)}});
    only_if(compute(Op::kLess, {}, index, count), [&] { emit(Jump{top}); });
    kernel_.labels[end] = kernel_.instructions.size();
    guard_ = outer;
  }

  [[nodiscard]] std::string describe() const override {
    return current_->mnemonic() + " at " + kernel_.describe(site_);
  }

 private:
  [[nodiscard]] bool is(std::string_view opcode) const { return current_->opcode == opcode; }
  [[nodiscard]] uint32_t return_label() const { return first_label_ + function_.labels.size(); }
  [[nodiscard]] const ptx::Operand& operand(size_t index) const {
    if (index >= current_->operands.size()) refuse("lacks an operand");
    return current_->operands[index];
  }

  Site site_of(const ptx::Instruction& instruction) {
    if (instruction.source.line == 0) return {instruction.line};
    const auto [entry, is_new] = shared_.sources.try_emplace(
        {instruction.source.file, instruction.source.line}, kernel_.sources.size());
    if (is_new) kernel_.sources.push_back(shared_.module.source_text(instruction.source));
    return {instruction.line, entry->second};
  }

  // A literal of another width than the instruction's is converted, which is not modelled.
  Operand float_bits(const ptx::Operand& literal) {
    const bool fits = current_->has(literal.kind == Kind::kFloat32 ? "f32" : "f64");
    return fits ? constant(literal.value) : obscure(Origin::kComputed);
  }

  // Warps are made of threads with consecutive numbers.
  Operand lane() {
    Operand number = Leaf{Op::kThread, expression::kThreadInBlock + 2};
    for (const int axis : {1, 0}) {
      number =
          add(compute(Op::kMultiply, {}, number, Leaf{Op::kShape, expression::kBlockSize + axis}),
              Leaf{Op::kThread, expression::kThreadInBlock + axis});
    }
    return compute(Op::kExtend, Type{5}, number);
  }

  Operand special(const std::string& name) {
    if (const auto leaf = launch_value(name)) return *leaf;
    if (name == "laneid") return lane();
    const bool is_fixed = name.starts_with("lanemask_") || name.ends_with("smem_size");
    return obscure(is_fixed ? Origin::kComputed : Origin::kScheduling);
  }

  uint32_t variable_of(const ptx::Operand& name) {
    if (name.kind == Kind::kParam || name.kind == Kind::kResult) {
      if (depth_ == 0) refuse("passes on an argument of the kernel");
      return (name.kind == Kind::kParam ? params_ : results_)[name.index];
    }
    if (name.kind != Kind::kVariable && name.kind != Kind::kModuleVariable) {
      refuse("passes a value outside .param space");
    }
    const bool is_own = name.kind == Kind::kVariable;
    const ptx::Variable& variable =
        (is_own ? function_.variables : shared_.module.variables)[name.index];
    if (variable.is_managed) refuse("uses the managed variable " + variable.name);
    Space space = Space::kLocal;
    if (variable.space == ptx::Space::kGlobal) space = Space::kGeneric;
    if (variable.space == ptx::Space::kConst) space = Space::kConstant;
    if (variable.space == ptx::Space::kShared) space = Space::kShared;
    // Its name may be that of another in the module.
    if (is_own && (space == Space::kGeneric || space == Space::kConstant))
      refuse("uses a variable that only its function can name");
    auto& known = is_own && space == Space::kLocal ? locals_ : shared_.statics;
    const auto [entry, is_new] = known.try_emplace(&variable, kernel_.variables.size());
    if (is_new)
      kernel_.variables.push_back({space, variable.name, variable.size_bytes, variable.alignment});
    return entry->second;
  }

  bool lower_control() {
    if (is("bra") && operand(0).kind == Kind::kLabel) {
      emit(Jump{first_label_ + operand(0).index});
    } else if (is("brx") && operand(1).kind == Kind::kLabel) {
      lower_jump_table();
    } else if (is("ret") || is("exit") || is("trap")) {
      emit(Jump{is("ret") ? return_label() : kEndLabel});
    } else if (is("call")) {
      lower_call();
    } else if (is("bar") || is("barrier")) {
      lower_barrier();
    } else {
      static const std::set<std::string_view> kHarmless{
          "applypriority", "fence", "membar", "nanosleep", "prefetch", "prefetchu", "setmaxnreg"};
      return kHarmless.contains(current_->opcode) ||
             (is("griddepcontrol") && current_->has("wait"));
    }
    return true;
  }

  void lower_jump_table() {
    const std::vector<uint32_t>& targets = function_.labels[operand(1).index].targets;
    if (targets.empty()) refuse("has no targets");
    const Operand index = source(operand(0));
    for (size_t entry = 0; entry + 1 < targets.size(); ++entry) {
      only_if(compute(Op::kEqual, Type{32}, index, constant(static_cast<int64_t>(entry))),
              [&] { emit(Jump{first_label_ + targets[entry]}); });
    }
    emit(Jump{first_label_ + targets.back()});
  }

  void lower_barrier() {
    if (current_->has("warp") || current_->has("cluster")) return;
    const bool reduces = current_->has("red");
    const bool counts_threads = current_->operands.size() != (reduces ? 3U : 1U);
    const bool whole_block = !counts_threads && !current_->has("arrive");
    emit(Barrier{whole_block});
    if (!reduces) return;
    const Register result = destination(operand(0));
    emit(Obscure{result, whole_block ? Origin::kExchanged : Origin::kScheduling,
                 sources(std::span(current_->operands).subspan(1))});
  }

  // What is emitted next has no guard.
  void skip_unless_guard_holds(uint32_t label) {
    if (const auto guard = std::exchange(guard_, std::nullopt)) {
      only_if(opposite(*guard), [&] { emit(Jump{label}); });
    }
  }

  void lower_call() {
    const size_t at = operand(0).kind == Kind::kList ? 1 : 0;
    if (operand(at).kind != Kind::kFunction) refuse("calls through a pointer");
    const ptx::Function& callee = shared_.module.functions[operand(at).index];
    // It ends the launch with a sticky error, as a trap does.
    if (!callee.has_body && callee.name == "__assertfail") return emit(Jump{kEndLabel});
    if (!callee.has_body) refuse("calls " + callee.name);
    if (depth_ == kMaxCallDepth) refuse("is recursive or nested too deeply");
    if (kernel_.registers.size() + kernel_.labels.size() > kMaxRegistersAndLabels)
      refuse("makes the kernel too long");
    Body body(shared_, callee, this);
    if (at == 1) body.results_ = variables_of(operand(0));
    if (at + 1 < current_->operands.size()) body.params_ = variables_of(operand(at + 1));
    const auto in_registers = [](const std::vector<ptx::Variable>& variables) {
      return std::any_of(variables.begin(), variables.end(),
                         [](const ptx::Variable& it) { return it.space == ptx::Space::kReg; });
    };
    if (body.results_.size() != callee.results.size() || in_registers(callee.results) ||
        body.params_.size() != callee.params.size() || in_registers(callee.params)) {
      refuse("does not match the function that it calls");
    }
    skip_unless_guard_holds(body.return_label());
    body.lower_all();
  }

  std::vector<uint32_t> variables_of(const ptx::Operand& list) {
    std::vector<uint32_t> variables;
    variables.reserve(list.elements.size());
    for (const ptx::Operand& element : list.elements) variables.push_back(variable_of(element));
    return variables;
  }

  Lowering& shared_;
  const ptx::Function& function_;
  Kernel& kernel_;
  int depth_;
  uint32_t first_register_;
  uint32_t first_label_;
  Register carry_;
  std::map<const ptx::Variable*, uint32_t> locals_;
  std::vector<uint32_t> params_;   // Variables of the caller.
  std::vector<uint32_t> results_;  // The same.
  Site site_;
  const ptx::Instruction* current_ = nullptr;
  std::optional<Register> guard_;
};

}  // namespace

Kernel lower(const ptx::Module& module, const ptx::Function& kernel) {
  if (module.address_bits != 64) throw NotUnderstood{"its addresses are not 64 bits wide"};
  const auto refuse = [&](const std::string& why) {
    throw NotUnderstood{why + ", at PTX line " + std::to_string(kernel.line)};
  };
  if (kernel.blocks_are_clusters) refuse("its grid counts clusters, and not blocks");
  // The assembler aligns from the start of a bank, and the arguments begin elsewhere on each GPU.
  for (size_t index = 0; index < kernel.params.size(); ++index) {
    if (kernel.params[index].alignment > kMostArgumentAlignment)
      refuse("argument " + std::to_string(index) + " is aligned to more than 16 bytes");
  }
  Lowering shared{module, {}};
  Kernel& lowered = shared.kernel;
  const ptx::Layout layout = ptx::pack(kernel.params);
  for (size_t index = 0; index < kernel.params.size(); ++index) {
    lowered.arguments.push_back({layout.offsets[index], kernel.params[index].size_bytes});
  }
  lowered.labels.resize(kEndLabel + 1);
  Body(shared, kernel, nullptr).lower_all();
  lowered.labels[kEndLabel] = lowered.instructions.size();
  return std::move(lowered);
}

}  // namespace reprise::ir
