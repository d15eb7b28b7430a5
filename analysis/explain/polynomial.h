// Polynomials with integer coefficients, in which byte ranges are worked out and printed.
//
// An atom is an argument, a size of the launch, something that varies within a launch, or a
// quotient, minimum or maximum of polynomials. Nothing wraps: what would overflow throws TooHard.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <vector>

#include "analysis/footprint/launch_shape.h"
#include "common/base/types.h"

namespace reprise::explain {

// Thrown where no closed form is found within the limits on work.
struct TooHard {};

// An atom's id is above those of the atoms that it is made of, and varying atoms are above all
// others. So bounding the leading term of a polynomial again and again comes to an end.
using AtomId = uint32_t;
constexpr AtomId kFirstVarying = 1U << 30;

// A product of atoms.
struct Monomial {
  std::array<AtomId, 8> ids{};  // Highest first, then zeros: no atom has the id 0.

  Monomial() = default;
  Monomial(std::initializer_list<AtomId> atoms) {
    std::copy(atoms.begin(), atoms.end(), ids.begin());
  }

  [[nodiscard]] const AtomId* begin() const { return ids.data(); }
  [[nodiscard]] const AtomId* end() const { return std::find(ids.begin(), ids.end(), 0); }
  [[nodiscard]] bool empty() const { return ids[0] == 0; }
  [[nodiscard]] size_t size() const { return end() - begin(); }
  auto operator<=>(const Monomial&) const = default;
};

struct Polynomial {
  using Term = std::pair<Monomial, int64_t>;
  std::vector<Term> terms;  // Sorted, so that the leading term is last. No coefficient is 0.

  Polynomial() = default;
  Polynomial(int64_t constant) { add({}, constant); }
  Polynomial(const Monomial& monomial, int64_t coefficient) { add(monomial, coefficient); }

  void add(const Monomial& monomial, int64_t coefficient);
  [[nodiscard]] bool is_constant() const { return terms.empty() || leading().first.empty(); }
  [[nodiscard]] bool varies() const { return !is_constant() && top() >= kFirstVarying; }
  [[nodiscard]] int64_t constant_term() const;
  [[nodiscard]] const Term& leading() const { return terms.back(); }
  [[nodiscard]] AtomId top() const { return leading().first.ids[0]; }
  // The greatest common divisor of the coefficients.
  [[nodiscard]] int64_t content() const;

  bool operator==(const Polynomial&) const = default;
};

Polynomial operator+(Polynomial left, const Polynomial& right);
Polynomial operator-(Polynomial left, const Polynomial& right);
Polynomial operator*(const Polynomial& left, const Polynomial& right);

// Whether `part` divides `whole`. If so, `rest` is the quotient.
[[nodiscard]] bool divides(const Monomial& part, const Monomial& whole, Monomial& rest);

struct Atom {
  enum class Kind { kArgument, kShape, kUnknown, kQuotient, kMin, kMax };
  Kind kind = Kind::kUnknown;
  int64_t value = 0;  // As in the summary's node. It tells unknowns apart.
  uint8_t bits = 0;   // Of an argument.
  Polynomial left;
  Polynomial right;
  std::string name;  // Of an argument or a size.
  bool is_unsigned = false;

  bool operator==(const Atom&) const = default;
};

class Atoms {
 public:
  const Atom& operator[](AtomId id) const {
    return id < kFirstVarying ? uniform_[id] : varying_[id - kFirstVarying];
  }
  // Equal atoms get equal ids.
  Polynomial make(const Atom& atom);
  Polynomial fresh_unknown();
  // Rounded down. The divisor is positive.
  Polynomial quotient(const Polynomial& dividend, const Polynomial& divisor);

  // These take polynomials that do not vary.
  [[nodiscard]] std::string text(const Polynomial& polynomial) const;
  [[nodiscard]] int64_t value(const Polynomial& polynomial, const LaunchShape& shape,
                              ByteView arguments) const;
  // How many atoms of this kind it names, however deeply.
  [[nodiscard]] size_t count(const Polynomial& polynomial, Atom::Kind kind) const;

 private:
  [[nodiscard]] std::string text_of_atom(const Atom& atom) const;
  [[nodiscard]] int64_t value_of_atom(const Atom& atom, const LaunchShape& shape,
                                      ByteView arguments) const;

  std::deque<Atom> uniform_{Atom{}};
  std::deque<Atom> varying_;
};

}  // namespace reprise::explain
