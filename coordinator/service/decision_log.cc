#include "coordinator/service/decision_log.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "checkpoint/catalog/event_log.h"
#include "common/base/files.h"

namespace reprise {
namespace {

constexpr uint64_t kMostBytes = 8 * kMiB;

std::string newer_file(const JobPaths& paths) { return paths.profile() + "/decisions.jsonl"; }
std::string older_file(const JobPaths& paths) { return newer_file(paths) + ".old"; }

std::vector<std::string> lines_of(const JobPaths& paths) {
  std::vector<std::string> lines;
  for (const std::string& path : {older_file(paths), newer_file(paths)}) {
    const Result<std::string> text = read_file(path);
    for (std::string_view rest = text ? std::string_view(*text) : ""; !rest.empty();)
      lines.emplace_back(take_line(rest));
  }
  return lines;
}

}  // namespace

Status DecisionLog::append(const LoggedDecision& decision) {
  if (!file_) {
    REPRISE_TRY(make_directories(paths_.profile()));
    file_ = REPRISE_TRY(open_file(newer_file(paths_), O_WRONLY | O_CREAT | O_APPEND));
  }
  REPRISE_TRY(write_all(file_.get(), bytes_of(format_decision(decision) + "\n")));
  if (REPRISE_TRY(size_of(file_.get())) < kMostBytes) return {};
  file_.reset();
  if (rename(newer_file(paths_).c_str(), older_file(paths_).c_str()) != 0)
    return errno_error("cannot rename " + newer_file(paths_));
  return {};
}

std::vector<LoggedDecision> read_decisions(const JobPaths& paths) {
  std::vector<LoggedDecision> decisions;
  for (const std::string& line : lines_of(paths)) {
    if (const auto decision = policy::parse_decision(line)) decisions.push_back(*decision);
  }
  return decisions;
}

std::string last_decision_json(const JobPaths& paths) {
  const std::vector<std::string> lines = lines_of(paths);
  const auto last = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
    return policy::parse_decision(line).has_value();
  });
  if (last == lines.rend()) return "null";
  nlohmann::json json = nlohmann::json::parse(*last);
  json.erase("situation");
  return json.dump();
}

}  // namespace reprise
