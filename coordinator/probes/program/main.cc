// reprise-probe EXPERIMENT: prints what it saw and exits 0, or says why not on stderr and exits 1.
#include <cstdio>
#include <map>

#include "common/base/log.h"
#include "coordinator/probes/program/experiments.h"

int main(int argc, char** argv) {
  using namespace reprise::probe;
  const std::map<std::string, Outcome (*)()> experiments = {
      {"describe", describe},
      {"ceilings", measure_ceilings},
      {"driver_memory", cycle_with_device_memory},
      {"pinned_memory", cycle_with_pinned_memory},
      {"memory_pools", cycle_with_pool},
      {"graphs", cycle_with_graph},
      {"second_context", open_second_context},
      {"agent_memory", [] { return cycle_with_agent_memory(2'000'000); }},
      {"much_agent_memory", [] { return cycle_with_agent_memory(20'000'000'000); }},
      {"memory_after_fault", read_after_fault},
      {"job", job},
      {"job_with_forked_child", job_with_forked_child},
      {"job_with_nccl", job_with_nccl}};
  if (argc != 2 || !experiments.contains(argv[1])) {
    reprise::say("this program is a part of `reprise doctor`; run that instead");
    return 1;
  }
  const Outcome outcome = experiments.at(argv[1])();
  if (outcome) {
    std::puts(outcome->c_str());
  } else {
    reprise::say_line(outcome.error().text());
  }
  return outcome ? 0 : 1;
}
