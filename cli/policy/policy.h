// `reprise policy`: trains placement policies, and compares them on a trace of failures.
#pragma once

#include <string>
#include <vector>

#include "analysis/failures/failure_trace.h"
#include "common/base/result.h"

namespace reprise::cli {

struct TrainFlags {
  std::string file = "reprise.policy";
  std::vector<std::string> directories;
  std::string seed = "1";
  std::string rounds;
  bool json = false;
};

struct EvalFlags {
  std::string trace;
  failures::TraceFlags reading;
  std::string directory;  // Empty: the reference job.
  std::string policy;
  std::string mtbf;
  std::string restart;
  std::string node_loss;
  std::string seed = "1";
  std::string plot;
  bool json = false;
};

Result<failures::FailureTrace> read_trace(const std::string& path,
                                          const failures::TraceFlags& reading);

Result<int> train_policy(const TrainFlags& flags);
Result<int> evaluate_policies(const EvalFlags& flags);

}  // namespace reprise::cli
