// A random job, with the value that each rank has after each step of an undisturbed run.
//
// Every step stirs that value, so one that is skipped, repeated or wrongly matched shows at once.
#pragma once

#include "common/protocol/counted_call.h"
#include "tests/simulation/scheduler.h"

namespace reprise::simulation {

enum class StepKind {
  kCompute,  // On the host, unseen by the interceptor, as is the next.
  kAppend,   // The value, to the rank's file.
  kLaunch,
  kCollective,
  kAsyncCollective,
  kSynchronize,  // Takes the results of those.
  kSend,
  kReceive,
  kExit,  // Of the process that uses CUDA. A script may go on after it.
};

struct Step {
  StepKind kind;
  uint32_t operand = 0;  // A kernel, a communicator or a peer.
  uint64_t expected = 0;
};

struct Program {
  [[nodiscard]] uint32_t ranks() const { return steps.size(); }
  // Among the steps of `rank` before `end`.
  [[nodiscard]] size_t count(uint32_t rank, size_t end, StepKind kind, uint32_t operand) const;

  std::vector<std::vector<Step>> steps;              // By rank.
  std::vector<std::vector<uint32_t>> communicators;  // Their members. The first has all ranks.
  std::vector<std::vector<uint64_t>> files;          // By rank, at the end.
  bool is_script = false;
  bool uses_nccl = false;
};

constexpr uint32_t kKernels = 3;

constexpr uint64_t stir(uint64_t value, uint64_t more) { return derive_key(value, more); }

Program make_program(Dice& dice);

}  // namespace reprise::simulation
