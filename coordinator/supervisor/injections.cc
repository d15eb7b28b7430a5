#include "coordinator/supervisor/injections.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/protocol/machines/coordinator_machine.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise {
namespace {

using coordinator::Phase;
using Fields = std::map<std::string, std::string>;

// In the order of kFaultPhases.
constexpr std::array kPhases{Phase::kConverging,  Phase::kParking, Phase::kSnapshotting,
                             Phase::kJournalling, Phase::kSaving,  Phase::kCommitting,
                             Phase::kResuming,    Phase::kHalting, Phase::kPreparing,
                             Phase::kStarting};
constexpr std::array kKeys{"rank", "launch", "after", "phase", "count", "verified"};

Error malformed() {
  return {"not a fault",
          "write KIND:rank=R,launch=K, KIND:rank=R,after=2s or KIND:rank=R,phase=saving,count=2"};
}

Result<size_t> index_in(const auto& names, std::string_view name, const char* what) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  return Error{fmt::format("this version has no {} `{}`", what, name),
               fmt::format("use one of {}", fmt::join(names, ", "))};
}

Result<Fields> fields_of(const std::string& text) {
  Fields fields;
  for (size_t at = text.find(':'); at != std::string::npos;) {
    const size_t next = text.find(',', at + 1);
    const std::string field = text.substr(at + 1, next - at - 1);
    const size_t equals = field.find('=');
    const std::string key = field.substr(0, equals);
    if (equals == std::string::npos || std::ranges::count(kKeys, key) == 0 ||
        !fields.emplace(key, field.substr(equals + 1)).second) {
      return malformed();
    }
    at = next;
  }
  if (fields.count("launch") + fields.count("after") + fields.count("phase") != 1 ||
      fields.count("count") > fields.count("phase")) {
    return malformed();
  }
  return fields;
}

Result<uint64_t> number_in(const Fields& fields, const char* key, uint64_t least) {
  if (!fields.contains(key)) return least;
  const Result<uint64_t> number = parse_number(key, fields.at(key), least, UINT64_MAX);
  return number ? number : malformed();
}

Result<msg::PlannedInjection> parse_injection(const std::string& text, uint32_t ranks) {
  msg::PlannedInjection injection;
  injection.kind = static_cast<msg::InjectionKind>(
      REPRISE_TRY(index_in(kFaultKinds, text.substr(0, text.find(':')), "fault of the kind")));
  const Fields fields = REPRISE_TRY(fields_of(text));
  const uint64_t rank = REPRISE_TRY(number_in(fields, "rank", 0));
  if (rank >= ranks) {
    return Error{fmt::format("the job has no rank {}", rank),
                 fmt::format("name one from 0 to {}", ranks - 1)};
  }
  injection.rank = static_cast<uint32_t>(rank);
  injection.launch = REPRISE_TRY(number_in(fields, "launch", 0));
  injection.count = REPRISE_TRY(number_in(fields, "count", 1));
  injection.timed = !fields.contains("launch");
  if (fields.contains("after"))
    injection.after_nanoseconds = REPRISE_TRY(parse_duration(fields.at("after"))).count();
  if (fields.contains("phase"))
    injection.phase =
        name_of(kPhases.at(REPRISE_TRY(index_in(kFaultPhases, fields.at("phase"), "phase"))));
  injection.awaits_check = fields.contains("verified");
  if (injection.awaits_check &&
      (fields.at("verified") != "yes" || injection.kind != msg::InjectionKind::kCorrupt))
    return Error{"only a corruption can wait to be verified",
                 "write corrupt:launch=K,verified=yes"};
  return injection;
}

}  // namespace

Result<std::vector<msg::PlannedInjection>> parse_injections(const std::vector<std::string>& texts,
                                                            uint32_t ranks) {
  std::vector<msg::PlannedInjection> injections;
  std::map<std::string, int> occurrences;
  for (const std::string& text : texts) {
    Result<msg::PlannedInjection> injection = parse_injection(text, ranks);
    if (!injection) return injection.error().within("--inject " + text);
    const int occurrence = ++occurrences[text];
    injection->name = occurrence == 1 ? text : fmt::format("{} #{}", text, occurrence);
    injections.push_back(injection.take());
  }
  return injections;
}

}  // namespace reprise
