// Estimates a launch's floating-point operations, from a sample of its threads and iterations.
//
// A branch that data decides counts as taken. Not thread-safe.
#pragma once

#include <map>
#include <vector>

#include "analysis/footprint/kernel_summary.h"
#include "analysis/footprint/launch_shape.h"

namespace reprise {

class OperationCounter {
 public:
  OperationCounter() = default;
  explicit OperationCounter(Arithmetic arithmetic);

  // Negative if it is unknown, as when data ends a loop.
  [[nodiscard]] double count(const LaunchShape& shape, ByteView packed_arguments);

 private:
  [[nodiscard]] double estimate(const LaunchShape& shape, ByteView arguments) const;

  Arithmetic arithmetic_;
  std::vector<expression::Node> arguments_;
  std::map<std::string, double> known_;  // By the sizes and arguments that counts depend on.
};

}  // namespace reprise
