// Loads, stores and atomics, between registers and memory.

#include <algorithm>

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using ir::Space;
using Is = Operand::Kind;

constexpr size_t kMaxSpills = 2048;
// A block's own shared memory begins at its number in the cluster times this.
constexpr uint64_t kBytesPerBlock = uint64_t{1} << 24;

// They say how to cache or order, and not which bytes.
bool is_hint(std::string_view modifier) {
  static const std::set<std::string_view> kHints{
      "CONSTANT", "CTA",     "E",  "EF", "EL",      "EN", "EU",     "GPU", "LTC64B",
      "LTC128B",  "LTC256B", "LU", "NA", "PRIVATE", "SM", "STRONG", "SYS", "WEAK"};
  return kHints.contains(modifier);
}

struct Size {
  uint32_t bytes = 4;
  bool is_signed = false;

  [[nodiscard]] unsigned words() const { return (bytes + 3) / 4; }
  // Eight bytes are kept together, since they may be one number.
  [[nodiscard]] Type element() const {
    return {static_cast<uint8_t>(8 * std::min(bytes, 8U)), is_signed};
  }
};

Size size_of(const Machine& machine, std::initializer_list<std::string_view> others = {}) {
  static const std::map<std::string_view, Size> kSizes{
      {"U8", {1}},     {"S8", {1, true}}, {"U16", {2}},  {"S16", {2, true}}, {"32", {4}},
      {"S32", {4}},    {"U32", {4}},      {"F32", {4}},  {"F16x2", {4}},     {"BF16x2", {4}},
      {"64", {8}},     {"S64", {8}},      {"U64", {8}},  {"F64", {8}},       {"F32x2", {8}},
      {"F16x4", {8}},  {"BF16x4", {8}},   {"128", {16}}, {"F32x4", {16}},    {"F16x8", {16}},
      {"BF16x8", {16}}};
  Size size;
  for (const std::string& modifier : machine.text().modifiers) {
    if (const auto known = kSizes.find(modifier); known != kSizes.end()) {
      size = known->second;
    } else if (!is_hint(modifier) && std::ranges::find(others, modifier) == others.end()) {
      machine.refuse();
    }
  }
  return size;
}

class MemoryInstruction {
 public:
  MemoryInstruction(Machine& machine, Space space)
      : machine_(machine), terms_(machine.terms), text_(machine.text()), space_(space) {}

  void load() {
    const Size size = size_of(machine_);
    if (text_.operands.size() != 2) machine_.refuse();
    const Operand& to = machine_.operand(0);
    const Term from = address(machine_.operand(1));
    if (const auto offset = on_plain_stack(from, size)) return refill(to, *offset, size);
    ir::Access access = begin(from, size);
    access.detached = text_.has("CONSTANT");
    finish(std::move(access), size, &to);
  }

  void store() {
    const Size size = size_of(machine_);
    if (text_.operands.size() != 2) machine_.refuse();
    const Term to = address(machine_.operand(0));
    const Operand& from = machine_.operand(1);
    if (space_ == Space::kLocal) {
      const auto offset = on_plain_stack(to, size);
      machine_.findings.has_plain_stack &= offset.has_value();
      if (offset) spill(from, *offset, size);
    }
    ir::Access access = begin(to, size);
    add_stored(access, from, size);
    machine_.add_step(std::move(access));
  }

  void update() {
    const Size size = size_of(machine_, {"ADD", "AND", "CAS", "CAST", "DEC", "EXCH", "FTZ", "INC",
                                         "MAX", "MIN", "OR", "POPC", "RN", "SPIN", "XOR"});
    const Fields fields =
        machine_.opcode().starts_with("RED") ? machine_.fields(0) : machine_.fields();
    if (fields.in.empty() || !fields.predicates_in.empty()) machine_.refuse();
    ir::Access access = begin(address(*fields.in[0]), size);
    if (space_ == Space::kLocal) machine_.findings.has_plain_stack = false;
    for (const Operand* from : std::span(fields.in).subspan(1)) add_stored(access, *from, size);
    if (access.stored.empty()) access.stored.push_back(ir::constant(1));
    access.update = commuting_update(size);
    access.order_matters = access.update.empty();
    const Term first = finish(std::move(access), size, fields.to);
    // A generic atomic says whether it met global memory. A compare-and-store, whether it stored.
    machine_.write_obscure({fields.predicates_out}, 0,
                           space_ == Space::kGeneric ? Terms::kZero : first);
  }

  // Each thread names one row of 16 bytes.
  void move_matrices() {
    if (!text_.has_only({"16", "M88", "MT88", "2", "4"})) machine_.refuse();
    const unsigned words = text_.has("4") ? 4 : text_.has("2") ? 2 : 1;
    if (machine_.is("LDSM")) {
      const Term row = load_detached(machine_, space_, address(machine_.operand(1)), 16);
      return machine_.write_obscure({.to = &machine_.operand(0)}, words,
                                    machine_.pinned(ir::Origin::kExchanged, {row}));
    }
    std::vector<Term> sources;
    machine_.gather(machine_.operand(1), words, sources);
    const Term to = address(machine_.operand(0));
    store_detached(machine_, space_, to, 16, machine_.pinned(ir::Origin::kExchanged, sources));
  }

  void load_constant() {
    const Size size = size_of(machine_);
    const Operand& to = machine_.operand(0);
    const Operand& from = machine_.operand(1);
    if (from.kind != Is::kConstant || text_.operands.size() != 2) machine_.refuse();
    Banks& banks = machine_.banks;
    const Term offset = machine_.narrow_address(from);
    if (const auto fixed = terms_.constant_of(offset)) {
      const Type type = size.bytes < 4 ? size.element() : kUnsigned32;
      for (unsigned index = 0; index < size.words(); ++index)
        machine_.write(to, banks.read(from.bank, *fixed + uint64_t{4} * index, type), index);
    } else if (const auto argument =
                   from.bank == 0 ? banks.among_arguments(offset) : std::nullopt) {
      finish(begin(*argument, size), size, &to);
    } else if (size.bytes >= 8) {
      for (unsigned index = 0; index < size.words(); index += 2)
        machine_.write_pair(to, banks.read_somewhere(from.bank, offset, 64), index);
    } else {
      machine_.write(
          to, terms_.extend(banks.read_somewhere(from.bank, offset, 32), size.element(), 32));
    }
  }

 private:
  Term address(const Operand& operand) {
    if (operand.kind != Is::kAddress) machine_.refuse("has an address that is not modelled");
    if (space_ == Space::kGeneric) return global_address(machine_, operand);
    return space_ == Space::kShared ? shared_address(machine_, operand)
                                    : machine_.narrow_address(operand);
  }

  ir::Access begin(Term address, Size size) {
    return {.space = space_,
            .address = machine_.as_operand(address),
            .element = size.element(),
            .size_bytes = size.bytes};
  }

  // Only of a value on the stack does more matter than what it comes from.
  void add_stored(ir::Access& access, const Operand& from, Size size) {
    for (unsigned index = 0; index < size.words(); index += 2) {
      std::array<Term, 2> halves{};
      for (const unsigned half : {0, 1}) {
        const Term value =
            index + half < size.words() ? machine_.bare(from, index + half) : Terms::kZero;
        halves[half] = value == Terms::kUnset ? Terms::kZero : value;
      }
      const Term value = size.bytes < 8            ? halves[0]
                         : space_ == Space::kLocal ? machine_.pairs.join(halves[0], halves[1])
                                                   : terms_.obscure({halves[0], halves[1]}, 64);
      access.stored.push_back(machine_.as_operand(value));
    }
  }

  // Gives the first value that is loaded.
  Term finish(ir::Access access, Size size, const Operand* to) {
    for (unsigned index = 0; index < size.words(); index += 2)
      access.loaded.push_back({machine_.next_result(size.bytes >= 8 ? 64 : 32)});
    const std::vector<ir::Register> loaded = access.loaded;
    machine_.add_step(std::move(access));
    for (unsigned index = 0; to != nullptr && index < loaded.size(); ++index) {
      if (size.bytes >= 8) {
        machine_.write_pair(*to, loaded[index].index, 2 * index);
      } else {
        machine_.write(*to, terms_.extend(loaded[index].index, size.element(), 32));
      }
    }
    return loaded[0].index;
  }

  // Empty if two of this very atomic do not commute.
  [[nodiscard]] std::string commuting_update(Size size) const {
    const auto is_of_floats = [](const std::string& it) {
      return it.starts_with('F') || it.starts_with("BF") || it == "RN";
    };
    if (std::ranges::any_of(text_.modifiers, is_of_floats)) return {};
    for (const std::string name : {"ADD", "AND", "OR", "XOR", "MIN", "MAX"}) {
      const bool is_signed = name[0] == 'M' && text_.has_any({"S32", "S64"});
      if (text_.has(name) || (name == "ADD" && text_.has("POPC")))
        return name + (is_signed ? "S" : "") + std::to_string(size.bytes);
    }
    return {};
  }

  std::optional<uint32_t> on_plain_stack(Term address, Size size) {
    const Findings& findings = machine_.findings;
    if (space_ != Space::kLocal || !findings.has_plain_stack) return std::nullopt;
    const auto offset = terms_.constant_of(terms_.subtract(address, machine_.banks.stack()));
    if (!offset || *offset % std::min(size.bytes, 4U) != 0) return std::nullopt;
    return *offset;
  }

  Slot slot_at(uint32_t offset) {
    std::map<uint32_t, Slot>& spills = machine_.findings.spills;
    if (spills.size() == kMaxSpills) machine_.refuse("needs too large a stack");
    return spills.try_emplace(offset / 4, kFirstSpill + spills.size()).first->second;
  }

  void spill(const Operand& from, uint32_t offset, Size size) {
    for (unsigned index = 0; index < size.words(); ++index) {
      const Slot slot = slot_at(offset + 4 * index);
      Term value = machine_.bare(from, index);
      if (size.bytes < 4) {
        const Term old = machine_.read(slot);
        const uint64_t unit = uint64_t{1} << 8 * (offset % 4);
        const Term mask = terms_.constant(~(ones(8 * size.bytes) * unit));
        value =
            terms_.add(old == Terms::kUnset ? Terms::kZero : terms_.bitwise(Op::kAnd, old, mask),
                       terms_.extend(value, {size.element().bits}, 32), unit);
      }
      machine_.write(slot, value);
    }
  }

  void refill(const Operand& to, uint32_t offset, Size size) {
    for (unsigned index = 0; index < size.words(); ++index) {
      const Term word = machine_.read(slot_at(offset + 4 * index));
      const Term shifted =
          terms_.shift_right(word, terms_.constant(uint64_t{8} * (offset % 4)), false);
      machine_.write(to, terms_.extend(shifted, size.element(), 32), index);
    }
  }

  Machine& machine_;
  Terms& terms_;
  const Instruction& text_;
  Space space_;
};

}  // namespace

Term global_address(Machine& machine, const Operand& operand) {
  Terms& terms = machine.terms;
  const std::vector<Operand>& parts = operand.parts;
  const bool has_index = parts.size() == 2 && parts[0].suffix == "U32";
  if (operand.kind != Is::kAddress || parts.empty())
    machine.refuse("has an address that is not modelled");
  Term address = terms.constant(operand.value, 64);
  for (const Operand& part : parts) {
    const bool is_index = has_index && &part == parts.data();
    if (!is_index && !part.suffix.empty() && part.suffix != "64")
      machine.refuse("has an address that is not modelled");
    address =
        terms.add(address, is_index ? terms.widen(machine.bare(part)) : machine.bare_pair(part));
  }
  return address;
}

Term shared_address(Machine& machine, const Operand& operand) {
  Terms& terms = machine.terms;
  Sum address = terms.sum_of(machine.narrow_address(operand));
  if (address.factor_of(machine.cluster_rank()) == kBytesPerBlock)
    address.factors.erase(machine.cluster_rank());
  address.add(machine.banks.shared_memory(), 1);
  return terms.term_of(address);
}

Term load_detached(Machine& machine, Space space, Term address, uint32_t size_bytes, Term only_if) {
  const Term value = machine.next_result(32);
  machine.add_step(ir::Access{.space = space,
                              .address = machine.as_operand(address),
                              .loaded = {{value}},
                              .size_bytes = size_bytes,
                              .detached = true},
                   only_if);
  return value;
}

void store_detached(Machine& machine, Space space, Term address, uint32_t size_bytes, Term value) {
  machine.add_step(ir::Access{.space = space,
                              .address = machine.as_operand(address),
                              .stored = {machine.as_operand(value)},
                              .size_bytes = size_bytes,
                              .detached = true});
}

Term load_shared_somewhere(Machine& machine, std::vector<Term> sources) {
  return load_detached(machine, Space::kShared, machine.terms.obscure(std::move(sources)), 1);
}

bool lower_memory(Machine& machine) {
  using It = MemoryInstruction;
  static const std::map<std::string_view, std::pair<void (It::*)(), Space>> kWays{
      {"LD", {&It::load, Space::kGeneric}},
      {"LDG", {&It::load, Space::kGeneric}},
      {"LDS", {&It::load, Space::kShared}},
      {"LDL", {&It::load, Space::kLocal}},
      {"ST", {&It::store, Space::kGeneric}},
      {"STG", {&It::store, Space::kGeneric}},
      {"STS", {&It::store, Space::kShared}},
      {"STL", {&It::store, Space::kLocal}},
      {"ATOM", {&It::update, Space::kGeneric}},
      {"ATOMG", {&It::update, Space::kGeneric}},
      {"RED", {&It::update, Space::kGeneric}},
      {"REDG", {&It::update, Space::kGeneric}},
      {"ATOMS", {&It::update, Space::kShared}},
      {"LDSM", {&It::move_matrices, Space::kShared}},
      {"STSM", {&It::move_matrices, Space::kShared}},
      {"LDC", {&It::load_constant, Space::kArguments}},
      {"LDCU", {&It::load_constant, Space::kArguments}}};
  const auto way = kWays.find(machine.opcode());
  if (way == kWays.end()) return false;
  const auto [lower, space] = way->second;
  if (space == Space::kGeneric && !machine.text().has("E")) machine.refuse();
  It instruction(machine, space);
  (instruction.*lower)();
  return true;
}

}  // namespace reprise::sass
