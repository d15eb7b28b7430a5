#include "analysis/explain/facts.h"

#include <algorithm>
#include <numeric>

namespace reprise::explain {
namespace {

constexpr size_t kMaxBounds = 4;
constexpr int kMaxDepth = 48;

struct Deeper {
  explicit Deeper(int& counter) : depth(++counter) {}
  ~Deeper() { --depth; }
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  int& depth;
};

}  // namespace

void Facts::add(const Polynomial& not_negative) {
  if (not_negative.is_constant()) {
    contradictory_ |= not_negative.constant_term() < 0;
  } else if (std::find(facts_.begin(), facts_.end(), not_negative) == facts_.end()) {
    facts_.push_back(not_negative);
  }
}

void Facts::add_with_consequences(const Polynomial& not_negative) {
  contradictory_ = contradictory_ || proves(-1 - not_negative, Suppose::kNothing);
  for (const Polynomial& bound : upper_bounds(not_negative, Suppose::kNothing)) add(bound);
  add(not_negative);
  if (not_negative.is_constant() || not_negative.varies()) return;
  // From `n % 4 >= 3`, that n is at least 3.
  const Polynomial subtracted(not_negative.leading().first, -not_negative.leading().second);
  if ((*atoms_)[not_negative.top()].kind == Atom::Kind::kQuotient &&
      proves(subtracted, Suppose::kNothing)) {
    add(not_negative + subtracted);
  }
}

// The newest come first: a guard says more than the size of the grid does.
std::vector<Polynomial> Facts::facts_about(AtomId id, bool from_below, Suppose suppose) {
  std::vector<Polynomial> found;
  const auto offer = [&](const Polynomial& fact) {
    if (fact.top() == id && (fact.leading().second > 0) == from_below) found.push_back(fact);
  };
  std::for_each(facts_.rbegin(), facts_.rend(), offer);
  const Atom& atom = (*atoms_)[id];
  if (atom.kind == Atom::Kind::kUnknown) return found;
  const Polynomial self({id}, 1);
  if (atom.kind == Atom::Kind::kShape) offer(self - 1);
  if (atom.kind == Atom::Kind::kArgument && atom.is_unsigned) offer(self);
  for (const Polynomial* operand : {&atom.left, &atom.right}) {
    if (atom.kind == Atom::Kind::kMin) offer(*operand - self);
    if (atom.kind == Atom::Kind::kMax) offer(self - *operand);
  }
  if (atom.kind == Atom::Kind::kQuotient) {
    const Polynomial remainder = atom.left - self * atom.right;
    offer(from_below ? atom.right - 1 - remainder : remainder);
  }
  const bool keeps_sign = atom.kind == Atom::Kind::kQuotient || atom.kind == Atom::Kind::kMin;
  if (from_below && keeps_sign && proves(atom.left, suppose) &&
      (atom.kind == Atom::Kind::kQuotient || proves(atom.right, suppose))) {
    offer(self);
  }
  // A quotient goes no further than that of its dividend's bound.
  if (atom.kind == Atom::Kind::kQuotient && atom.left.varies() && !atom.right.varies() &&
      !from_below) {
    for (const Polynomial& bound : upper_bounds(atom.left, suppose)) {
      offer(atoms_->quotient(bound, atom.right) - self);
    }
  }
  if (from_below && found.empty() && atom.kind == Atom::Kind::kArgument &&
      suppose == Suppose::kSigns) {
    supposed_.push_back(id);
    offer(self);
  }
  return found;
}

// Whether the leading term of `fact`, times a `factor` that is not negative, has the atoms of that
// of `value`.
bool Facts::can_cancel(const Polynomial& value, const Polynomial& fact, Suppose suppose,
                       Monomial& factor) {
  return divides(fact.leading().first, value.leading().first, factor) &&
         std::all_of(factor.begin(), factor.end(),
                     [&](AtomId id) { return proves({{id}, 1}, suppose); });
}

bool Facts::proves(const Polynomial& not_negative, Suppose suppose) {
  return search_proof(0 - not_negative, suppose);
}

bool Facts::search_proof(const Polynomial& not_positive, Suppose suppose) {
  if (not_positive.is_constant()) return not_positive.constant_term() <= 0;
  budget_->spend();
  const Deeper deeper(depth_);
  if (depth_ > kMaxDepth) return false;
  const size_t supposed_before = supposed_.size();
  const int64_t excess = not_positive.leading().second;
  const std::vector<Polynomial> facts = facts_about(not_positive.top(), excess < 0, suppose);
  const size_t supposed_for_facts = supposed_.size();
  Monomial factor;
  for (const Polynomial& fact : facts) {
    if (can_cancel(not_positive, fact, suppose, factor)) {
      const int64_t common = std::gcd(excess, fact.leading().second);
      const int64_t scale = std::abs(fact.leading().second) / common;
      // Among integers, x <= 0 if scale * x < scale.
      const Polynomial next =
          not_positive * scale - (scale - 1) + fact * Polynomial(factor, std::abs(excess) / common);
      if (search_proof(next, suppose)) return true;
    }
    supposed_.resize(supposed_for_facts);
  }
  supposed_.resize(supposed_before);
  return false;
}

std::vector<Polynomial> Facts::upper_bounds(const Polynomial& value, Suppose suppose) {
  std::vector<Polynomial> found;
  search_bounds(value, suppose, found);
  return found;
}

void Facts::search_bounds(const Polynomial& value, Suppose suppose,
                          std::vector<Polynomial>& found) {
  if (found.size() == kMaxBounds) return;
  if (!value.varies()) {
    if (std::find(found.begin(), found.end(), value) == found.end()) found.push_back(value);
    // The bound without its quotient may be the one that holds a loop's remainder too.
    if (value.is_constant() || (*atoms_)[value.top()].kind != Atom::Kind::kQuotient) return;
  }
  budget_->spend();
  const Deeper deeper(depth_);
  if (depth_ > kMaxDepth) return;
  const int64_t excess = value.leading().second;
  const std::vector<Polynomial> facts = facts_about(value.top(), excess < 0, suppose);
  Monomial factor;
  for (const Polynomial& fact : facts) {
    const int64_t unit = std::abs(fact.leading().second);
    if (std::abs(excess) < unit || !can_cancel(value, fact, suppose, factor)) continue;
    // Rounding up leaves a smaller term of the other sign, as `i % 32 * 64 + i / 32` needs.
    search_bounds(value + fact * Polynomial(factor, (std::abs(excess) - 1) / unit + 1), suppose,
                  found);
  }
}

}  // namespace reprise::explain
