#include "coordinator/policy/logged_decision.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace reprise::policy {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hazard, rate, mean_rate, recent_rate, since_seconds, burstiness,
                                   failures, shares)

void to_json(nlohmann::json& json, const CutCost& cost) {
  json = {cost.stall_seconds, cost.commit_seconds, cost.restore_seconds};
}

void from_json(const nlohmann::json& json, CutCost& cost) {
  cost = {json.at(0), json.at(1), json.at(2)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Candidate, wait_seconds, cost)

// JSON has no infinity.
void to_json(nlohmann::json& json, const Standing& standing) {
  json = {{"at_risk_seconds", standing.at_risk_seconds},
          {"restore_seconds", standing.restore_seconds}};
  if (standing.deadline_seconds != kNever) json["deadline_seconds"] = standing.deadline_seconds;
}

void from_json(const nlohmann::json& json, Standing& standing) {
  standing = {json.at("at_risk_seconds"), json.at("restore_seconds"),
              json.value("deadline_seconds", kNever)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Situation, standing, hazard, offered, usual, surcharge_seconds,
                                   here, window_seconds, ahead, then)

namespace {

using nlohmann::json;

constexpr ByAction<const char*> kActionNames{"local", "partner", "job", "go_on"};

std::optional<size_t> index_in(const auto& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

}  // namespace

std::string format_decision(const LoggedDecision& logged) {
  const Decision& decision = logged.decision;
  json line{{"time", logged.unix_seconds},
            {"epoch", logged.epoch},
            {"action", kActionNames.at(decision.action)},
            {"policy", kRuleNames.at(static_cast<size_t>(decision.rule))},
            {"cause", kCauseNames.at(static_cast<size_t>(decision.cause))},
            {"reason", reason_for(decision, logged.situation)}};
  if (decision.action != kGoOn) line["checkpoint"] = logged.cut;
  if (decision.cause != Cause::kMeasure) line["situation"] = logged.situation;
  return line.dump();
}

std::optional<LoggedDecision> parse_decision(std::string_view line) try {
  const json fields = json::parse(line);
  const auto action = index_in(kActionNames, fields.at("action"));
  const auto rule = index_in(kRuleNames, fields.at("policy"));
  const auto cause = index_in(kCauseNames, fields.at("cause"));
  if (!action || !rule || !cause || !fields.at("reason").is_string()) return std::nullopt;
  LoggedDecision logged{
      fields.at("time"),
      fields.at("epoch"),
      fields.value("checkpoint", uint64_t{0}),
      {.action = *action, .rule = static_cast<Rule>(*rule), .cause = static_cast<Cause>(*cause)}};
  if (logged.decision.cause != Cause::kMeasure) fields.at("situation").get_to(logged.situation);
  return logged;
} catch (const json::exception&) {
  return std::nullopt;
}

std::string describe(const LoggedDecision& logged) {
  return fmt::format("{}: {}", kRuleNames.at(static_cast<size_t>(logged.decision.rule)),
                     reason_for(logged.decision, logged.situation));
}

}  // namespace reprise::policy
