// Copies that pass no register, the barriers that wait for them, and hints about caches.

#include <cstdio>

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using ir::Origin;
using ir::Space;

constexpr unsigned kMostWords = 128;  // That a thread moves to or from tensor memory at once.

// All that the operands come from.
Term operands_of(Machine& machine, unsigned words) {
  std::vector<Term> sources;
  for (const Operand& it : machine.text().operands) {
    if (it.name != "desc") machine.gather(it, words, sources);
  }
  return machine.terms.obscure(std::move(sources));
}

// It may be another block's, and so is at no place that is known.
void store_shared_somewhere(Machine& machine, Term chooser, Term value) {
  store_detached(machine, Space::kShared, machine.terms.obscure({chooser}), 1, value);
}

// Where the predicate fails, it reads nothing and writes zeros.
void copy_to_shared(Machine& machine) {
  const Instruction& text = machine.text();
  if (!text.has("E") || text.operands.size() > 3 ||
      !text.has_only(
          {"E", "BYPASS", "LTC64B", "LTC128B", "LTC256B", "ZFILL", "CONSTANT", "64", "128"}))
    machine.refuse();
  Terms& terms = machine.terms;
  const uint32_t size_bytes = text.has("128") ? 16 : text.has("64") ? 8 : 4;
  const Term reads = text.operands.size() == 3 ? machine.predicate(text.operands[2]) : Terms::kTrue;
  const Term given = global_address(machine, machine.operand(1));
  // With ZFILL, the low bits of the address say how many of the last bytes are zeros instead.
  const Term from = text.has("ZFILL")
                        ? terms.bitwise(Op::kAnd, given, terms.constant(-uint64_t{size_bytes}, 64))
                        : given;
  const Term to = shared_address(machine, machine.operand(0));
  const Term loaded = load_detached(machine, Space::kGeneric, from, size_bytes, reads);
  store_detached(machine, Space::kShared, to, size_bytes, terms.obscure({loaded, reads}));
}

// Between shared memory and some bytes of the range.
void copy_within(Machine& machine, const Banks::Tensor& range, Term chooser, bool writes,
                 bool updates) {
  Terms& terms = machine.terms;
  const Term last = terms.plus(range.size_bytes, -1);
  const Term address =
      terms.add(range.first, terms.operation(Op::kMin, false, terms.obscure({chooser}, 64), last));
  const Term is_any =
      terms.both(range.condition, terms.less(false, terms.constant(0, 64), range.size_bytes));
  if (!writes)
    return store_shared_somewhere(machine, chooser,
                                  load_detached(machine, Space::kGeneric, address, 1, is_any));
  ir::Access access{.space = Space::kGeneric,
                    .address = machine.as_operand(address),
                    .stored = {ir::Register{load_shared_somewhere(machine, {chooser})}},
                    .size_bytes = 1,
                    .order_matters = updates,
                    .detached = true};
  if (updates) access.loaded = {{machine.next_result(32)}};
  machine.add_step(std::move(access), is_any);
}

// The hardware keeps it inside the tensor, whatever the coordinates are.
void copy_tensor(Machine& machine) {
  const Instruction& text = machine.text();
  if (!text.has_only({"1D", "2D", "3D", "4D", "5D", "IM2COL", "MULTICAST", "2CTA", "ADD", "AND",
                      "DEC", "INC", "MAX", "MIN", "OR", "XOR"}))
    machine.refuse();
  const auto tensors = machine.banks.tensors_at(global_address(machine, machine.operand(1)));
  if (tensors.empty()) machine.refuse("has a tensor map that is not one of the arguments");
  std::vector<Term> sources;
  // An address in shared memory, for a load a barrier's too, and the coordinates.
  unsigned words = machine.is("UTMALDG") ? 2 : 1;
  for (const std::string& modifier : text.modifiers)
    words += modifier.size() == 2 && modifier[1] == 'D' ? modifier[0] - '0' : 0;
  machine.gather(machine.operand(0), words, sources);
  if (text.operands.size() > 2 && text.operands[2].name != "desc")
    machine.gather(text.operands[2], 1, sources);
  const Term chooser = machine.terms.obscure(std::move(sources));
  for (const Banks::Tensor& tensor : tensors)
    copy_within(machine, tensor, chooser, !machine.is("UTMALDG"), machine.is("UTMAREDG"));
}

// Its modifiers name the spaces, the destination's first. The count is of 16 bytes, in 16 bits.
void copy_in_bulk(Machine& machine) {
  const std::vector<std::string>& spaces = machine.text().modifiers;
  if (spaces.size() < 2 ||
      (machine.is("UBLKCP") && !machine.text().has_only({"S", "G", "MULTICAST"})))
    machine.refuse();
  Terms& terms = machine.terms;
  const Term chooser = operands_of(machine, 2);
  if (spaces[0] == "S" && spaces[1] == "S") {
    const Term order =
        machine.is("UBLKCP") ? Terms::kZero : machine.pinned(Origin::kScheduling, {});
    return store_shared_somewhere(
        machine, chooser, terms.obscure({load_shared_somewhere(machine, {chooser}), order}));
  }
  const bool writes = spaces[0] == "G";
  if (spaces[writes ? 1 : 0] != "S" || spaces[writes ? 0 : 1] != "G") machine.refuse();
  const Term units = terms.extend(machine.word(machine.operand(2)), {16}, 32);
  const Term first = global_address(machine, machine.operand(writes ? 0 : 1));
  copy_within(machine, {Terms::kTrue, first, terms.scale(terms.widen(units), 16)}, chooser, writes,
              machine.is("UBLKRED"));
}

void store_to_other_block(Machine& machine) {
  const Term sources = operands_of(machine, 4);
  const Term order = machine.is("STAS") ? Terms::kZero : machine.pinned(Origin::kScheduling, {});
  store_shared_somewhere(machine, sources, machine.terms.obscure({sources, order}));
}

// A barrier in shared memory. Only these may touch its bytes, so it is no part of any data.
void use_memory_barrier(Machine& machine) {
  if (machine.operand(0).kind == Operand::Kind::kAddress) return;
  const bool tests = machine.operand(0).kind == Operand::Kind::kPredicate;
  machine.write_obscure(tests ? machine.fields(1) : machine.fields(), 2,
                        machine.pinned(Origin::kScheduling, {}));
}

// sm_100 multiplies matrices in a memory of their own, which is taken for more shared memory.
void use_tensor_memory(Machine& machine) {
  const Instruction& text = machine.text();
  if (!machine.is("LDTM") && !machine.is("STTM")) {
    const Term sources = operands_of(machine, 2);
    return store_shared_somewhere(machine, sources, load_shared_somewhere(machine, {sources}));
  }
  unsigned words = text.has("16dp256bit") ? 4 : text.has("16dp128bit") ? 2 : 1;
  for (const std::string& modifier : text.modifiers) {
    unsigned times = 0;
    if (std::sscanf(modifier.c_str(), "x%3u", &times) == 1 && words * times <= kMostWords) {
      words *= times;
    } else if (!modifier.starts_with("16dp") && !modifier.starts_with("32dp") &&
               !modifier.ends_with("16BIT")) {
      machine.refuse();
    }
  }
  std::vector<Term> sources;
  machine.gather(machine.operand(1), machine.is("STTM") ? words : 1, sources);
  if (machine.is("LDTM"))
    return machine.write_obscure({.to = &machine.operand(0)}, words,
                                 load_shared_somewhere(machine, sources));
  machine.gather(machine.operand(0), 1, sources);
  const Term all = machine.terms.obscure(std::move(sources));
  store_shared_somewhere(machine, all, all);
}

// Which columns of that memory a block gets depends on the other blocks.
void allocate_tensor_memory(Machine& machine) {
  machine.write_obscure(machine.fields(), 1, machine.pinned(Origin::kScheduling, {}));
}

// Which space a generic address is in.
void query_space(Machine& machine) {
  const Fields fields = machine.fields();
  std::vector<Term> sources;
  for (const Operand* it : fields.in) machine.gather(*it, 2, sources);
  machine.write_obscure(fields, 1, machine.terms.obscure(std::move(sources)));
}

// RML2 throws data away.
void control_cache(Machine& machine) {
  if (!machine.text().has_only({"E", "IV", "IVALL", "PF1", "PF2", "WB", "DML2"})) machine.refuse();
}

void do_nothing(Machine& /*machine*/) {}

}  // namespace

bool lower_transfers(Machine& machine) {
  static const std::map<std::string_view, void (*)(Machine&)> kWays{
      {"LDGSTS", copy_to_shared},
      {"UTMALDG", copy_tensor},
      {"UTMASTG", copy_tensor},
      {"UTMAREDG", copy_tensor},
      {"UBLKCP", copy_in_bulk},
      {"UBLKRED", copy_in_bulk},
      {"STAS", store_to_other_block},
      {"REDAS", store_to_other_block},
      {"SYNCS", use_memory_barrier},
      {"LDTM", use_tensor_memory},
      {"STTM", use_tensor_memory},
      {"UTCCP", use_tensor_memory},
      {"UTCHMMA", use_tensor_memory},
      {"UTCIMMA", use_tensor_memory},
      {"UTCQMMA", use_tensor_memory},
      {"UTCOMMA", use_tensor_memory},
      {"UTCATOMSWS", allocate_tensor_memory},
      {"QSPC", query_space},
      {"CCTL", control_cache},
      {"ARRIVES", do_nothing},
      {"UTCBAR", do_nothing},
      {"UBLKPF", do_nothing},
      {"UTMAPF", do_nothing},
      {"UTMACCTL", do_nothing},
      {"UTMACMDFLUSH", do_nothing}};
  const auto way = kWays.find(machine.opcode());
  if (way == kWays.end()) return false;
  way->second(machine);
  return true;
}

}  // namespace reprise::sass
