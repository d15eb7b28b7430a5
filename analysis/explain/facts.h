// What is known where an access is made, as polynomials that are not negative, and what follows.
//
// Every deduction adds to a polynomial a multiple of a fact that cancels its leading term. The
// search is incomplete, and throws TooHard when its budget is spent.
#pragma once

#include <vector>

#include "analysis/explain/polynomial.h"

namespace reprise::explain {

class Budget {
 public:
  explicit Budget(int64_t steps) : left_(steps) {}
  void spend(int64_t steps = 1) {
    left_ -= steps;
    if (left_ < 0) throw TooHard{};
  }
  [[nodiscard]] int64_t left() const { return left_; }

 private:
  int64_t left_;
};

class Facts {
 public:
  // Whether a proof may suppose that an argument is not negative, as a stride usually is not.
  enum class Suppose { kNothing, kSigns };

  Facts(Atoms& atoms, Budget& budget) : atoms_(&atoms), budget_(&budget) {}

  void add(const Polynomial& not_negative);
  // The same, with what follows for the arguments: from `i < n`, that n is positive.
  void add_with_consequences(const Polynomial& not_negative);
  [[nodiscard]] bool contradictory() const { return contradictory_; }

  [[nodiscard]] bool proves(const Polynomial& not_negative, Suppose suppose);
  // A few polynomials that do not vary, and are each at least `value`.
  [[nodiscard]] std::vector<Polynomial> upper_bounds(const Polynomial& value, Suppose suppose);

  // The arguments that the results so far take to be not negative.
  [[nodiscard]] const std::vector<AtomId>& supposed() const { return supposed_; }

 private:
  [[nodiscard]] std::vector<Polynomial> facts_about(AtomId id, bool from_below, Suppose suppose);
  [[nodiscard]] bool can_cancel(const Polynomial& value, const Polynomial& fact, Suppose suppose,
                                Monomial& factor);
  [[nodiscard]] bool search_proof(const Polynomial& not_positive, Suppose suppose);
  void search_bounds(const Polynomial& value, Suppose suppose, std::vector<Polynomial>& found);

  Atoms* atoms_;
  Budget* budget_;
  std::vector<Polynomial> facts_;
  std::vector<AtomId> supposed_;
  bool contradictory_ = false;
  int depth_ = 0;
};

}  // namespace reprise::explain
