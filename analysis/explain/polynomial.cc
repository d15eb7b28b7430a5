#include "analysis/explain/polynomial.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <tuple>

#include "analysis/footprint/kernel_summary.h"

namespace reprise::explain {
namespace {

constexpr size_t kMaxTerms = 48;
// Quotients may hold quotients, so the text of one can double with each of these.
constexpr size_t kMaxAtomsWithin = 24;
constexpr size_t kMaxAtoms = 4096;

int64_t checked(__int128 value) {
  if (value > INT64_MAX || value <= INT64_MIN) throw TooHard{};
  return static_cast<int64_t>(value);
}

int64_t floor_of(int64_t dividend, int64_t divisor) {
  if (divisor <= 0) throw TooHard{};
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

}  // namespace

void Polynomial::add(const Monomial& monomial, int64_t coefficient) {
  if (coefficient == 0) return;
  const auto term = std::ranges::lower_bound(terms, monomial, {}, &Term::first);
  if (term == terms.end() || term->first != monomial) {
    if (terms.size() == kMaxTerms) throw TooHard{};
    terms.emplace(term, monomial, checked(coefficient));
    return;
  }
  term->second = checked(__int128{term->second} + coefficient);
  if (term->second == 0) terms.erase(term);
}

int64_t Polynomial::constant_term() const {
  return !terms.empty() && terms.begin()->first.empty() ? terms.begin()->second : 0;
}

int64_t Polynomial::content() const {
  int64_t common = 0;
  for (const auto& term : terms) common = std::gcd(common, term.second);
  return common;
}

Polynomial operator+(Polynomial left, const Polynomial& right) {
  for (const auto& [monomial, coefficient] : right.terms) left.add(monomial, coefficient);
  return left;
}

Polynomial operator-(Polynomial left, const Polynomial& right) {
  for (const auto& [monomial, coefficient] : right.terms) left.add(monomial, -coefficient);
  return left;
}

Polynomial operator*(const Polynomial& left, const Polynomial& right) {
  Polynomial product;
  product.terms.reserve(std::min(left.terms.size() * right.terms.size(), kMaxTerms));
  for (const auto& [a, a_coefficient] : left.terms) {
    for (const auto& [b, b_coefficient] : right.terms) {
      Monomial both;
      if (a.size() + b.size() > both.ids.size()) throw TooHard{};
      std::merge(a.begin(), a.end(), b.begin(), b.end(), both.ids.begin(), std::greater());
      product.add(both, checked(__int128{a_coefficient} * b_coefficient));
    }
  }
  return product;
}

bool divides(const Monomial& part, const Monomial& whole, Monomial& rest) {
  rest = {};
  std::set_difference(whole.begin(), whole.end(), part.begin(), part.end(), rest.ids.begin(),
                      std::greater());
  return rest.size() + part.size() == whole.size();
}

Polynomial Atoms::make(const Atom& atom) {
  const bool varies =
      atom.kind == Atom::Kind::kUnknown || atom.left.varies() || atom.right.varies();
  std::deque<Atom>& known = varies ? varying_ : uniform_;
  const AtomId index = std::find(known.begin(), known.end(), atom) - known.begin();
  if (index == known.size()) {
    size_t within = 0;
    for (const auto kind : {Atom::Kind::kQuotient, Atom::Kind::kMin, Atom::Kind::kMax}) {
      within += count(atom.left, kind) + count(atom.right, kind);
    }
    if (within > kMaxAtomsWithin || index == kMaxAtoms) throw TooHard{};
    known.push_back(atom);
  }
  return {{varies ? kFirstVarying + index : index}, 1};
}

Polynomial Atoms::fresh_unknown() {
  return make({.value = -1 - static_cast<int64_t>(varying_.size())});
}

// What the divisor divides exactly is taken out first, so that the quotients by which a compiler
// counts the iterations of an unrolled loop and of its remainder become one atom.
Polynomial Atoms::quotient(const Polynomial& dividend, const Polynomial& divisor) {
  if (divisor.terms.empty() || divisor.leading().second < 0) throw TooHard{};
  if (dividend.terms.empty()) return 0;
  if (divisor.terms.size() > 1) {
    return make({.kind = Atom::Kind::kQuotient, .left = dividend, .right = divisor});
  }
  const auto& [unit, scale] = divisor.leading();
  if (scale > 1 && !unit.empty()) return quotient(quotient(dividend, {unit, 1}), scale);
  Polynomial whole;
  Monomial rest;
  for (const auto& [monomial, coefficient] : dividend.terms) {
    if (divides(unit, monomial, rest) && (coefficient % scale == 0 || monomial.empty())) {
      whole.add(rest, floor_of(coefficient, scale));
    }
  }
  const Polynomial left = dividend - whole * divisor;
  if (left.is_constant() && (unit.empty() || left.terms.empty())) return whole;
  if (left == -1) return whole - 1;
  return whole + make({.kind = Atom::Kind::kQuotient, .left = left, .right = divisor});
}

std::string Atoms::text_of_atom(const Atom& atom) const {
  const auto grouped = [&](const Polynomial& part) {
    const std::string plain = text(part);
    const bool is_word = part.is_constant() || part == Polynomial({part.top()}, 1);
    return is_word ? plain : "(" + plain + ")";
  };
  switch (atom.kind) {
    case Atom::Kind::kQuotient:
      return fmt::format("floor({}/{})", grouped(atom.left), grouped(atom.right));
    case Atom::Kind::kMin:
      return fmt::format("min({}, {})", text(atom.left), text(atom.right));
    case Atom::Kind::kMax:
      return fmt::format("max({}, {})", text(atom.left), text(atom.right));
    default:
      return atom.name;
  }
}

std::string Atoms::text(const Polynomial& polynomial) const {
  std::vector<Polynomial::Term> terms = polynomial.terms;
  std::sort(terms.begin(), terms.end(), [](const auto& a, const auto& b) {
    return std::tuple(a.second < 0, b.first.size(), a.first) <
           std::tuple(b.second < 0, a.first.size(), b.first);
  });
  std::string sum;
  for (const auto& [monomial, coefficient] : terms) {
    std::string product;
    std::vector<AtomId> factors(monomial.begin(), monomial.end());
    std::sort(factors.begin(), factors.end(), [&](AtomId a, AtomId b) {
      const auto place = [&](AtomId id) { return std::tie((*this)[id].kind, (*this)[id].value); };
      return place(a) < place(b);
    });
    for (const AtomId id : factors) {
      product += (product.empty() ? "" : "*") + text_of_atom((*this)[id]);
    }
    if (!sum.empty()) sum += coefficient < 0 ? " - " : " + ";
    if (sum.empty() && coefficient < 0) sum = "-";
    if (std::abs(coefficient) != 1 || product.empty()) {
      sum += std::to_string(std::abs(coefficient)) + (product.size() > 1 ? "*" : "");
    }
    sum += product;
  }
  return sum.empty() ? "0" : sum;
}

int64_t Atoms::value_of_atom(const Atom& atom, const LaunchShape& shape, ByteView arguments) const {
  if (atom.kind == Atom::Kind::kShape) {
    return (atom.value < expression::kGridSize ? shape.block : shape.grid)[atom.value % 3];
  }
  if (atom.kind == Atom::Kind::kArgument) {
    uint64_t bits = 0;
    std::memcpy(&bits, &arguments[atom.value], atom.bits / 8);
    const int unused = atom.is_unsigned ? 0 : 64 - atom.bits;
    return static_cast<int64_t>(bits << unused) >> unused;
  }
  const int64_t left = value(atom.left, shape, arguments);
  const int64_t right = value(atom.right, shape, arguments);
  if (atom.kind == Atom::Kind::kQuotient) return floor_of(left, right);
  return atom.kind == Atom::Kind::kMin ? std::min(left, right) : std::max(left, right);
}

int64_t Atoms::value(const Polynomial& polynomial, const LaunchShape& shape,
                     ByteView arguments) const {
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : polynomial.terms) {
    int64_t product = coefficient;
    for (const AtomId id : monomial) {
      product = checked(__int128{product} * value_of_atom((*this)[id], shape, arguments));
    }
    sum = checked(__int128{sum} + product);
  }
  return sum;
}

size_t Atoms::count(const Polynomial& polynomial, Atom::Kind kind) const {
  size_t found = 0;
  for (const auto& term : polynomial.terms) {
    for (const AtomId id : term.first) {
      const Atom& atom = (*this)[id];
      found += (atom.kind == kind ? 1 : 0) + count(atom.left, kind) + count(atom.right, kind);
    }
  }
  return found;
}

}  // namespace reprise::explain
