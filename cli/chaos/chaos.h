// `reprise chaos`: runs a job through seeded faults, and holds each run to an undisturbed one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/failures/failure_trace.h"
#include "common/base/result.h"

namespace reprise::cli {

// As the user wrote them.
struct ChaosFlags {
  std::string ranks = "1";
  bool has_ranks = false;  // -n was given.
  std::string seed = "1";
  std::string runs;
  std::string faults;
  std::string most = "3";
  std::vector<std::string> injections;
  std::string trace;
  failures::TraceFlags reading;
  bool unprotected = false;

  std::string check;
  std::vector<std::string> ignored_lines;
  std::vector<std::string> masks;
  std::vector<std::string> ignored_files;
  std::vector<std::string> inputs;

  std::string directory = ".";
  std::string timeout;
  bool no_shrink = false;
  bool json = false;
  std::string junit;

  std::map<std::string, std::string> run_options;  // Such as --device, by name.
  bool no_probes = false;
  std::vector<std::string> command;
};

// 0 if faults fired and the job survived them all, 130 if interrupted, and else 1.
Result<int> run_chaos(const ChaosFlags& flags);

}  // namespace reprise::cli
