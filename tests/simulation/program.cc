#include "tests/simulation/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace reprise::simulation {
namespace {

// Runs the job as it writes it, in one order for all ranks. So the job cannot deadlock by itself.
class Author {
 public:
  Author(Program& program, Dice& dice)
      : program_(program), dice_(dice), values_(program.ranks()), pending_(program.ranks()) {}

  void write() {
    for (uint32_t rank = 0; rank < program_.ranks(); ++rank) add_host_steps(rank);
    add_collective(0, false);
    for (int64_t left = dice_.between(5, 150); left > 0; --left) add_any();
    if (dice_.percent(50)) add_collective(0, false);
    for (uint32_t rank = 0; rank < program_.ranks(); ++rank) {
      synchronize(rank);
      append(rank);
      add(rank, StepKind::kExit, 0, 0);
      if (program_.is_script) add_host_steps(rank);
    }
  }

 private:
  void add_any() {
    const uint32_t rank = dice_.below(program_.ranks());
    const uint32_t peer = dice_.below(program_.ranks());
    const uint32_t communicator = dice_.below(program_.communicators.size());
    const uint32_t kernel = dice_.below(kKernels);
    const uint64_t choice = dice_.below(100);
    if (choice < 20) return add_collective(communicator, false);
    if (choice < 40) return add_collective(communicator, program_.uses_nccl);
    if (choice < 50) return synchronize(rank);
    if (choice < 60) return add_host_steps(rank);
    if (choice < 75) {
      add(peer, StepKind::kSend, rank, 0);
      return add(rank, StepKind::kReceive, peer, values_[peer]);
    }
    for (const uint32_t member : program_.communicators[communicator])
      add(member, StepKind::kLaunch, kernel, kernel);
  }

  void add_collective(uint32_t communicator, bool is_async) {
    uint64_t result = 0;
    for (const uint32_t rank : program_.communicators[communicator])
      result = stir(result, values_[rank]);
    for (const uint32_t rank : program_.communicators[communicator]) {
      if (is_async) pending_[rank] += result;
      add(rank, is_async ? StepKind::kAsyncCollective : StepKind::kCollective, communicator,
          is_async ? 0 : result);
    }
  }

  void add_host_steps(uint32_t rank) {
    for (uint64_t left = dice_.below(4); left > 0; --left)
      dice_.percent(50) ? append(rank) : add(rank, StepKind::kCompute, rank, rank);
  }

  void synchronize(uint32_t rank) {
    add(rank, StepKind::kSynchronize, 0, std::exchange(pending_[rank], 0));
  }

  void append(uint32_t rank) {
    program_.files[rank].push_back(values_[rank]);
    add(rank, StepKind::kAppend, 0, 0);
  }

  void add(uint32_t rank, StepKind kind, uint32_t operand, uint64_t result) {
    values_[rank] = stir(values_[rank], result);
    program_.steps[rank].push_back({kind, operand, values_[rank]});
  }

  Program& program_;
  Dice& dice_;
  std::vector<uint64_t> values_;
  std::vector<uint64_t> pending_;
};

}  // namespace

size_t Program::count(uint32_t rank, size_t end, StepKind kind, uint32_t operand) const {
  return std::ranges::count_if(std::span(steps[rank]).first(end), [&](const Step& step) {
    return step.kind == kind && step.operand == operand;
  });
}

Program make_program(Dice& dice) {
  const uint32_t ranks = dice.pick({1, 2, 2, 3, 3, 4, 5});
  Program program{.is_script = dice.percent(40), .uses_nccl = dice.percent(70)};
  program.steps.resize(ranks);
  program.files.resize(ranks);
  std::vector<uint32_t> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  program.communicators.push_back(all);
  for (uint64_t left = dice.below(5); left > 0; --left) {
    std::vector<uint32_t> members = all;
    for (uint64_t out = dice.below(ranks); out > 0; --out)
      members.erase(members.begin() + dice.between(0, std::ssize(members) - 1));
    program.communicators.push_back(std::move(members));
  }
  Author(program, dice).write();
  return program;
}

}  // namespace reprise::simulation
