// What `reprise run` is asked to do, and how the values of its flags are read.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/protocol/plan.h"

namespace reprise {

inline constexpr const char* kDefaultJobDirectory = "./reprise-job";

// What makes a run one of those of `reprise profile`.
struct Levelled {
  msg::ProfileMode mode{};
  bool cupti = false;
  std::chrono::nanoseconds limit{};
};

// As the user wrote them.
struct RunFlags {
  std::string ranks = "1";
  std::string directory = kDefaultJobDirectory;
  std::string every;
  std::string policy;
  std::string mtbf;
  std::string max_loss;
  std::string deadline;
  std::string device = "auto";
  std::string save = "auto";
  std::string analysis = "auto";
  std::string undo_bytes = "256MiB";
  std::string profile = "sampled";
  std::string recipes = "auto";
  std::string share = "auto";
  std::string cut = "auto";
  std::string keep = "2";
  std::string local_directory;
  std::string tier = "auto";
  std::string staging_bytes = "auto";
  std::string verify_launches = "0";
  std::string check_footprints = "0";
  std::string hosts;
  std::string launcher = "auto";
  std::string address;
  std::string node_timeout = "60s";
  std::string hang_timeout = "auto";
  std::string grace;
  std::string max_restarts;
  std::string hook_command;
  std::string metrics_file;
  std::string summary_file;
  std::string verdicts_file;
  std::vector<std::string> injections;
  bool has_ranks = false;  // -n was given.
  bool fresh = false;
  bool unprotected = false;
  bool no_recovery = false;
  bool no_probes = false;
  std::vector<std::string> command;
  std::optional<Levelled> levelled;
};

// Checks every value, and gives as much of the plan as follows from the flags alone.
Result<msg::Plan> plan_from(const RunFlags& flags);

Status check_device_flag(const std::string& value);
Result<std::chrono::nanoseconds> parse_duration(std::string_view text);
// The same, above zero, with errors that name the flag.
Result<std::chrono::nanoseconds> parse_period(const char* flag, const std::string& text);
Result<uint64_t> parse_number(const char* flag, const std::string& text, uint64_t least,
                              uint64_t most);
Result<uint32_t> parse_keep(const std::string& value);
Result<uint64_t> parse_size(std::string_view text);

}  // namespace reprise
