#include "coordinator/probes/probe_cache.h"

#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <vector>

#include "common/base/files.h"

namespace reprise {
namespace {

constexpr std::time_t kFailureLifeSeconds = 3600;

// Another user must not be able to tell us that a path is safe.
bool is_own_folder(const std::string& path) {
  struct stat info{};
  return make_directories(path) && lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
         info.st_uid == geteuid() && (info.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         access(path.c_str(), W_OK) == 0;
}

std::string find_root() {
  std::vector<std::string> candidates;
  const passwd* user = getpwuid(geteuid());
  const char* home = std::getenv("HOME");
  if (home == nullptr && user != nullptr) home = user->pw_dir;
  if (const char* cache = std::getenv("XDG_CACHE_HOME"))
    candidates.push_back(cache + std::string("/reprise"));
  if (home != nullptr && access(home, W_OK) == 0)
    candidates.push_back(home + std::string("/.cache/reprise"));
  candidates.push_back(fmt::format("/tmp/reprise-cache-{}", geteuid()));
  for (const std::string& path : candidates) {
    if (path.starts_with('/') && is_own_folder(path)) return path;
  }
  return {};
}

}  // namespace

ProbeCache::ProbeCache(const std::string& key) : key_(key), folder_(find_root()) {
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
