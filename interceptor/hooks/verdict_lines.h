// The lines that `--verdicts` asks for: a JSON object for each launch.
#pragma once

#include <string_view>

#include "analysis/footprint/launch_evaluator.h"
#include "interceptor/attachment.h"

namespace reprise::interceptor::hooks {

struct LaunchReport {
  std::string_view kernel;
  const Judgement& judgement;
  std::string_view call = {};  // Of a library, if the launch is part of one.
  bool is_verified = false;
};

// Before the launch is counted. Ends the job if the line cannot be written.
void write_verdict(const Attachment& attachment, const LaunchReport& report, bool is_checked);

}  // namespace reprise::interceptor::hooks
