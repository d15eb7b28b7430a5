// Functions, and the bookkeeping of one instruction. Operands are in operands.cc.
#include "cpu_device/exec/decoder.h"

#include <fmt/core.h>

#include <algorithm>

namespace reprise::exec {
namespace {

constexpr uint64_t kMaxStackBytes = 512 * kKiB;  // As on hardware.
constexpr uint64_t kRecursionStackBytes = 16 * kKiB;
constexpr uint64_t kMaxRegisterBytes = 256 * kMiB;

std::optional<Type> type_named(std::string_view name) {
  using Kind = Type::Kind;
  const unsigned bits = 8 * ptx::type_size_bytes(name);
  if (bits == 0 || bits > 64 || name == "tf32") return std::nullopt;
  if (name == "pred") return kPredicate;
  if (name.starts_with("f16")) return Type{Kind::kHalf, bits, bits == 32};
  if (name.starts_with("bf16")) return Type{Kind::kBfloat, bits, bits == 32};
  if (name[0] == 'f') return Type{Kind::kFloat, bits};
  return Type{name[0] == 's' ? Kind::kSigned : Kind::kUnsigned, bits};
}

void dispatch(Decoder& decoder) {
  // Never destroyed: a driver thread may still be decoding while the process exits.
  static const Opcodes& floats = *new Opcodes(float_opcodes());
  static const Opcodes& others = *[] {
    auto* all = new Opcodes;
    for (const auto family :
         {async_opcodes, bit_opcodes, compare_opcodes, control_opcodes, convert_opcodes,
          integer_opcodes, memory_opcodes, packed_opcodes, sync_opcodes}) {
      all->merge(family());
    }
    return all;
  }();
  if (decode_integer_pair(decoder)) return;
  const std::string& opcode = decoder.opcode();
  const bool is_float = floats.contains(opcode) && !decoder.peek_type().is_integer();
  const Opcodes& table = is_float ? floats : others;
  if (const auto entry = table.find(opcode); entry != table.end()) {
    entry->second(decoder);
  } else {
    decoder.refuse();
  }
}

uint32_t frame_alignment(const Placement& placement) {
  uint32_t alignment = 16;
  for (const uint32_t index : placement.reach.functions) {
    const ptx::Function& function = placement.module.functions[index];
    for (const auto* variables : {&function.params, &function.results, &function.variables}) {
      for (const ptx::Variable& variable : *variables) {
        if (variable.space != ptx::Space::kShared)
          alignment = std::max(alignment, variable.alignment);
      }
    }
  }
  return alignment;
}

}  // namespace

Result<Code> Decoder::decode() {
  const Reach& reach = placement_.reach;
  const uint32_t alignment = frame_alignment(placement_);
  uint64_t stack_bytes = reach.is_recursive ? kRecursionStackBytes : 0;
  for (const uint32_t index : reach.functions) {
    function_ = index;
    code_.entry = code_.ops.size();
    REPRISE_TRY(decode_function(alignment));
    if (!function().is_kernel) {
      code_.callees[function_address(index)] = {code_.entry, frame_, registers_};
    }
    stack_bytes += frame_.size_bytes;
  }
  code_.stack_bytes = std::min(stack_bytes, kMaxStackBytes);
  code_.dynamic_shared_offset = reach.dynamic_shared_offset;
  code_.is_for_fast_host = use_fast_host_;
  return std::move(code_);
}

Status Decoder::lay_out_frame(uint32_t alignment) {
  // No callee's frame is empty, so that the stack bounds the depth of recursion.
  uint64_t end = function().is_kernel ? 0 : 1;
  const auto add = [&](const ptx::Variable& variable) {
    const uint64_t offset = round_up(end, variable.alignment);
    end = offset + variable.size_bytes;
    return FramePart{static_cast<uint32_t>(offset), static_cast<uint32_t>(variable.size_bytes)};
  };
  frame_ = {};
  kernel_params_ = {};
  if (function().is_kernel) {
    kernel_params_ = ptx::pack(function().params);
  } else {
    for (const ptx::Variable& param : function().params) frame_.params.push_back(add(param));
  }
  for (const ptx::Variable& result : function().results) frame_.results.push_back(add(result));
  variable_offsets_.clear();
  for (const ptx::Variable& variable : function().variables) {
    variable_offsets_.push_back(variable.space == ptx::Space::kShared ? 0 : add(variable).offset);
  }
  if (round_up(end, alignment) > kMaxStackBytes) {
    return Error{fmt::format("{} needs over 512 KiB of local memory", function().name)};
  }
  frame_.size_bytes = round_up(end, alignment);
  return {};
}

Status Decoder::decode_function(uint32_t frame_alignment) {
  REPRISE_TRY(lay_out_frame(frame_alignment));
  for (const auto* formals : {&function().params, &function().results}) {
    for (const ptx::Variable& formal : *formals) {
      if (formal.space == ptx::Space::kParam) continue;
      return Error{fmt::format("parameter {} of {} is not a .param", formal.name, function().name)};
    }
  }
  registers_.clear();
  for (const ptx::Register& declared : function().registers) {
    registers_.push_back(allocate(ptx::type_size_bytes(declared.type) == 8));
    if (code_.register_bytes > kMaxRegisterBytes) return Error{"there are too many registers"};
  }

  const size_t first_table = code_.jump_tables.size();
  std::vector<uint32_t> starts;
  for (const ptx::Instruction& instruction : function().instructions) {
    starts.push_back(code_.ops.size());
    REPRISE_TRY(decode_instruction(instruction));
  }
  starts.push_back(code_.ops.size());
  REPRISE_TRY(decode_instruction({.opcode = "ret", .line = function().line}));

  // Until now the target of a jump was the index of a label.
  const auto pc_of = [&](uint64_t label) { return starts[function().labels[label].position]; };
  for (size_t pc = starts.front(); pc < code_.ops.size(); ++pc) {
    Op& op = code_.ops[pc];
    if (op.flow == Flow::kBranch) op.immediate = pc_of(op.immediate);
  }
  for (size_t table = first_table; table < code_.jump_tables.size(); ++table) {
    for (uint32_t& target : code_.jump_tables[table]) target = pc_of(target);
  }
  return {};
}

Status Decoder::decode_instruction(const ptx::Instruction& instruction) {
  instruction_ = &instruction;
  modifiers_.assign(instruction.modifiers.begin(), instruction.modifiers.end());
  operand_taken_.assign(instruction.operands.size(), false);
  temporaries_used_ = 0;
  const size_t first_op = code_.ops.size();
  dispatch(*this);
  finish_writes(first_op);
  const bool took_all =
      modifiers_.empty() && std::count(operand_taken_.begin(), operand_taken_.end(), false) == 0;
  if (took_all && !refusal_) return {};
  const std::string detail = refusal_.value_or("");
  return Error{fmt::format("unsupported instruction {}{} at PTX line {}", instruction.mnemonic(),
                           detail.empty() ? "" : " (" + detail + ")", instruction.line)};
}

void Decoder::finish_writes(size_t first_op) {
  if (writes_.size() == 1 && code_.ops.size() > first_op && last_op().result == writes_[0].second) {
    last_op().result = writes_[0].first;
    writes_.clear();
  }
  // The guard must keep its value until the other writes are done.
  const Slot guard = instruction_->guard ? registers_[instruction_->guard->index] : Slot{};
  std::partition(writes_.begin(), writes_.end(), [&](auto write) { return write.first != guard; });
  for (const auto& write : writes_) {
    with_unsigned(write.first.wide ? kU64 : kU32,
                  [&]<typename T>(T) { return map([](T a) { return a; }, write.second); });
    last_op().result = write.first;
  }
  writes_.clear();
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<unsigned> Decoder::take_one_of(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return &choice - choices.begin();
  }
  return std::nullopt;
}

void Decoder::take_all(std::initializer_list<std::string_view> hints) {
  for (const std::string_view hint : hints) take(hint);
}

void Decoder::take_all_starting(std::string_view prefix) {
  std::erase_if(modifiers_, [&](std::string_view word) { return word.starts_with(prefix); });
}

Type Decoder::peek_type() {
  const std::vector<std::string_view> before = modifiers_;
  const Type type = take_type();
  modifiers_ = before;
  return type;
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  refuse();
  return kU32;
}

const ptx::Operand& Decoder::operand(size_t position) {
  if (position >= operand_count()) {
    static const ptx::Operand& missing = *new ptx::Operand;
    refuse("too few operands");
    return missing;
  }
  operand_taken_[position] = true;
  return instruction_->operands[position];
}

Slot Decoder::refuse(std::string detail) {
  if (!refusal_) refusal_ = std::move(detail);
  return {};
}

Slot Decoder::allocate(bool wide) {
  const Slot slot{code_.register_bytes, wide};
  code_.register_bytes += slot.size_bytes();
  return slot;
}

void Decoder::emit(Op op) {
  if (const auto& guard = instruction_->guard) {
    op.guard = registers_[guard->index];
    op.guard_flip = guard->negated ? kAllLanes : 0;
    if (function().registers[guard->index].type != "pred") refuse("its guard is no predicate");
  }
  op.line = instruction_->line;
  code_.ops.push_back(op);
}

Slot Decoder::emit_value(Op op, bool wide) {
  // A blocked lane may have a value waiting in a temporary. Wide and narrow values therefore never
  // share one, as their lanes would overlap.
  const size_t index = 2 * temporaries_used_++ + (wide ? 1 : 0);
  if (index >= temporaries_.size()) temporaries_.resize(index + 1);
  if (!temporaries_[index]) temporaries_[index] = allocate(wide);
  op.result = temporaries_[index];
  emit(op);
  return op.result;
}

}  // namespace reprise::exec
