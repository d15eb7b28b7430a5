#include "analysis/summary/sass/lowering.h"

#include <algorithm>

#include "analysis/summary/sass/emitter.h"
#include "analysis/summary/sass/flow.h"
#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using Role = Stop::Role;

// After this many, a loop in which anything more is found to change is taken to change everything.
constexpr int kPatientPasses = 8;
constexpr int kMaxPasses = 32;

// Follows a kernel once, supposing that its loops change no more than earlier passes have found.
class Pass {
 public:
  Pass(const Flow& flow, Machine& machine, bool is_patient)
      : flow_(flow),
        machine_(machine),
        terms_(machine.terms),
        is_patient_(is_patient),
        visits_(flow.blocks.size()),
        headers_(flow.blocks.size()) {}

  // Empty if something that it supposed was wrong.
  std::optional<ir::Kernel> run() {
    Findings& findings = machine_.findings;
    const bool had_plain_stack = findings.has_plain_stack;
    for (uint32_t index = 0; index < flow_.blocks.size(); ++index) {
      if (index == 0 || !visits_[index].ways.empty()) visit(index);
    }
    findings.has_plain_stack &= !machine_.banks.is_stack_exposed();
    if (was_wrong_ || findings.has_plain_stack != had_plain_stack) return std::nullopt;
    return emit(machine_, visits_);
  }

 private:
  void visit(uint32_t index) {
    const ir::Block& block = flow_.blocks[index];
    Visit& visit = visits_[index];
    visit.first_step = machine_.steps.size();
    const Instruction& first =
        *flow_.stops[std::min<size_t>(block.begin, flow_.stops.size() - 1)].instruction;
    machine_.steps.push_back({.site = {first.offset, first.source}});
    if (index > 0) merge(index);
    for (uint32_t position = block.begin; position < block.end; ++position) {
      const Stop& stop = flow_.stops[position];
      machine_.begin(*stop.instruction, stop.is_in_long_division);
      if (stop.role == Role::kWork && machine_.guard() != Terms::kFalse) work();
      if (stop.role == Role::kRoutine) blur(stop.body);
      if (stop.role >= Role::kAlways) visit.jumps = jumps(stop);
    }
    visit.end_step = machine_.steps.size();
    if (visit.jumps != Terms::kFalse) visit.jump = block.jump;
    if (visit.jumps != Terms::kTrue) visit.next = block.next;
    if (visit.jump) leave(index, *visit.jump);
    if (visit.next && visit.next != visit.jump) leave(index, *visit.next);
  }

  void merge(uint32_t index) {
    const std::vector<Visit::Way>& ways = visits_[index].ways;
    const std::set<Slot>& changing = machine_.findings.changing[index];
    Registers merged = ways[0].registers;
    Slot end = changing.empty() ? 0 : *changing.rbegin() + 1;
    for (const Visit::Way& way : ways) end = std::max(end, way.registers.size());
    terms_.spend(end * ways.size() / 64);
    std::map<std::vector<Term>, Term> known;
    for (Slot slot = 0; slot < end; ++slot) {
      const auto is_other = [&](const Visit::Way& it) {
        return it.registers[slot] != merged[slot];
      };
      const bool changes = changing.contains(slot);
      if (!changes && std::ranges::none_of(ways, is_other)) continue;
      std::vector<Term> inputs;
      inputs.reserve(ways.size() + 1);
      for (const Visit::Way& way : ways) inputs.push_back(way.registers[slot]);
      if (changes) inputs.push_back(slot);
      const auto [entry, is_new] = known.try_emplace(std::move(inputs));
      if (is_new) {
        entry->second =
            terms_.phi({index, visits_[index].first_step, ways.size(), changes,
                        [&ways, slot](size_t way) { return ways[way].registers[slot]; }},
                       Registers::bits_of(slot));
      }
      merged.set(slot, entry->second);
    }
    if (!flow_.blocks[index].loop.empty()) headers_[index] = merged;
    machine_.registers = std::move(merged);
  }

  void leave(uint32_t from, uint32_t to) {
    // Nothing reads registers at the end.
    const bool is_end = flow_.blocks[to].begin == flow_.stops.size();
    visits_[to].ways.push_back({from, is_end ? Registers() : machine_.registers});
    if (to > from) return;
    std::set<Slot>& changing = machine_.findings.changing[to];
    const size_t known = changing.size();
    for (Slot slot = 0; slot < machine_.registers.size(); ++slot) {
      if (machine_.registers[slot] != headers_[to][slot]) changing.insert(slot);
    }
    if (changing.size() == known) return;
    was_wrong_ = true;
    for (Slot slot = 0; !is_patient_ && slot < machine_.registers.size(); ++slot)
      changing.insert(slot);
  }

  void work() {
    for (const auto lower :
         {lower_integers, lower_logic, lower_floats, lower_memory, lower_warps, lower_transfers}) {
      if (lower(machine_)) return;
    }
    machine_.refuse();
  }

  void blur(const std::vector<const Instruction*>& body) {
    machine_.blur([&] {
      for (const Instruction* it : body) {
        machine_.begin(*it, false);
        if (only_computes(machine_.opcode())) {
          work();
        } else {
          conditions();
        }
      }
    });
  }

  Term conditions() {
    Term all = machine_.guard();
    for (const Operand& it : machine_.text().operands) {
      if (it.kind == Operand::Kind::kPredicate) all = terms_.both(all, machine_.predicate(it));
    }
    return all;
  }

  Term jumps(const Stop& stop) {
    const Instruction& text = *stop.instruction;
    if (stop.role == Role::kAlways) return Terms::kTrue;
    if (stop.role == Role::kCase) return leads_to(stop.offset);
    const Term holds = conditions();
    if (stop.role == Role::kNoCall) return terms_.opposite(holds);
    if (stop.role == Role::kOutside && holds != Terms::kFalse) check_call();
    if (stop.role == Role::kReturn) {
      const auto offset = terms_.constant_of(machine_.bare(machine_.operand(0)));
      if (!text.has("REL") || offset.value_or(stop.offset) != stop.offset)
        machine_.refuse("does not return to its caller");
    }
    if (text.opcode != "BRA") return holds;
    if (!text.has_only({"U", "ANY", "CONV"})) machine_.refuse();
    if (text.has("CONV")) lower_warps(machine_);
    if (!text.has("ANY") || holds <= Terms::kTrue) return holds;
    machine_.begin(kUnguarded, false);
    return terms_.either(holds,
                         terms_.obscure({machine_.pinned(ir::Origin::kExchanged, {holds})}, 1));
  }

  // A failed assertion ends the launch with a sticky error, as a trap does.
  void check_call() {
    const Operand& target = machine_.operand(0);
    const std::string name = target.kind == Operand::Kind::kRegister
                                 ? machine_.banks.function_at(machine_.bare_pair(target))
                                 : target.name;
    if (name != "__assertfail")
      machine_.refuse(name.empty() ? "calls through a pointer" : "calls " + name);
  }

  // The register of an indirect branch, plus its constant, counts from the next instruction.
  Term leads_to(uint32_t offset) {
    const Instruction& text = machine_.text();
    const Term distance = machine_.bare(machine_.operand(0));
    const uint32_t entry = offset - text.offset - kInstructionBytes -
                           (text.operands.size() > 1 ? text.operands[1].value : 0);
    const auto known = machine_.banks.is_entry(distance, entry);
    return known && known != Terms::kFalse ? *known : terms_.obscure({distance}, 1);
  }

  static inline const Instruction kUnguarded;

  const Flow& flow_;
  Machine& machine_;
  Terms& terms_;
  bool is_patient_;
  std::vector<Visit> visits_;
  std::vector<Registers> headers_;  // What each loop's body was followed from.
  bool was_wrong_ = false;
};

}  // namespace

ir::Kernel lower(const binary::Cubin& cubin, const binary::Cubin::Kernel& kernel,
                 const Function& function) {
  if (!cubin.is_linked) throw ir::NotUnderstood{"its machine code has yet to be linked"};
  if (kernel.blocks_are_clusters)
    throw ir::NotUnderstood{"its grid counts clusters, and not blocks"};
  const Flow flow = find_flow(function, kernel.name);
  Findings findings;
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    Machine machine(cubin, kernel, findings);
    machine.lowered.sources = function.sources;
    if (auto lowered = Pass(flow, machine, pass < kPatientPasses).run()) return std::move(*lowered);
  }
  throw ir::NotUnderstood{"its loops are too complex"};
}

}  // namespace reprise::sass
