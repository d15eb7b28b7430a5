#include "analysis/summary/sass/flow.h"

#include <algorithm>
#include <set>

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using Role = Stop::Role;
using Is = Operand::Kind;

constexpr size_t kMaxStops = 200'000;
constexpr int kMaxCallDepth = 16;
constexpr uint32_t kEndLabel = 0;

// The compiler names its own routines so, and no source can.
bool is_internal(std::string_view name) { return name.starts_with("$__internal_"); }

bool is_long_division(std::string_view name) {
  const auto is = [&](std::string_view routine) { return name.ends_with(routine); };
  return is_internal(name) && (is("$__cuda_sm20_div_u64") || is("$__cuda_sm20_div_s64") ||
                               is("$__cuda_sm20_rem_u64") || is("$__cuda_sm20_rem_s64"));
}

// A call of a label that has no name is a jump, and nothing returns from it.
bool is_jump(const Instruction& it) {
  return it.opcode == "BRA" || (it.opcode == "CALL" && it.has("REL") && !it.operands.empty() &&
                                it.operands.back().name.starts_with(".L"));
}

bool ends_thread(const Instruction& it) {
  return it.opcode == "EXIT" || (it.opcode == "BPT" && it.has("TRAP"));
}

bool calls_outside(const Instruction& it) { return it.opcode == "CALL" && !it.has("REL"); }

// Behind BRA.DIV, and after BRA.CONV, the compiler repeats code for warps that have diverged.
bool never_jumps(const Instruction& it) { return it.opcode == "BRA" && it.has("DIV"); }

bool is_conditional(const Instruction& it) {
  const auto decides = [](const Operand& operand) {
    return operand.kind == Is::kPredicate && (operand.slot != kFixed || operand.inverted);
  };
  return decides(it.guard) || std::ranges::any_of(it.operands, decides);
}

class Inliner {
 public:
  explicit Inliner(const Function& function) : function_(function) {
    skeleton_.listing = Listing::kSass;
    skeleton_.sources = function.sources;
    skeleton_.labels.resize(kEndLabel + 1);
  }

  Flow run(std::string_view entry) {
    const auto first = function_.labels.find(entry);
    if (first == function_.labels.end() || first->second >= function_.instructions.size())
      throw ir::NotUnderstood{"nvdisasm listed no code for it"};
    add({&function_.instructions[first->second], Role::kNothing});
    add_routine(first->second, {});
    skeleton_.labels[kEndLabel] = stops_.size();
    return {std::move(stops_), ir::find_blocks(skeleton_)};
  }

 private:
  struct Call {
    int depth = 0;
    uint32_t return_label = 0;
    uint32_t return_offset = 0;
    bool is_long_division = false;
  };
  using Labels = std::map<uint32_t, uint32_t>;  // For each instruction that is reached.

  [[noreturn]] void refuse(const Instruction& it, const std::string& why) const {
    throw ir::NotUnderstood{it.mnemonic() + " at " + skeleton_.describe({it.offset, it.source}) +
                            " " + why};
  }

  [[nodiscard]] uint32_t index_of(const Instruction& from, std::string_view label) const {
    const auto found = function_.labels.find(label);
    if (found == function_.labels.end() || found->second >= function_.instructions.size())
      refuse(from, "leads out of the kernel's own code");
    return found->second;
  }

  [[nodiscard]] uint32_t target_of(const Instruction& it) const {
    const bool is_direct = !it.operands.empty() && it.operands.back().kind == Is::kLabel &&
                           (it.opcode != "CALL" || it.operands[0].kind != Is::kRegister);
    if (!is_direct) refuse(it, "calls through a pointer");
    return index_of(it, it.operands.back().name);
  }

  // Without following calls.
  [[nodiscard]] std::set<uint32_t> reached_from(uint32_t first) const {
    std::set<uint32_t> reached;
    for (std::vector<uint32_t> pending{first}; !pending.empty();) {
      const uint32_t index = pending.back();
      pending.pop_back();
      if (index == function_.instructions.size())
        refuse(function_.instructions.back(), "is the last");
      if (!reached.insert(index).second) continue;
      const Instruction& it = function_.instructions[index];
      const bool jumps = is_jump(it) && !never_jumps(it);
      if (jumps) pending.push_back(target_of(it));
      for (const std::string& label : it.targets) pending.push_back(index_of(it, label));
      const bool leaves = jumps || ends_thread(it) || calls_outside(it) || it.opcode == "RET" ||
                          !it.targets.empty();
      if (!leaves || is_conditional(it)) pending.push_back(index + 1);
    }
    return reached;
  }

  uint32_t new_label() {
    skeleton_.labels.push_back(0);
    return skeleton_.labels.size() - 1;
  }

  void add(Stop stop, uint32_t label = 0) {
    const Instruction& it = *stop.instruction;
    if (stops_.size() == kMaxStops) refuse(it, "makes the kernel too long");
    ir::Instruction shadow{.site = {it.offset, it.source}};
    if (stop.role >= Role::kAlways) shadow.action = ir::Jump{label};
    if (stop.role == Role::kCase || (stop.role > Role::kAlways && is_conditional(it)))
      shadow.guard.emplace();
    skeleton_.instructions.push_back(std::move(shadow));
    stops_.push_back(std::move(stop));
  }

  void add_routine(uint32_t first, const Call& call) {
    Labels labels;
    for (const uint32_t index : reached_from(first)) labels[index] = new_label();
    if (labels.begin()->first != first)
      add({&function_.instructions[first], Role::kAlways}, labels[first]);
    for (const auto& [index, label] : labels) {
      skeleton_.labels[label] = stops_.size();
      add_instruction(function_.instructions[index], labels, call);
    }
  }

  void add_instruction(const Instruction& it, const Labels& labels, const Call& call) {
    if (never_jumps(it)) return add({&it});
    if (is_jump(it)) return add({&it, Role::kBranch}, labels.at(target_of(it)));
    if (ends_thread(it)) return add({&it, Role::kBranch}, kEndLabel);
    if (calls_outside(it)) return add({&it, Role::kOutside}, kEndLabel);
    if (it.opcode == "RET") {
      if (call.depth == 0) refuse(it, "has no caller");
      return add({&it, Role::kReturn, call.return_offset}, call.return_label);
    }
    if (it.opcode != "CALL" && it.targets.empty())
      return add({.instruction = &it, .is_in_long_division = call.is_long_division});
    const uint32_t after = new_label();
    if (is_conditional(it)) add({&it, Role::kNoCall}, after);
    for (const std::string& label : it.targets) {
      const uint32_t target = index_of(it, label);
      add({&it, &label == &it.targets.back() ? Role::kAlways : Role::kCase,
           function_.instructions[target].offset},
          labels.at(target));
    }
    if (it.opcode == "CALL") add_call(it, {call.depth + 1, after, it.offset + kInstructionBytes});
    skeleton_.labels[after] = stops_.size();
  }

  void add_call(const Instruction& it, Call call) {
    if (call.depth > kMaxCallDepth) refuse(it, "is recursive or nested too deeply");
    const uint32_t first = target_of(it);
    const std::string& name = it.operands.back().name;
    call.is_long_division = is_long_division(name);
    if (auto body = is_internal(name) ? rare_arithmetic(first) : std::nullopt)
      return add({.instruction = &it, .role = Role::kRoutine, .body = std::move(*body)});
    add_routine(first, call);
  }

  // Of a routine that only computes, by way of branches, as for the rare cases of a float's
  // division.
  [[nodiscard]] std::optional<std::vector<const Instruction*>> rare_arithmetic(
      uint32_t first) const {
    static const std::set<std::string_view> kNoWork{"BRA", "BREAK", "BSSY", "BSYNC", "NOP", "RET"};
    std::vector<const Instruction*> body;
    bool branches = false;
    for (const uint32_t index : reached_from(first)) {
      const Instruction& it = function_.instructions[index];
      const std::string_view opcode = it.opcode;
      branches |= opcode == "BRA";
      if (!kNoWork.contains(opcode) && !only_computes(opcode) && opcode != "UMOV")
        return std::nullopt;
      body.push_back(&it);
    }
    return branches ? std::optional(body) : std::nullopt;
  }

  const Function& function_;
  std::vector<Stop> stops_;
  ir::Kernel skeleton_;  // An instruction for each stop, of which only the jumps matter.
};

}  // namespace

Flow find_flow(const Function& function, std::string_view entry) {
  return Inliner(function).run(entry);
}

}  // namespace reprise::sass
