// What the documentation says that one call of a library does to device memory, and the footprint
// that follows from it. Nothing here knows of kernels, or calls the driver.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/footprint/launch_evaluator.h"
#include "analysis/footprint/range_set.h"

namespace reprise::interceptor::contracts {

enum class Use {
  kRead,
  kSteering,  // Read, and its values choose which bytes are written.
  kWritten,   // Every element is written, and none is read before that.
  kUpdated,   // May be read first, and may be written in any part.
  kScratch,   // Holds nothing of value before the call or after it.
};

// One dimension of an operand, in elements.
struct Axis {
  int64_t count = 1;
  int64_t stride = 0;
};

struct Operand {
  std::string_view name;
  Use use;
  Box box;
  bool is_exact = true;        // Every byte of the box belongs to an element.
  bool is_open_ended = false;  // It may reach to the end of its allocation.

  bool operator==(const Operand&) const = default;
};

class Contract {
 public:
  // For a call that is not understood.
  static Contract none();
  [[nodiscard]] bool exists() const { return exists_; }
  // Without this condition there is no contract.
  void require(bool condition) { exists_ &= condition; }

  // `name` must live as long as the process. A null pointer, an empty or negative shape, an element
  // of no size and an output with a stride of 0 each leave no contract.
  void add(std::string_view name, Use use, const void* start, uint64_t element_bytes,
           std::vector<Axis> axes = {});
  // Does nothing for a null pointer or no bytes.
  void add_if_given(std::string_view name, Use use, const void* start, uint64_t size_bytes);
  // Of a layout that is not documented.
  void add_open_ended(std::string_view name, Use use, const void* start);
  [[nodiscard]] const std::vector<Operand>& operands() const { return operands_; }

  bool deterministic = true;

 private:
  bool exists_ = true;
  std::vector<Operand> operands_;
};

// A contract, held against the allocations.
struct Terms {
  Judgement judgement;   // Of the whole call. Its may_write includes the scratch.
  RangeSet allocations;  // Those that hold an operand.
  std::vector<Box> scratch;
  uint64_t scratch_bytes = 0;
  bool is_tight = true;  // All that it may write is scratch, is read first or is certainly written.
};

// Empty unless there is a contract and each operand lies inside one allocation. `call` must live as
// long as the result.
[[nodiscard]] std::optional<Terms> terms_of(const Contract& contract, std::string_view call,
                                            const AllocationMap& allocations);

// For an output that is blended as `beta * output`. It is not read only if `beta` is known to be 0.
[[nodiscard]] Use blended_by(const void* host_beta, uint64_t beta_bytes);

}  // namespace reprise::interceptor::contracts
