#include "analysis/summary/sass/emitter.h"

#include <algorithm>
#include <set>

namespace reprise::sass {
namespace {

using ir::Register;

constexpr size_t kMaxInstructions = 400'000;
// A guess at how deep the expression is that a phi will stand for.
constexpr unsigned kDepthOfPhi = 8;

bool uses_stack(const ir::Instruction& step, bool loads) {
  const auto* access = std::get_if<ir::Access>(&step.action);
  return access != nullptr && access->space == ir::Space::kLocal && access->loaded.empty() != loads;
}

// A term's register in the IR has the term's number.
class Emitter {
 public:
  Emitter(Machine& machine, const std::vector<Visit>& visits)
      : machine_(machine),
        terms_(machine.terms),
        visits_(visits),
        kernel_(machine.lowered),
        at_home_(machine.steps.size()),
        phis_(visits.size()),
        reads_stack_(!machine.findings.has_plain_stack ||
                     std::ranges::any_of(machine.steps,
                                         [](const auto& it) { return uses_stack(it, true); })) {}

  ir::Kernel run() {
    find_needed();
    for (Term term = 0; term < terms_.size(); ++term) kernel_.new_register({terms_.width(term)});
    for (std::vector<Arrival>& phis : phis_) {
      for (Arrival& phi : phis) phi.arriving = kernel_.new_register({terms_.width(phi.term)});
    }
    kernel_.labels.resize(visits_.size() + 1);
    for (uint32_t index = 0; index < visits_.size(); ++index) {
      kernel_.labels[index] = kernel_.instructions.size();
      if (visits_[index].end_step != 0) add_block(index);
    }
    kernel_.labels.back() = kernel_.instructions.size();
    return std::move(kernel_);
  }

 private:
  // Each way in sets `arriving`, and the block copies that, so that phis may swap their values.
  struct Arrival {
    Term term;
    std::vector<Term> inputs;
    Register arriving;
  };

  [[nodiscard]] bool is_kept(const ir::Instruction& step) const {
    return reads_stack_ || !uses_stack(step, false);
  }

  void find_needed() {
    for (const Visit& visit : visits_) {
      need(visit.jumps);
      for (uint32_t index = visit.first_step + 1; index < visit.end_step; ++index) {
        if (!is_kept(machine_.steps[index])) continue;
        const ir::Instruction& step = machine_.steps[index];
        for (const ir::Operand& read : ir::uses_of(step).read) {
          if (const auto* it = std::get_if<Register>(&read)) need(it->index);
        }
      }
    }
    while (!open_phis_.empty()) {
      Arrival arrival{open_phis_.back()};
      open_phis_.pop_back();
      const Phi& phi = *terms_.phi_of(arrival.term);
      for (size_t way = 0; way < visits_[phi.block].ways.size(); ++way) {
        arrival.inputs.push_back(phi.input(way));
        if (arrival.inputs.back() != Terms::kUnset) need(arrival.inputs.back());
      }
      phis_[phi.block].push_back(std::move(arrival));
    }
  }

  // Puts the term at its home, after its operands.
  void need(Term root) {
    for (std::vector<std::pair<Term, bool>> pending{{root, false}}; !pending.empty();) {
      const auto [term, is_ready] = pending.back();
      pending.pop_back();
      if (is_ready) {
        at_home_[terms_[term].home].push_back(term);
        continue;
      }
      if (needed_.size() <= term) needed_.resize(terms_.size());
      if (needed_[term]) continue;
      needed_[term] = true;
      if (terms_[term].kind == Kind::kPhi) open_phis_.push_back(term);
      if (terms_[term].kind == Kind::kPhi || terms_[term].kind == Kind::kResult) continue;
      pending.emplace_back(term, true);
      const Term stated = restated_[term] = restate(term);
      for (const Term operand : terms_[stated].operands) pending.emplace_back(operand, false);
    }
  }

  // The same value, in the form that the summary and the evaluator know best.
  Term restate(Term term) {
    const Definition& it = terms_[term];
    if (it.kind == Kind::kSum && !it.operands.empty()) return restate_sum(term);
    if (it.is(Op::kShiftRight) && terms_[it.operands[0]].kind == Kind::kHigh) {
      // The evaluator knows a division by a multiplier only if it has one shift.
      const Term places = terms_.operation(Op::kMin, false, it.operands[1], terms_.constant(32));
      return copy_of(terms_.shift_right(terms_[it.operands[0]].operands[0], terms_.plus(places, 32),
                                        it.type.is_signed != 0),
                     32);
    }
    if (const Term product = machine_.products.with_signs(term); product != term)
      return copy_of(product, 64);
    if (!it.is(Op::kSelect) || !terms_[it.operands[0]].is(Op::kLess)) return term;
    const Definition& test = terms_[it.operands[0]];
    const bool is_least = test.operands[0] == it.operands[1] && test.operands[1] == it.operands[2];
    if (!is_least && (test.operands[0] != it.operands[2] || test.operands[1] != it.operands[1]))
      return term;
    return terms_.operation(is_least ? Op::kMin : Op::kMax, test.type.is_signed != 0,
                            it.operands[1], it.operands[2]);
  }

  Term copy_of(Term term, uint8_t bits) {
    return terms_.make({.kind = Kind::kCopy, .bits = bits, .operands = {term}});
  }

  // With a thread's index in the grid, and remainders, for the sums that they are.
  Term restate_sum(Term term) {
    Sum sum = terms_.sum_of(term);
    const auto try_as = [&](Term whole, Term spelled_out, Term by_addend) {
      const Sum parts = terms_.sum_of(spelled_out);
      const uint64_t unit = parts.factor_of(by_addend);
      const int64_t there = sum.bits == 32 ? static_cast<int32_t>(sum.factor_of(by_addend))
                                           : static_cast<int64_t>(sum.factor_of(by_addend));
      const int64_t each = sum.bits == 32 ? static_cast<int32_t>(unit) : static_cast<int64_t>(unit);
      // Only ever towards the whole: after a division by zero, a remainder is not that sum.
      if (each == 0 || there == INT64_MIN || there % each != 0 || sum.factor_of(whole) != 0) return;
      Sum other = sum;
      other.add(parts, -static_cast<uint64_t>(there / each));
      other.add(terms_.sum_of(whole), there / each);
      if (other.factors.size() < sum.factors.size()) sum = std::move(other);
    };
    for (const Term addend : terms_[term].operands) {
      const Definition& it = terms_[addend];
      if (it.is(Op::kThread) && it.value < expression::kBlockInGrid) {
        const Term block = terms_.leaf(Op::kThread, expression::kBlockInGrid + it.value);
        const Term first =
            terms_.multiply(block, terms_.leaf(Op::kShape, expression::kBlockSize + it.value));
        try_as(terms_.leaf(Op::kThread, expression::kThreadInGrid + it.value),
               terms_.add(first, addend), first);
      }
      for (const Term factor : it.is(Op::kMultiply) ? it.operands : std::vector{addend}) {
        const Definition& quotient = terms_[factor];
        if (!quotient.is(Op::kDivide)) continue;
        const Term dividend = quotient.operands[0];
        const Term divisor = quotient.operands[1];
        try_as(terms_.operation(Op::kRemainder, quotient.type.is_signed != 0, dividend, divisor),
               terms_.subtract(dividend, terms_.multiply(factor, divisor)), addend);
      }
    }
    if (sum.factors.size() == terms_[term].operands.size()) return term;
    const Term stated = terms_.term_of(sum);
    return terms_[stated].kind == Kind::kSum ? stated : copy_of(stated, sum.bits);
  }

  void add(decltype(ir::Instruction::action) action, std::optional<Register> guard = std::nullopt) {
    if (kernel_.instructions.size() == kMaxInstructions) throw ir::NotUnderstood{"it is too long"};
    kernel_.instructions.push_back({std::move(action), guard, site_});
  }

  ir::Operand compute(Op op, ir::Operand left, ir::Operand right) {
    const Register result = kernel_.new_register();
    add(ir::Compute{result, op, {}, {left, right}});
    return result;
  }

  [[nodiscard]] bool is_needed(Term term) const { return term < needed_.size() && needed_[term]; }

  // Leaves are not kept in registers, of which each costs the summary time wherever paths meet.
  ir::Operand operand(Term term) {
    const Definition& it = terms_[term];
    const bool is_leaf =
        it.is(Op::kThread) || it.is(Op::kShape) || (it.is(Op::kArgument) && it.bits == 64);
    return is_leaf ? ir::Leaf{it.op, static_cast<int64_t>(it.value), it.type}
                   : machine_.as_operand(term);
  }

  void add_sum(Register to, const Definition& it) {
    const auto signed_value = [&](uint64_t value) {
      return ir::constant(it.bits == 32 ? static_cast<int32_t>(value)
                                        : static_cast<int64_t>(value));
    };
    // The shallowest two are added first, since the summary gives up on deep values.
    std::multimap<unsigned, ir::Operand> parts;
    for (size_t index = 0; index < it.operands.size(); ++index) {
      ir::Operand addend = operand(it.operands[index]);
      if (it.factors[index] != 1)
        addend = compute(Op::kMultiply, addend, signed_value(it.factors[index]));
      const Definition& from = terms_[it.operands[index]];
      parts.emplace(from.depth + (from.home != 0 ? kDepthOfPhi : 0), addend);
    }
    while (parts.size() > 1) {
      const auto first = parts.extract(parts.begin());
      const auto second = parts.extract(parts.begin());
      parts.emplace(second.key() + 1, compute(Op::kAdd, first.mapped(), second.mapped()));
    }
    const ir::Operand sum = parts.empty() ? ir::constant(0) : parts.begin()->second;
    add(ir::Compute{to, Op::kAdd, {}, {sum, signed_value(it.value)}});
  }

  // A half of an argument that is also used whole is taken from the whole.
  void add_argument(Register to, const Definition& it) {
    const uint64_t pair = it.value / 8 * 8;
    if (it.type.bits == 32 && is_needed(terms_.argument(pair, {}))) {
      const ir::Leaf whole{Op::kArgument, static_cast<int64_t>(pair)};
      return add(
          ir::Compute{to, Op::kShiftRight, {}, {whole, ir::constant(it.value == pair ? 0 : 32)}});
    }
    const ir::Leaf leaf{it.op, static_cast<int64_t>(it.value), it.type};
    it.type.bits < 32 ? add(ir::Compute{to, Op::kExtend, it.type, {leaf}})
                      : add(ir::Move{to, leaf});
  }

  void add_term(Term term) {
    const Definition& it = terms_[restated_.at(term)];
    const Register to{term};
    const auto number = static_cast<uint32_t>(it.value);
    std::vector<ir::Operand> in;
    in.reserve(it.operands.size());
    for (const Term from : it.operands) in.push_back(operand(from));
    switch (it.kind) {
      case Kind::kSum:
        return add_sum(to, it);
      case Kind::kCopy:
        return add(ir::Move{to, in[0]});
      case Kind::kHigh:
        return add(ir::Compute{to, Op::kShiftRight, {}, {in[0], ir::constant(32)}});
      case Kind::kHighProduct:
        return add(ir::MultiplyHigh{to, it.type, {in[0], in[1]}});
      case Kind::kObscure:
      case Kind::kVaries:
        return add(ir::Obscure{
            to, it.kind == Kind::kVaries ? ir::Origin::kScheduling : ir::Origin::kComputed, in});
      case Kind::kVariable:
        return add(ir::AddressOf{to, number});
      case Kind::kWindow:
        return add(ir::MakeGeneric{to, static_cast<ir::Space>(number), ir::constant(0)});
      case Kind::kConstant:
        add(ir::AddressOf{to, number});
        return add(ir::Access{
            .space = ir::Space::kConstant, .address = to, .loaded = {to}, .size_bytes = 1});
      default:
        if (it.is(Op::kArgument)) return add_argument(to, it);
        if (in.empty()) return add(ir::Move{to, operand(term)});
        in.resize(3);
        return add(ir::Compute{to, it.op, it.type, {in[0], in[1], in[2]}});
    }
  }

  void add_phis(uint32_t block) {
    for (const Arrival& phi : phis_[block]) add(ir::Move{{phi.term}, phi.arriving});
    for (const Arrival& phi : phis_[block]) {
      if (const auto whole = whole_of(phi))
        add(ir::Compute{{phi.term}, Op::kShiftRight, {}, {Register{*whole}, ir::constant(32)}});
      if (only_falls(phi))
        add(ir::Compute{
            {phi.term}, Op::kAnd, ir::kPredicate, {phi.arriving, operand(phi.inputs[0])}});
    }
  }

  // On its own, an upper half that takes carries has no closed form.
  std::optional<Term> whole_of(const Arrival& phi) {
    for (auto [it, end] = machine_.pairs.whole_phis().equal_range(phi.term); it != end; ++it) {
      for (size_t way = 0; is_needed(it->second) && way < phi.inputs.size(); ++way) {
        const Definition& input = terms_[phi.inputs[way]];
        if (input.kind == Kind::kHigh && input.operands[0] == terms_.phi_of(it->second)->input(way))
          return it->second;
      }
    }
    return std::nullopt;
  }

  // Whether it is a condition that a loop can clear but never set, so that it implies its first
  // value.
  bool only_falls(const Arrival& phi) {
    const Phi& it = *terms_.phi_of(phi.term);
    return terms_.width(phi.term) == 1 && it.is_in_loop_header && it.first_ways == 1 &&
           phi.inputs[0] != Terms::kUnset &&
           std::all_of(phi.inputs.begin() + 1, phi.inputs.end(),
                       [&](Term next) { return terms_.implies(next, phi.term, 8); });
  }

  void send(uint32_t from, uint32_t to) {
    const std::vector<Visit::Way>& ways = visits_[to].ways;
    const size_t way = std::ranges::find(ways, from, &Visit::Way::from) - ways.begin();
    for (const Arrival& phi : phis_[to]) {
      if (phi.inputs[way] != Terms::kUnset) add(ir::Move{phi.arriving, operand(phi.inputs[way])});
    }
  }

  void add_block(uint32_t index) {
    const Visit& visit = visits_[index];
    for (uint32_t position = visit.first_step; position < visit.end_step; ++position) {
      const ir::Instruction& step = machine_.steps[position];
      site_ = step.site;
      if (position == visit.first_step) {
        add_phis(index);
      } else if (is_kept(step)) {
        kernel_.instructions.push_back(step);
      }
      for (const Term term : at_home_[position]) add_term(term);
    }
    if (visit.jump) send(index, *visit.jump);
    if (visit.next) send(index, *visit.next);
    if (visit.jump)
      add(ir::Jump{*visit.jump}, visit.next ? std::optional(Register{visit.jumps}) : std::nullopt);
    const uint32_t next = visit.next.value_or(visit.jump ? index + 1 : visits_.size());
    if (next != index + 1) add(ir::Jump{next});
  }

  Machine& machine_;
  Terms& terms_;
  const std::vector<Visit>& visits_;
  ir::Kernel& kernel_;
  std::vector<bool> needed_;
  std::unordered_map<Term, Term> restated_;
  std::vector<std::vector<Term>> at_home_;  // For each step.
  std::vector<Term> open_phis_;
  std::vector<std::vector<Arrival>> phis_;  // For each block.
  bool reads_stack_;
  ir::Site site_;
};

}  // namespace

ir::Kernel emit(Machine& machine, const std::vector<Visit>& visits) {
  return Emitter(machine, visits).run();
}

}  // namespace reprise::sass
