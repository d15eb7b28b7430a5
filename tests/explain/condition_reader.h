// Reads a printed condition as a user would, for one launch. It shares no code with the printer.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

namespace reprise::explain {

struct Reading {
  bool holds = false;
  // From each pointer, the hull of the ranges that the text gives it.
  std::map<std::string, std::pair<double, double>> hulls;
  // Those that it speaks of without a range. They are taken to have an allocation to themselves.
  std::set<std::string> apart;
};

// `values` has the arguments, pointers too, and the launch's sizes. A clause that only the
// evaluator can settle does not hold. Text that is not understood throws.
Reading read_condition(const std::string& text, const std::map<std::string, double>& values);

}  // namespace reprise::explain
