// Turns a kernel's summary and one launch's arguments into a footprint and a verdict.
//
// A launch is kUnknown exactly when its footprint is not bounded. Recent judgements are
// remembered. All memory is taken at construction: judge() allocates nothing. Not thread-safe.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/footprint/allocation_map.h"
#include "analysis/footprint/footprint.h"
#include "analysis/footprint/kernel_summary.h"
#include "analysis/footprint/launch_shape.h"

namespace reprise {

enum class Verdict { kIdempotent, kNotIdempotent, kUnknown };

// "idempotent", "not_idempotent" or "unknown".
[[nodiscard]] std::string_view name_of(Verdict verdict);

struct Judgement {
  Footprint footprint;
  Verdict verdict = Verdict::kUnknown;
  // Pieces of the reason. They live as long as the evaluator.
  std::array<std::string_view, 4> reason_parts;

  // One sentence for the user, naming the argument or instruction at fault.
  [[nodiscard]] std::string reason() const;
};

class LaunchEvaluator {
 public:
  explicit LaunchEvaluator(KernelSummary summary);
  LaunchEvaluator(LaunchEvaluator&&) noexcept;
  LaunchEvaluator& operator=(LaunchEvaluator&&) noexcept;
  ~LaunchEvaluator();

  // The module variables that the kernel uses by name.
  [[nodiscard]] const std::vector<std::string>& symbols() const;
  // Says where one of them lies; it is then an allocation of its own. Other names are ignored.
  // Until then a launch that may touch it is unknown.
  void bind(std::string_view symbol, DeviceRange where);

  // Arguments lie at the offsets that cuFuncGetParamInfo gives; padding is never looked at.
  // The result is valid until the next call.
  const Judgement& judge(const LaunchShape& shape, ByteView packed_arguments,
                         const AllocationMap& allocations);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reprise
