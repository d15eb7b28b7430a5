// Finds the 64-bit values in pairs of 32-bit registers: through carry chains, the partial products
// of a long multiplication, shifts, selects and loops.
//
// A pair is always equal to its low half plus 2^32 times its high half. What is guessed here is
// only which halves belong together, so a bad guess costs precision and nothing else.
#pragma once

#include "analysis/summary/sass/terms.h"

namespace reprise::sass {

class Pairs {
 public:
  explicit Pairs(Terms& terms) : terms_(terms) {}

  Term join(Term low, Term high) { return joined(low, high).whole; }
  // Equal to `whole` + 2^32 * `high`.
  Term add_high(Term whole, Term high);
  // The low half and the high half. A later join of the two gives `whole` again.
  std::array<Term, 2> split(Term whole);
  Term low(Term whole);
  // For halves that are not known to be computed from `whole`, such as those of an argument.
  void note(Term whole, Term low, Term high);
  // For a register that holds the upper half of a generic address, whatever the lower.
  void note_window(Term whole, Term high) { windows_[high] = whole; }

  // Each is a 64-bit phi, by the phi that is its upper half.
  [[nodiscard]] const std::multimap<Term, Term>& whole_phis() const { return whole_phis_; }

 private:
  // How sure it is that two halves belong together.
  enum class Fit : uint8_t { kNone, kSameBlock, kWeak, kStrong };
  struct Joined {
    Term whole = 0;
    Fit fit = Fit::kNone;
  };
  // The value is wide + 2^32 * rest.
  struct Parts {
    Sum wide{64};
    Sum rest;
    bool has_matched = false;
  };

  Term high(Term whole);
  Term derive_low(Term whole);
  Term derive_high(Term whole);
  Joined joined(Term low, Term high);
  Joined absorb(Term whole, Term high);
  void lift(Parts& parts);
  bool match_one(Parts& parts, Fit least);
  bool match_known(Parts& parts, Term addend, Term low);
  bool match_by_shape(Parts& parts, Term addend, Term low, Fit least);
  bool match_product(Parts& parts, Term addend);
  bool match_factor(Parts& parts, Term addend);
  bool take(Sum& rest, Term high, uint64_t factor);
  void replace(Parts& parts, Term addend, Term whole);
  Joined by_shape(Term low, Term high);
  Joined as_select(Term low, Term high);
  Joined as_phi(Term low, Term high);
  Joined as_bitwise(Term low, Term high);
  [[nodiscard]] std::optional<Term> widened(Term term) const;

  Terms& terms_;
  std::unordered_map<Term, Term> lows_;
  std::unordered_map<Term, Term> highs_;
  // For a low half, the wholes that it is known to be of, each with its high half.
  std::unordered_map<Term, std::vector<std::pair<Term, Term>>> wholes_;
  std::map<std::pair<Term, Term>, Joined> joins_;
  std::map<std::pair<Term, Term>, Joined> shapes_;
  std::map<Term, Term> windows_;
  std::multimap<Term, Term> whole_phis_;
  int depth_ = 0;
};

}  // namespace reprise::sass
