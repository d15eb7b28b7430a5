#include "cli/needs.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "checkpoint/process/code_files.h"
#include "checkpoint/store/store.h"
#include "coordinator/supervisor/job_directory.h"
#include "coordinator/supervisor/job_runtime.h"

namespace reprise::cli {
namespace {

using Json = nlohmann::ordered_json;

const char* name_of(CodeFiles::State state) {
  if (state == CodeFiles::State::kSame) return "same";
  return state == CodeFiles::State::kChanged ? "changed" : "missing";
}

Json files_of(const msg::Manifest& manifest) {
  std::set<std::pair<std::string, std::string>> seen;
  CodeFiles here;
  Json files = Json::array();
  for (const msg::RankImage& image : manifest.ranks) {
    for (const msg::CodeFile& file : image.code) {
      if (!seen.emplace(file.path, file.identity).second) continue;
      files.push_back({{"path", file.path},
                       {"size_bytes", file.size_bytes},
                       {"hash", file.identity},
                       {"here", name_of(here.state_of(file))}});
    }
  }
  return files;
}

void print_needs(const Json& needs, const JobIdentity& job) {
  const auto line = [](const char* label, const std::string& text) {
    fmt::print("{:<11}{}\n", label, text.empty() ? "not recorded" : text);
  };
  line("checkpoint", needs["checkpoint"].dump());
  line("directory", job.directory);
  line("driver", job.origin.driver);
  line("devices", fmt::format("{}", fmt::join(job.origin.device_names, ", ")));
  const Json& build = needs["reprise"];
  line("reprise", build.is_null() ? "the build that made it, to stay where it was"
                                  : fmt::format("{} ({}) or later", build.value("version", ""),
                                                build.value("commit", "")));
  if (needs["files"].empty()) line("files", "");
  for (const Json& file : needs["files"]) {
    const std::string here = file["here"];
    line("file", file.value("path", "") + (here == "same" ? "" : ": " + here + " on this host"));
  }
}

}  // namespace

Result<int> list_needs(const VerbFlags& flags) {
  const JobIdentity job = REPRISE_TRY(read_job_identity(flags.directory));
  const JobPaths paths(flags.directory);
  const Store store(paths.store());
  const std::vector<uint64_t> ids = REPRISE_TRY(store.list());
  if (ids.empty()) {
    return Error{flags.directory + " holds no checkpoint",
                 "take one with `reprise checkpoint` while the job runs"};
  }
  const msg::Manifest manifest = REPRISE_TRY(store.read(ids.back()));
  Json needs{{"checkpoint", ids.back()},    {"directory", job.directory},
             {"driver", job.origin.driver}, {"devices", job.origin.device_names},
             {"reprise", nullptr},          {"files", files_of(manifest)}};
  if (const std::optional<JobRuntime> runtime = REPRISE_TRY(JobRuntime::read(paths)))
    needs["reprise"] = {{"version", runtime->version}, {"commit", runtime->commit}};
  if (flags.json) {
    fmt::print("{}\n", needs.dump(2, ' ', false, Json::error_handler_t::replace));
  } else {
    print_needs(needs, job);
  }
  const auto is_same = [](const Json& file) { return file["here"] == "same"; };
  return std::all_of(needs["files"].begin(), needs["files"].end(), is_same) ? 0 : 1;
}

}  // namespace reprise::cli
