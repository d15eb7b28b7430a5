// Special registers, and what threads do together: shuffles, votes, barriers and matrix products.

#include <algorithm>
#include <cstdio>

#include "analysis/summary/sass/instructions.h"

namespace reprise::sass {
namespace {

using ir::Origin;
using Is = Operand::Kind;

constexpr unsigned kLanes = 32;

// Warps are made of threads with consecutive numbers.
Term lane(Terms& terms) {
  Term number = terms.leaf(Op::kThread, expression::kThreadInBlock + 2);
  for (const int axis : {1, 0}) {
    number = terms.multiply(number, terms.leaf(Op::kShape, expression::kBlockSize + axis));
    number = terms.add(number, terms.leaf(Op::kThread, expression::kThreadInBlock + axis));
  }
  return terms.extend(number, {5}, 32);
}

Term special(Machine& machine, std::string_view name) {
  Terms& terms = machine.terms;
  for (const auto& [family, first] :
       {std::pair<std::string_view, uint32_t>{"SR_TID.", expression::kThreadInBlock},
        {"SR_CTAID.", expression::kBlockInGrid}}) {
    if (name.size() == family.size() + 1 && name.starts_with(family) && name.back() >= 'X' &&
        name.back() <= 'Z')
      return terms.leaf(Op::kThread, first + name.back() - 'X');
  }
  if (name == "SRZ") return Terms::kZero;
  if (name == "SR_LANEID") return lane(terms);
  if (name == "SR_CgaCtaId") return machine.cluster_rank();
  if (name == "SR_SWINHI") {
    const Term window = machine.banks.window(ir::Space::kShared);
    const Term high = machine.pairs.split(window)[1];
    machine.pairs.note_window(window, high);
    return high;
  }
  if (name.size() == 9 && name.ends_with("MASK")) return terms.obscure({lane(terms)});
  return machine.pinned(Origin::kScheduling, {});
}

void read_special(Machine& machine) {
  if (!machine.text().has_only({"32"}) || machine.operand(1).kind != Is::kName) machine.refuse();
  const std::string& name = machine.operand(1).name;
  machine.write(machine.operand(0), special(machine, name));
  if (machine.opcode().starts_with("CS2") && !machine.text().has("32"))
    machine.write(machine.operand(0), special(machine, name == "SRZ" ? name : ""), 1);
}

// Which threads take part is up to the mask of the last wait for the warp.
Term exchanged(Machine& machine, std::vector<Term> sources) {
  sources.push_back(machine.read(kWarpMask));
  return machine.pinned(Origin::kExchanged, sources);
}

void exchange(Machine& machine) {
  const Fields fields = machine.fields();
  std::vector<Term> sources;
  for (const Operand* it : fields.in)
    machine.gather(*it, machine.text().has("U64") ? 2 : 1, sources);
  Term value = exchanged(machine, sources);
  const Term unknown = value;
  Terms& terms = machine.terms;
  if (machine.is("SHFL") && machine.text().has("IDX") && sources.size() <= 3 &&
      fields.in.size() == 3) {
    const Term own = machine.word(*fields.in[0]);
    const Term source_lane = machine.word(*fields.in[1]);
    const Term is_whole = terms.equal(machine.word(*fields.in[2]), terms.constant(kLanes - 1));
    if (is_whole == Terms::kTrue && terms.constant_of(source_lane)) {
      value = machine.next_result(32);
      machine.add_step(ir::Broadcast{{value},
                                     ir::constant(1),
                                     machine.as_operand(own),
                                     machine.as_operand(source_lane),
                                     ir::Register{unknown}});
    }
  }
  machine.write_obscure({fields.predicates_out}, 0, unknown);
  machine.write(*fields.to, value);
}

void vote(Machine& machine) {
  const std::vector<Operand>& operands = machine.text().operands;
  if (operands.size() != 2 && operands.size() != 3) machine.refuse();
  Terms& terms = machine.terms;
  const Term own = machine.predicate(operands.back());
  // A vote on a constant asks only which threads have come here together.
  const Term ballot =
      own <= Terms::kTrue ? machine.pinned(Origin::kScheduling, {}) : exchanged(machine, {own});
  if (operands.size() == 3) machine.write(operands[0], ballot);
  // Where that is the mask of what follows, the compiler may leave nothing else to show it.
  if (own <= Terms::kTrue) machine.write(kWarpMask, ballot);
  const Term others = terms[own].is_uniform ? own : terms.obscure({ballot}, 1);
  const Term outcome = machine.text().has("ANY")   ? terms.either(own, others)
                       : machine.text().has("ALL") ? terms.both(own, others)
                                                   : terms.obscure({ballot}, 1);
  machine.write(operands[operands.size() - 2], outcome);
}

// The same thread is elected from the same threads each time.
void elect(Machine& machine) {
  std::vector<Term> sources;
  machine.gather(machine.operand(2), 1, sources);
  machine.write_obscure({{&machine.operand(0)}, &machine.operand(1)}, 1,
                        exchanged(machine, sources));
}

// The compiler does this where the threads agree, or else once for each value that they have.
void make_uniform(Machine& machine) {
  const Fields fields = machine.fields();
  if (fields.in.size() != 1 || !machine.text().has_only({"OR", "BROADCAST"})) machine.refuse();
  const Term value = machine.word(*fields.in[0]);
  for (const Operand* differs : fields.predicates_out) {
    if (differs->slot == kFixed) continue;
    std::vector<Term> sources{value};
    if (machine.text().has("OR")) sources.push_back(machine.read(differs->slot));
    machine.write(*differs, machine.terms.obscure({exchanged(machine, sources)}, 1));
  }
  machine.write(*fields.to, value);
}

void barrier(Machine& machine) {
  const Instruction& text = machine.text();
  const bool reduces = text.has("RED");
  if (!text.has_any({"SYNC", "ARV", "RED"})) machine.refuse();
  const bool whole_block = !text.has("ARV") && text.operands.size() == (reduces ? 2 : 1) &&
                           text.operands[0].kind == Is::kInteger;
  machine.add_step(ir::Barrier{whole_block});
  if (!reduces) return;
  const Term own = machine.predicate(machine.operand(whole_block ? 1 : text.operands.size() - 1));
  machine.write(kReduced,
                machine.pinned(whole_block ? Origin::kExchanged : Origin::kScheduling, {own}));
}

void read_reduced(Machine& machine) {
  if (!machine.text().has("RESULT")) machine.refuse();
  machine.write_obscure(machine.fields(), 1, machine.terms.obscure({machine.read(kReduced)}));
}

struct Shape {
  unsigned m = 0;
  unsigned n = 8;
  unsigned k = 0;
};

// As "16x8x16", or as "16816" with an n of 8.
Shape shape_of(const Machine& machine) {
  for (const std::string& modifier : machine.text().modifiers) {
    Shape shape;
    if (std::sscanf(modifier.c_str(), "%2ux%3ux%3u", &shape.m, &shape.n, &shape.k) == 3)
      return shape;
    if (std::sscanf(modifier.c_str(), "168%3u", &shape.k) == 1) return {16, 8, shape.k};
    if (std::sscanf(modifier.c_str(), "88%3u", &shape.k) == 1) return {8, 8, shape.k};
  }
  machine.refuse();
}

// A warp, or a group of four, shares the product. A group reads its factors from shared memory.
void multiply_matrices(Machine& machine) {
  const std::string_view opcode = machine.opcode();
  const bool is_group = opcode[1] == 'G';
  const bool is_float = opcode[0] != 'I' && opcode[0] != 'B';
  const unsigned threads = is_group ? 4 * kLanes : kLanes;
  const unsigned element_bytes = opcode[0] == 'D'                         ? 8
                                 : is_float && !machine.text().has("F32") ? 2
                                                                          : 4;
  const Shape shape = shape_of(machine);
  const unsigned words = shape.m * shape.n * element_bytes / threads / 4;
  const Fields fields = machine.fields();
  if (words == 0 || machine.text().mnemonic().find("STEP") != std::string::npos) machine.refuse();
  std::vector<Term> sources;
  for (const Operand* it : fields.in) {
    const bool is_addend =
        it->kind == Is::kRegister && it != fields.in[0] && (is_group || it != fields.in[1]);
    machine.gather(*it, is_addend ? words : opcode[0] == 'D' ? std::max(2U, shape.k) : 4, sources);
  }
  for (const Operand* it : fields.predicates_in) machine.gather(*it, 1, sources);
  if (is_group) sources.push_back(load_shared_somewhere(machine, {}));
  machine.write_obscure(fields, words, machine.pinned(Origin::kExchanged, sources));
  if (is_float) machine.count(2 * shape.m * shape.n * shape.k / threads);
}

// A wait for the warp, or a test for whether one is needed. If the test is skipped, the threads
// have different masks, so its guard is of no account.
void note_mask(Machine& machine) {
  const std::vector<Operand>& operands = machine.text().operands;
  const auto named = std::ranges::find(operands, Is::kRegister, &Operand::kind);
  const Term mask = named != operands.end() ? machine.bare(*named) : Terms::kZero;
  const Term varying = machine.terms.constant_of(mask) ? Terms::kUnset : mask;
  machine.is("BRA") ? machine.registers.set(kWarpMask, varying) : machine.write(kWarpMask, varying);
}

// These save and restore a convergence barrier, or say whether registers were granted.
void give_anything(Machine& machine) {
  const Operand& first = machine.operand(0);
  if (first.kind == Is::kRegister) machine.write(first, machine.terms.obscure({}));
  if (first.kind == Is::kPredicate)
    machine.write(first, machine.terms.obscure({machine.pinned(Origin::kScheduling, {})}, 1));
}

}  // namespace

bool lower_warps(Machine& machine) {
  static const std::map<std::string_view, void (*)(Machine&)> kWays{{"S2R", read_special},
                                                                    {"S2UR", read_special},
                                                                    {"CS2R", read_special},
                                                                    {"CS2UR", read_special},
                                                                    {"SHFL", exchange},
                                                                    {"MATCH", exchange},
                                                                    {"REDUX", exchange},
                                                                    {"CREDUX", exchange},
                                                                    {"MOVM", exchange},
                                                                    {"VOTE", vote},
                                                                    {"VOTEU", vote},
                                                                    {"ELECT", elect},
                                                                    {"R2UR", make_uniform},
                                                                    {"BAR", barrier},
                                                                    {"B2R", read_reduced},
                                                                    {"HMMA", multiply_matrices},
                                                                    {"IMMA", multiply_matrices},
                                                                    {"DMMA", multiply_matrices},
                                                                    {"BMMA", multiply_matrices},
                                                                    {"QMMA", multiply_matrices},
                                                                    {"HGMMA", multiply_matrices},
                                                                    {"IGMMA", multiply_matrices},
                                                                    {"QGMMA", multiply_matrices},
                                                                    {"BGMMA", multiply_matrices},
                                                                    {"WARPSYNC", note_mask},
                                                                    {"BRA", note_mask},
                                                                    {"BMOV", give_anything},
                                                                    {"LEPC", give_anything},
                                                                    {"USETMAXREG", give_anything}};
  // They order, wait or bring threads together again, and change no register and no memory.
  static const std::set<std::string_view> kHarmless{
      "ACQBULK",      "BREAK",         "BSSY",      "BSYNC",   "CGAERRBAR",
      "DEPBAR",       "ENDCOLLECTIVE", "ERRBAR",    "FENCE",   "LDGDEPBAR",
      "MEMBAR",       "NANOSLEEP",     "NOP",       "PREEXIT", "UCGABAR_ARV",
      "UCGABAR_WAIT", "USETSHMSZ",     "WARPGROUP", "YIELD"};
  const auto way = kWays.find(machine.opcode());
  if (way == kWays.end()) return kHarmless.contains(machine.opcode());
  way->second(machine);
  if (machine.is("LEPC")) machine.write(machine.operand(0), machine.terms.obscure({}), 1);
  return true;
}

}  // namespace reprise::sass
