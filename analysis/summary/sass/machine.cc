#include "analysis/summary/sass/machine.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using Is = Operand::Kind;

constexpr size_t kMaxSteps = 200'000;
constexpr Slot kMostInFile = 255;

}  // namespace

void Registers::set(Slot slot, Term value) {
  if (slot >= values_.size()) values_.resize(slot + 1, Terms::kUnset);
  values_[slot] = value;
}

Machine::Machine(const binary::Cubin& cubin, const binary::Cubin::Kernel& kernel,
                 Findings& findings)
    : lowered{.listing = Listing::kSass},
      banks(cubin, kernel, terms, pairs, lowered),
      findings(findings),
      cluster_rank_(terms.obscure({})) {}

void Machine::begin(const Instruction& instruction, bool is_in_long_division) {
  text_ = &instruction;
  is_in_long_division_ = is_in_long_division;
  guard_ = Terms::kTrue;
  const Term guard = predicate(instruction.guard);
  if (!blurred_sources_) guard_ = guard;
}

std::string_view Machine::opcode() const {
  const std::string_view whole = text_->opcode;
  return whole.starts_with('U') && (only_computes(whole.substr(1)) || whole == "ULDC")
             ? whole.substr(1)
             : whole;
}

void Machine::refuse(std::string_view why) const {
  throw ir::NotUnderstood{text_->mnemonic() + " at " +
                          lowered.describe({text_->offset, text_->source}) + " " +
                          std::string(why)};
}

const Operand& Machine::operand(size_t index) const {
  if (index >= text_->operands.size()) refuse("lacks an operand");
  return text_->operands[index];
}

Fields Machine::fields(std::optional<size_t> only_predicates) const {
  Fields fields;
  std::span<const Operand> rest = text_->operands;
  const auto take_predicates = [&](size_t most) {
    for (; most > 0 && !rest.empty() && rest[0].kind == Is::kPredicate; --most) {
      fields.predicates_out.push_back(rest.data());
      rest = rest.subspan(1);
    }
  };
  take_predicates(only_predicates.value_or(2));
  if (!only_predicates) {
    if (rest.empty() || rest[0].kind != Is::kRegister) refuse("has no result");
    fields.to = rest.data();
    rest = rest.subspan(1);
    take_predicates(2);
  }
  for (const Operand& operand : rest)
    (operand.kind == Is::kPredicate ? fields.predicates_in : fields.in).push_back(&operand);
  return fields;
}

Slot Machine::slot_of(const Operand& operand, unsigned index) const {
  if (operand.kind == Is::kRegister ? operand.slot % kUniform + index >= kMostInFile : index != 0)
    refuse("names a register past the last");
  return operand.slot + index;
}

Term Machine::noted(Term term) {
  if (blurred_sources_) blurred_sources_->insert(term);
  return term;
}

Term Machine::read(Slot slot) {
  const Term value = registers[slot];
  if (value == Terms::kUnset && Registers::bits_of(slot) == 1)
    return terms.make({.kind = Kind::kVaries, .bits = 1});
  return noted(terms.given(value, guard_));
}

Term Machine::bare(const Operand& operand, unsigned index) {
  if (operand.kind == Is::kRegister)
    return operand.slot == kFixed ? Terms::kZero : read(slot_of(operand, index));
  if (operand.kind == Is::kInteger && index == 0) return terms.constant(operand.value);
  if (operand.kind == Is::kReal && index == 0) {
    float value = 0;
    std::string_view text = operand.name;
    if (text.starts_with('+')) text.remove_prefix(1);
    const bool is_number = std::from_chars(text.begin(), text.end(), value).ec == std::errc();
    return is_number ? terms.constant(std::bit_cast<uint32_t>(value)) : terms.obscure({});
  }
  if (const auto half = index == 0 ? banks.half_of_address(operand.name) : std::nullopt)
    return *half;
  if (operand.name.starts_with("32@"))
    refuse("takes an address that the loader fills in, as code built with -G does");
  if (operand.kind != Is::kConstant) refuse("has an operand that is not modelled");
  const Term offset = terms.plus(narrow_address(operand), uint64_t{4} * index);
  const auto fixed = terms.constant_of(offset);
  if (!fixed && operand.bank == 0) refuse("has an operand that is not modelled");
  return noted(fixed ? banks.read(operand.bank, *fixed, kUnsigned32)
                     : banks.read_somewhere(operand.bank, offset, 32));
}

Term Machine::bare_pair(const Operand& operand) {
  const Term low = bare(operand);
  return pairs.join(low, bare(operand, 1));
}

Term Machine::word(const Operand& operand) {
  if (operand.absolute || !operand.suffix.empty()) refuse("has an operand that is not modelled");
  const Term value = bare(operand);
  if (operand.inverted) return terms.complement(value);
  return operand.negated ? terms.scale(value, -1) : value;
}

Term Machine::predicate(const Operand& operand) {
  if (operand.kind != Is::kPredicate) refuse("has an operand that is not modelled");
  const Term value = operand.slot == kFixed ? Terms::kTrue : read(operand.slot);
  return operand.inverted ? terms.opposite(value) : value;
}

void Machine::gather(const Operand& operand, unsigned words, std::vector<Term>& sources) {
  if (operand.kind == Is::kPredicate) return sources.push_back(predicate(operand));
  if (operand.kind == Is::kRegister && operand.slot != kFixed)
    words = std::min<unsigned>(words, kMostInFile - operand.slot % kUniform);
  if (operand.kind == Is::kRegister || operand.kind == Is::kConstant) {
    for (unsigned index = 0; index < words; ++index) sources.push_back(bare(operand, index));
  } else if (operand.kind == Is::kAddress || !operand.parts.empty()) {
    for (const Operand& part : operand.parts) gather(part, words, sources);
  } else if (operand.kind == Is::kLabel || (operand.kind == Is::kName && operand.name != "gsb0")) {
    refuse("has an operand that is not modelled");
  }
}

Term Machine::narrow_address(const Operand& operand) {
  Term address = terms.constant(operand.value);
  for (const Operand& part : operand.parts) {
    static const std::map<std::string_view, uint64_t> kScales{
        {"", 1}, {"X4", 4}, {"X8", 8}, {"X16", 16}};
    const auto scale = kScales.find(part.suffix);
    if (scale == kScales.end()) refuse("has an address that is not modelled");
    address = terms.add(address, bare(part), scale->second);
  }
  return address;
}

void Machine::write(Slot slot, Term value) {
  if (blurred_sources_) {
    noted(registers[slot]);
    blurred_results_.insert(slot);
  }
  registers.set(slot, divisions.select(guard_, value, registers[slot]));
}

void Machine::write(const Operand& to, Term value, unsigned index) {
  const bool is_predicate = to.kind == Is::kPredicate;
  if ((!is_predicate && to.kind != Is::kRegister) || to.negated || to.inverted ||
      terms.width(value) != (is_predicate ? 1 : 32))
    refuse("has a result that is not modelled");
  if (to.slot != kFixed) write(slot_of(to, index), value);
}

void Machine::write_pair(const Operand& to, Term whole, unsigned index) {
  const auto [low, high] = pairs.split(whole);
  write(to, low, index);
  write(to, high, index + 1);
}

void Machine::write_obscure(const Fields& fields, unsigned words, Term source) {
  for (const Operand* to : fields.predicates_out) {
    if (to->slot != kFixed) write(*to, terms.obscure({source}, 1));
  }
  for (unsigned index = 0; fields.to != nullptr && index < words; ++index)
    write(*fields.to, words == 1 ? source : terms.obscure({source}), index);
}

ir::Operand Machine::as_operand(Term term) const {
  const auto value = terms.constant_of(term);
  if (!value) return ir::Register{term};
  return ir::constant(terms.width(term) == 32 ? static_cast<int32_t>(*value)
                                              : static_cast<int64_t>(*value));
}

void Machine::add_step(decltype(ir::Instruction::action) action, Term only_if) {
  if (steps.size() == kMaxSteps) refuse("makes the kernel too long");
  const Term guard = terms.both(guard_, only_if);
  steps.push_back(
      {.action = std::move(action),
       .guard = guard == Terms::kTrue ? std::nullopt : std::optional(ir::Register{guard}),
       .site = {text_->offset, text_->source},
       .is_fresh = true});
}

Term Machine::pinned(ir::Origin origin, const std::vector<Term>& sources) {
  // A shuffle waits only for shuffles of its own mode.
  ir::Obscure step{{next_result(32)}, origin, {}, is("SHFL") && text_->has("IDX")};
  for (const Term source : sources) {
    if (source != Terms::kUnset && !terms.constant_of(source))
      step.sources.emplace_back(ir::Register{source});
  }
  const Term result = step.to.index;
  add_step(std::move(step));
  return result;
}

void Machine::count(uint32_t operations) {
  if (operations == 0 || blurred_sources_) return;
  const ir::Instruction& last = steps.back();
  if (last.operations == 0 || (last.guard ? last.guard->index : Terms::kTrue) != guard_)
    add_step(ir::Move{{next_result(32)}, ir::constant(0)});
  steps.back().operations += operations;
}

void Machine::blur(const std::function<void()>& body) {
  const Term guard = guard_;
  const Registers before = registers;
  const Term first_new = terms.size();
  blurred_sources_.emplace();
  blurred_results_.clear();
  body();
  std::vector<Term> sources;
  const std::set<Term> seen =
      std::exchange(blurred_sources_, std::nullopt).value_or(std::set<Term>());
  for (const Term source : seen) {
    // Of what the body has made, only a load from a constant bank brings in anything new.
    const std::vector<Term>& from = terms[source].operands;
    if (source < first_new ||
        std::ranges::any_of(from, [&](Term it) { return terms[it].kind == Kind::kConstant; }))
      sources.push_back(source);
  }
  const Term all = terms.obscure(std::move(sources));
  registers = before;
  guard_ = guard;
  for (const Slot slot : blurred_results_)
    write(slot, terms.obscure({all}, Registers::bits_of(slot)));
}

}  // namespace reprise::sass
