// Puts a geometry at the addresses of a launch's pointers, and gives the verdict.
#pragma once

#include "analysis/footprint/launch_evaluator.h"
#include "analysis/footprint/surveyor.h"

namespace reprise {

// `pointers` holds the value of each of the summary's. Reuses the memory of `judgement`.
void place(const KernelSummary& summary, const Geometry& geometry,
           std::span<const uint64_t> pointers, const AllocationMap& allocations,
           Judgement& judgement);

}  // namespace reprise
