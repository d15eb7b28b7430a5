#include "analysis/summary/sass/pairs.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace reprise::sass {
namespace {

constexpr int kMaxMatches = 24;
constexpr int kMaxDepth = 24;
constexpr size_t kMaxWholes = 8;

}  // namespace

std::optional<Term> Pairs::widened(Term term) const {
  const Definition& it = terms_[term];
  return it.is(Op::kExtend) && it.type == kUnsigned32 ? std::optional(it.operands[0])
                                                      : std::nullopt;
}

Term Pairs::derive_low(Term whole) {
  const Definition& it = terms_[whole];
  const auto of = [&](size_t index) { return low(it.operands[index]); };
  if (it.kind == Kind::kSum) {
    Sum sum{32, it.value & UINT32_MAX};
    for (size_t index = 0; index < it.operands.size(); ++index)
      sum.add(terms_.sum_of(of(index)), it.factors[index]);
    return terms_.term_of(sum);
  }
  if (it.is(Op::kExtend) && it.type.bits == 32) return it.operands[0];
  if (it.is(Op::kShiftLeft)) return terms_.shift_left(of(0), it.operands[1]);
  if (it.is(Op::kMultiply) || it.is(Op::kAnd) || it.is(Op::kOr) || it.is(Op::kXor)) {
    const Term left = of(0);
    return it.is(Op::kMultiply) ? terms_.multiply(left, of(1)) : terms_.bitwise(it.op, left, of(1));
  }
  return terms_.make({.kind = Kind::kCopy, .operands = {whole}});
}

Term Pairs::derive_high(Term whole) {
  const Definition& it = terms_[whole];
  if (const auto value = terms_.constant_of(whole)) return terms_.constant(*value >> 32);
  if (it.possible >> 32 == 0) return Terms::kZero;
  if (it.is(Op::kExtend) && it.type == kSigned32) return terms_.sign_of(it.operands[0]);
  if (it.is(Op::kShiftRight))
    return terms_.shift_right(high(it.operands[0]), it.operands[1], it.type.is_signed != 0);
  if (it.kind == Kind::kSum && it.value == 0 && it.operands.size() == 1 &&
      std::has_single_bit(it.factors[0]) && it.factors[0] <= kHighUnit) {
    const Definition& narrow = terms_[it.operands[0]];
    if (narrow.is(Op::kExtend) && narrow.type.bits == 32) {
      const Term places = terms_.constant(32 - std::countr_zero(it.factors[0]));
      return terms_.shift_right(narrow.operands[0], places, narrow.type.is_signed != 0);
    }
  }
  return terms_.make({.kind = Kind::kHigh, .operands = {whole}});
}

Term Pairs::low(Term whole) {
  if (const auto known = lows_.find(whole); known != lows_.end()) return known->second;
  const Term half = derive_low(whole);
  return lows_[whole] = half;
}

Term Pairs::high(Term whole) {
  if (const auto known = highs_.find(whole); known != highs_.end()) return known->second;
  const Term half = derive_high(whole);
  return highs_[whole] = half;
}

std::array<Term, 2> Pairs::split(Term whole) {
  const Term lower = low(whole);
  const Term upper = high(whole);
  note(whole, lower, upper);
  return {lower, upper};
}

void Pairs::note(Term whole, Term low, Term high) {
  // These are used on other paths too, so none may bring in a value that is known only later.
  if (terms_[low].home <= terms_[whole].home) lows_.try_emplace(whole, low);
  if (terms_[high].home <= terms_[whole].home) highs_.try_emplace(whole, high);
  if (terms_.constant_of(whole) || widened(whole) ||
      terms_[whole].home > std::max(terms_[low].home, terms_[high].home))
    return;
  std::vector<std::pair<Term, Term>>& known = wholes_[low];
  std::erase(known, std::pair(whole, high));
  if (known.size() == kMaxWholes) known.erase(known.begin() + 1);
  known.emplace_back(whole, high);
}

// Takes a multiple of `high` out of the sum, if the sum holds it.
bool Pairs::take(Sum& rest, Term high, uint64_t factor) {
  Sum wanted;
  wanted.add(terms_.sum_of(high), factor);
  const auto is_there = [&](const auto& it) { return rest.factor_of(it.first) == it.second; };
  if (wanted.factors.empty() || !std::ranges::all_of(wanted.factors, is_there)) return false;
  rest.add(wanted, -1);
  return true;
}

void Pairs::replace(Parts& parts, Term addend, Term whole) {
  const uint64_t factor = parts.wide.factor_of(addend);
  parts.wide.factors.erase(addend);
  parts.wide.add(terms_.sum_of(whole), factor);
  parts.has_matched = true;
  lift(parts);
}

// What an earlier join could not place gets another chance.
void Pairs::lift(Parts& parts) {
  for (auto it = parts.wide.factors.begin(); it != parts.wide.factors.end();) {
    const auto [addend, factor] = *it;
    if (factor % kHighUnit != 0) {
      ++it;
      continue;
    }
    parts.rest.add(terms_.sum_of(low(addend)), factor >> 32);
    it = parts.wide.factors.erase(it);
  }
}

bool Pairs::match_known(Parts& parts, Term addend, Term low) {
  const uint64_t factor = parts.wide.factor_of(addend);
  for (const bool is_inverted : {false, true}) {
    if (is_inverted && terms_[low].kind != Kind::kSum) break;
    const auto known = wholes_.find(is_inverted ? terms_.complement(low) : low);
    if (known == wholes_.end()) continue;
    for (const auto& [whole, high] : known->second | std::views::reverse) {
      if (!take(parts.rest, is_inverted ? terms_.complement(high) : high, factor)) continue;
      replace(parts, addend, is_inverted ? terms_.complement(whole) : whole);
      return true;
    }
  }
  if (!take(parts.rest, terms_.sign_of(low), factor)) return false;
  replace(parts, addend, terms_.widen(low, true));
  return true;
}

bool Pairs::match_by_shape(Parts& parts, Term addend, Term low, Fit least) {
  const uint64_t factor = parts.wide.factor_of(addend);
  for (const auto& [high, times] : parts.rest.factors) {
    if (times != (factor & UINT32_MAX)) continue;
    const Joined found = by_shape(low, high);
    if (found.fit < least) continue;
    parts.rest.add(high, -factor);
    replace(parts, addend, found.whole);
    return true;
  }
  return false;
}

// (x + 2^32 a)(y + 2^32 b) is xy + 2^32 (ay + xb).
bool Pairs::match_product(Parts& parts, Term addend) {
  const Definition& product = terms_[addend];
  if (!product.is(Op::kMultiply)) return false;
  const uint64_t factor = parts.wide.factor_of(addend);
  for (const size_t side : {0, 1}) {
    const Term one = product.operands[side];
    const Term other = product.operands[1 - side];
    const Term other_low = low(other);
    for (const auto& [partial, times] : parts.rest.factors) {
      if (!terms_[partial].is(Op::kMultiply)) continue;
      for (const Term operand : terms_[partial].operands) {
        for (const Term upper : {operand, terms_.scale(operand, -1)}) {
          if (!take(parts.rest, terms_.multiply(upper, other_low), factor)) continue;
          const auto lower = widened(one);
          replace(parts, addend,
                  terms_.multiply(lower ? join(*lower, upper) : add_high(one, upper), other));
          return true;
        }
      }
    }
  }
  return false;
}

// The upper half of a constant factor.
bool Pairs::match_factor(Parts& parts, Term addend) {
  const Sum lower = terms_.sum_of(low(addend));
  if (lower.factors.empty() || parts.wide.factor_of(addend) == 1) return false;
  const auto [first, times] = *lower.factors.begin();
  const int64_t there = static_cast<int32_t>(parts.rest.factor_of(first));
  const int64_t upper = there / static_cast<int32_t>(times);
  if (upper == 0 || !take(parts.rest, low(addend), upper)) return false;
  parts.wide.add(addend, static_cast<uint64_t>(upper) << 32);
  return true;
}

bool Pairs::match_one(Parts& parts, Fit least) {
  terms_.spend(1 + parts.wide.factors.size() * parts.rest.factors.size() / 8);
  for (const auto& [addend, factor] : parts.wide.factors) {
    const auto lower = widened(addend);
    if (least == Fit::kStrong &&
        (lower ? match_known(parts, addend, *lower) : match_product(parts, addend)))
      return true;
  }
  for (const auto& [addend, factor] : parts.wide.factors) {
    const auto lower = widened(addend);
    if (lower && match_by_shape(parts, addend, *lower, least)) return true;
    if (least == Fit::kSameBlock && match_factor(parts, addend)) return true;
  }
  return false;
}

Pairs::Joined Pairs::absorb(Term whole, Term high) {
  Parts parts{terms_.sum_of(whole), terms_.sum_of(high)};
  lift(parts);
  Fit fit = Fit::kStrong;
  for (int round = 0; round < kMaxMatches && !parts.rest.factors.empty(); ++round) {
    constexpr std::array kOrder{Fit::kStrong, Fit::kWeak, Fit::kSameBlock};
    const auto found = std::ranges::find_if(kOrder, [&](Fit it) { return match_one(parts, it); });
    if (found == kOrder.end()) break;
    if (round == 0) fit = *found;
  }
  parts.wide.constant += parts.rest.constant << 32;
  for (const auto& [upper, factor] : parts.rest.factors) {
    const auto window = windows_.find(upper);
    if (window != windows_.end() && factor == 1) {
      parts.wide.add(window->second, 1);
      parts.has_matched = true;
    } else {
      parts.wide.add(terms_.widen(upper), factor << 32);
      fit = Fit::kNone;
    }
  }
  return {terms_.term_of(parts.wide), parts.has_matched ? fit : std::min(fit, Fit::kWeak)};
}

Term Pairs::add_high(Term whole, Term high) { return absorb(whole, high).whole; }

Pairs::Joined Pairs::joined(Term low, Term high) {
  if (const auto known = wholes_.find(low); known != wholes_.end()) {
    for (const auto& [whole, upper] : known->second) {
      if (upper == high) return {whole, Fit::kStrong};
    }
  }
  if (const auto known = joins_.find({low, high}); known != joins_.end()) return known->second;
  Joined result = absorb(terms_.widen(low), high);
  // Halves of which only one is a select or a phi, say, are not found as addends.
  if (result.fit != Fit::kStrong && high != Terms::kZero) {
    const Joined other = by_shape(low, high);
    if (other.fit > result.fit) result = other;
  }
  if (result.fit != Fit::kNone) note(result.whole, low, high);
  return joins_[{low, high}] = result;
}

Pairs::Joined Pairs::as_select(Term low, Term high) {
  const bool low_chooses = terms_[low].is(Op::kSelect);
  const bool high_chooses = terms_[high].is(Op::kSelect);
  if (!low_chooses && !high_chooses) return {};
  const Term latest = low_chooses && (!high_chooses || low > high) ? low : high;
  const Term condition = terms_[latest].operands[0];
  const auto where = [&](Term holds) {
    const Term lower = terms_.given(low, holds);
    return joined(lower, terms_.given(high, holds));
  };
  const Joined yes = where(condition);
  const Joined no = where(terms_.opposite(condition));
  // One side is often what an earlier use left in the registers.
  Fit fit = std::max(yes.fit, no.fit);
  const bool choose_alike =
      low_chooses && high_chooses && terms_[low].operands[0] == terms_[high].operands[0];
  if (!choose_alike && std::min(yes.fit, no.fit) != Fit::kStrong) fit = std::min(fit, Fit::kWeak);
  if (choose_alike) fit = std::max(fit, Fit::kSameBlock);
  return {terms_.select(condition, yes.whole, no.whole), fit};
}

Pairs::Joined Pairs::as_phi(Term low, Term high) {
  const Phi* lower = terms_.phi_of(low);
  const Phi* upper = terms_.phi_of(high);
  const uint32_t home = std::max(terms_[low].home, terms_[high].home);
  // The other half must be known on every way there.
  if (terms_[low].home < home) lower = nullptr;
  if (terms_[high].home < home) upper = nullptr;
  if ((lower == nullptr && terms_[low].home == home) ||
      (upper == nullptr && terms_[high].home == home))
    return {};
  Phi whole = lower != nullptr ? *lower : *upper;
  const bool are_both = lower != nullptr && upper != nullptr;
  if (!are_both && whole.is_in_loop_header) return {};
  const auto by = [=, this](size_t way) {
    const Term first = lower != nullptr ? lower->input(way) : low;
    const Term second = upper != nullptr ? upper->input(way) : high;
    if (first == Terms::kUnset || second == Terms::kUnset) return Joined{Terms::kUnset};
    return joined(first, second);
  };
  Fit best = Fit::kSameBlock;
  Fit worst = Fit::kStrong;
  for (size_t way = 0; way < whole.first_ways; ++way) {
    const Fit fit = by(way).fit;
    best = std::max(best, fit);
    worst = std::min(worst, fit);
  }
  if (!are_both && worst < Fit::kWeak) return {};
  whole.input = [by](size_t way) { return by(way).whole; };
  const Term term = terms_.phi(std::move(whole), 64);
  if (are_both) whole_phis_.emplace(high, term);
  return {term, are_both ? best : worst};
}

Pairs::Joined Pairs::as_bitwise(Term low, Term high) {
  const Definition& lower = terms_[low];
  const Definition& upper = terms_[high];
  if (!lower.is(Op::kAnd) && !lower.is(Op::kOr) && !lower.is(Op::kXor)) return {};
  // An upper half that the operation leaves as it is takes no instruction.
  std::vector<std::array<Term, 2>> ways{{high, terms_.constant(lower.is(Op::kAnd) ? -1 : 0)}};
  if (upper.is(lower.op)) {
    ways.push_back({upper.operands[0], upper.operands[1]});
    ways.push_back({upper.operands[1], upper.operands[0]});
  }
  for (const auto& [one, other] : ways) {
    for (const size_t side : {0, 1}) {
      const Joined first = joined(lower.operands[side], one);
      if (first.fit != Fit::kStrong) continue;
      return {terms_.bitwise(lower.op, first.whole, join(lower.operands[1 - side], other)),
              Fit::kStrong};
    }
  }
  return {};
}

Pairs::Joined Pairs::by_shape(Term low, Term high) {
  if (const auto known = shapes_.find({low, high}); known != shapes_.end()) return known->second;
  if (depth_ == kMaxDepth) return {};
  terms_.spend(4);
  const Definition& upper = terms_[high];
  const auto places =
      upper.is(Op::kShiftRight) ? terms_.constant_of(upper.operands[1]) : std::nullopt;
  if (places && *places < 32 && terms_.scale(upper.operands[0], kHighUnit >> *places) == low) {
    const Term whole = terms_.widen(upper.operands[0], upper.type.is_signed != 0);
    return {terms_.scale(whole, kHighUnit >> *places), Fit::kStrong};
  }
  ++depth_;
  Joined best = as_select(low, high);
  for (const auto way : {&Pairs::as_phi, &Pairs::as_bitwise}) {
    if (best.fit == Fit::kStrong) break;
    const Joined other = (this->*way)(low, high);
    if (other.fit > best.fit) best = other;
  }
  --depth_;
  if (best.fit != Fit::kNone) {
    if (terms_[low].home <= terms_[best.whole].home) lows_.try_emplace(best.whole, low);
  }
  return shapes_[{low, high}] = best;
}

}  // namespace reprise::sass
