#include "coordinator/probes/probe_cache.h"

#include <fmt/core.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "common/base/files.h"
#include "common/base/user_cache.h"

namespace reprise {
namespace {

constexpr std::time_t kFailureLifeSeconds = 3600;

}  // namespace

ProbeCache::ProbeCache(const std::string& key) : key_(key), folder_(user_cache_folder()) {
  if (!folder_.empty()) folder_ += fmt::format("/probes/{:016x}", std::hash<std::string>()(key));
}

std::optional<Finding> ProbeCache::find(const std::string& name) const try {
  const Result<std::string> text = folder_.empty() ? Error{} : read_file(folder_ + "/" + name);
  if (!text) return std::nullopt;
  const auto json = nlohmann::json::parse(*text);
  Finding finding{name, json.at("grade"), json.at("text"), json.at("remedy")};
  const std::time_t age_seconds = std::time(nullptr) - json.at("time").get<std::time_t>();
  const bool stale = finding.grade != Grade::kPass && age_seconds > kFailureLifeSeconds;
  if (json.at("key") != key_ || stale) return std::nullopt;
  return finding;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void ProbeCache::keep(const std::string& name, const Finding& finding) const {
  if (folder_.empty() || !make_directories(folder_)) return;
  const nlohmann::json json{{"key", key_},
                            {"time", std::time(nullptr)},
                            {"grade", finding.grade},
                            {"text", finding.text},
                            {"remedy", finding.remedy}};
  (void)publish_file(folder_ + "/" + name,
                     bytes_of(json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
}

}  // namespace reprise
