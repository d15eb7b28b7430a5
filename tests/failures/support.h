// What parse_trace makes of a log, as text that a failed expectation shows in full.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>

#include "analysis/failures/failure_trace.h"

namespace reprise::failures {

// The seconds of the failures, as "0 60 90.5", or the error.
inline std::string outcome(std::string_view log, const TraceFlags& flags = {}) {
  const Result<FailureTrace> trace = parse_trace(log, flags);
  return trace ? fmt::format("{}", fmt::join(trace->seconds, " ")) : trace.error().text();
}

inline std::string reading(std::string_view log, const TraceFlags& flags = {}) {
  const Result<FailureTrace> trace = parse_trace(log, flags);
  return trace ? trace->reading : trace.error().text();
}

template <typename... Parts>
testing::Matcher<std::string> says(Parts... parts) {
  return testing::AllOf(testing::HasSubstr(std::string(parts))...);
}

}  // namespace reprise::failures
