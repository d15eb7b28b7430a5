// Lays a job's spans out in lanes. Within one, bars are in order, and nest or are disjoint.
#pragma once

#include "cli/report/job_profile.h"

namespace reprise::cli {

struct Bar {
  profile::Interval time;
  uint32_t name;  // An index into Lanes::names.
  uint32_t depth = 0;
  const msg::Span* span = nullptr;  // Null for a step, and for what the coordinator did.
};

struct Lane {
  std::optional<uint32_t> rank;  // Empty for the job's.
  std::string name;
  std::vector<Bar> bars;
};

struct Lanes {
  static Lanes of(const JobProfile& job);

  std::vector<std::string> names;  // As JSON strings.
  std::vector<Lane> lanes;
};

[[nodiscard]] const char* category_of(const Bar& bar);

}  // namespace reprise::cli
