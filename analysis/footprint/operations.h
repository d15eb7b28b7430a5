// What the typed operations of a summary give for forms. A result holds every value that the
// device could compute at any point of the space.
#pragma once

#include "analysis/footprint/form.h"

namespace reprise::expression {

// For the operations of two operands, other than kAdd and kMultiply.
[[nodiscard]] Form apply(const Space& space, const Node& node, const Form& left, const Form& right);

// For the kCount operations. A count that wrap-around could upset may be anything.
[[nodiscard]] Form count(const Space& space, const Node& node, const Form& start, const Form& step,
                         const Form& bound);

}  // namespace reprise::expression
