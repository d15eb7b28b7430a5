// The operations that stay on the device and can be run again, and the footprints of those that are
// not launches.
#pragma once

#include <variant>

#include "analysis/footprint/launch_evaluator.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor {

struct LaunchOperation {
  CUfunction function;
  LaunchShape shape;
  unsigned shared_bytes;
  unsigned attributes = 0;  // So many CUlaunchAttributes come before its arguments.
};

struct GraphOperation {
  CUgraphExec instance;
};

struct FillOperation {
  CUdeviceptr to;
  uint32_t value;
  uint32_t element_bytes;
  size_t count;  // In a row.
  size_t rows = 1;
  size_t pitch_bytes = 0;
};

struct CopyOperation {
  CUdeviceptr to;
  CUdeviceptr from;
  size_t size_bytes;
};

// Its arguments are a CUDA_MEMCPY3D, which is too large to stand in every entry of a log.
struct PitchedCopyOperation {};

// All that one call of a library issued. Its arguments are made by append_part().
struct CallOperation {};

struct Operation {
  std::variant<LaunchOperation, GraphOperation, FillOperation, CopyOperation, PitchedCopyOperation,
               CallOperation>
      what;
  ByteView arguments;  // Of a launch, packed.

  // Whether it is one of the launches that a job counts.
  [[nodiscard]] bool is_launch() const {
    return std::holds_alternative<LaunchOperation>(what) ||
           std::holds_alternative<GraphOperation>(what);
  }
};

CUresult enqueue(const Operation& operation, CUstream stream);

void append_part(const Operation& part, Bytes& call_arguments);
// The launch with those of the attributes that a replay needs, kept in `storage`. Empty if one of
// them cannot be given again.
[[nodiscard]] std::optional<Operation> with_attributes(
    LaunchOperation launch, ByteView arguments, std::span<const CUlaunchAttribute> attributes,
    Bytes& storage);

[[nodiscard]] CUDA_MEMCPY3D in_three_dimensions(const CUDA_MEMCPY2D& copy);
inline CUDA_MEMCPY3D in_three_dimensions(const CUDA_MEMCPY3D& copy) { return copy; }

// These set `footprint`, reusing its memory. It is bounded if each side lies inside an allocation.
void trace(const FillOperation& fill, const AllocationMap& allocations, Footprint& footprint);
void trace(const CopyOperation& copy, const AllocationMap& allocations, Footprint& footprint);
void trace(const CUDA_MEMCPY3D& copy, const AllocationMap& allocations, Footprint& footprint);

}  // namespace reprise::interceptor
