#include "cli/verbs.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "checkpoint/catalog/catalog.h"
#include "checkpoint/catalog/collect_job.h"
#include "checkpoint/catalog/event_log.h"
#include "checkpoint/catalog/metrics.h"
#include "checkpoint/process/file_displaced.h"
#include "cli/coordinator_calls.h"
#include "cli/needs.h"
#include "common/base/clock.h"
#include "common/base/progress.h"
#include "common/protocol/job_paths.h"
#include "common/protocol/rpc/coordinator_address.h"
#include "coordinator/service/decision_log.h"
#include "coordinator/supervisor/job_directory.h"
#include "coordinator/supervisor/job_runtime.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::chrono::seconds kRunLimit{120};

Status await(const char* what, const std::function<bool()>& done) {
  for (const Deadline deadline = Clock::now() + kRunLimit; !done();) {
    if (Clock::now() >= deadline) {
      return Error{fmt::format("the job did not {} within {} s", what, kRunLimit.count())};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return {};
}

bool has_coordinator(const std::string& directory) {
  return access(coordinator_address_file(directory).c_str(), F_OK) == 0;
}

// A job that has only just been started cannot be asked anything yet.
Status await_start(const std::string& directory) {
  return await("start", [&] { return !job_is_running(directory) || has_coordinator(directory); });
}

void print_json(const Json& json, int indent = 2) {
  fmt::print("{}\n", json.dump(indent, ' ', false, Json::error_handler_t::replace));
}

std::string time_text(double unix_seconds) {
  return fmt::format("{:%F %T}", fmt::localtime(static_cast<std::time_t>(unix_seconds)));
}

uint64_t number(const Json& object, const char* key) { return object.at(key); }

Result<Json> describe(const std::string& directory) {
  const JobIdentity job = REPRISE_TRY(read_job_identity(directory));
  Json json{{"directory", job.directory},
            {"command", job.command},
            {"ranks", job.ranks},
            {"device", job.device}};
  const bool running = job_is_running(directory);
  const Result<std::string> answer = running ? ask_description(directory) : Error{};
  if (answer) {
    const Json live = Json::parse(*answer);
    json.update(live.at("job"));
    json["phase"] = live.at("phase");
    json["progress"] = live.at("ranks");
  } else {
    // Between two launches there is no coordinator to ask, but the next will want the index.
    // Nor may we leave files there that the job's owner cannot change.
    struct stat info{};
    const bool on_disk =
        !running && stat(directory.c_str(), &info) == 0 && info.st_uid == geteuid();
    json.update(Json::parse(REPRISE_TRY(Catalog(directory, on_disk).describe())));
    if (running) json["phase"] = has_coordinator(directory) ? "not answering" : "launching";
  }
  if (running) json["state"] = "running";
  json["last_decision"] = Json::parse(last_decision_json(JobPaths(directory)));
  return json;
}

void print_status(const Json& json) {
  const Json& summary = json.at("summary");
  const Json& recoveries = summary.at("recoveries");
  const Json& kept = json.at("checkpoints");
  std::string state = json.at("state");
  if (json.contains("phase")) {
    if (json["phase"] != "running") state += ": " + json["phase"].get<std::string>();
  } else if (const Json& end = json.at("last_end"); !end.is_null()) {
    state += fmt::format(", with status {}", number(end, "status"));
    if (const std::string text = end.at("text"); !text.empty()) state += ": " + text;
  }
  fmt::print("command      {}\n",
             fmt::join(json.at("command").get<std::vector<std::string>>(), " "));
  fmt::print("ranks        {} on the {} device\n", number(json, "ranks"), json.value("device", ""));
  fmt::print("state        {}\n", state);
  fmt::print(
      "checkpoints  {} committed, {} abandoned{}\n", number(summary["checkpoints"], "committed"),
      number(summary["checkpoints"], "abandoned"),
      kept.empty() ? "" : fmt::format("; the newest is {}", number(kept.back(), "checkpoint")));
  fmt::print("recoveries   {} re-execute, {} rollback, {} relaunch\n",
             number(recoveries, "reexecute"), number(recoveries, "rollback"),
             number(recoveries, "relaunch"));
  const Json corruptions = summary.value("/verification/corruptions"_json_pointer, Json::object());
  for (const auto& [gpu, count] : corruptions.items())
    fmt::print("corruption   {} time(s) on GPU {}\n", count.get<uint64_t>(), gpu);
  if (const Json& decision = json.at("last_decision"); !decision.is_null()) {
    const std::string action = decision.at("action");
    fmt::print("decision     {}, by {} at {}: {}\n",
               action == "go_on" ? "go on" : "checkpoint to " + action,
               decision.value("policy", ""), time_text(decision.at("time")),
               decision.value("reason", ""));
  }
  if (!json.contains("progress")) {
    fmt::print("launches     {}\n", number(summary["launches"], "total"));
  }
  for (const Json& rank : json.value("progress", Json::array())) {
    if (number(rank, "launches") + rank.value("steps", 0UL) == 0) {
      fmt::print("rank {:<7} has launched no kernel\n", number(rank, "rank"));
      continue;
    }
    fmt::print(
        "rank {:<7} {}{} launches, {} in its open region\n", number(rank, "rank"),
        rank.value("steps", 0UL) == 0 ? "" : fmt::format("{} steps, ", number(rank, "steps")),
        number(rank, "launches"), number(rank, "region_launches"));
  }
}

void print_metrics(const Json& json, JobHistory history) {
  if (json.contains("progress")) history.launches.total = 0;
  for (const Json& rank : json.value("progress", Json::array()))
    history.launches.total += number(rank, "launches");
  fmt::print("{}", format_metrics(history, json.at("directory"), json.at("state") == "running",
                                  seconds_of(unix_nanoseconds())));
}

// Until the job no longer runs.
Result<int> watch(const VerbFlags& flags) {
  const auto period =
      REPRISE_TRY(parse_period("--watch", flags.watch->empty() ? "2s" : *flags.watch));
  for (;; std::this_thread::sleep_for(period)) {
    const Json json = REPRISE_TRY(describe(flags.directory));
    const bool running = json.at("state") == "running";
    if (flags.json) {
      print_json(json, -1);
    } else if (isatty(STDOUT_FILENO) != 0) {
      fmt::print("\033[H\033[J");
      print_status(json);
    } else {
      print_status(json);
      if (running) fmt::print("\n");
    }
    if (!running || std::fflush(stdout) != 0) return 0;
  }
}

void print_checkpoints(const Json& checkpoints) {
  constexpr const char* kRow =
      "{:>10}  {:<19}  {:>9}  {:>10} = {:>10} + {:>10} + {:>10} + {:>11}  {:>10}  {:>10}  {:>8}  "
      "{}\n";
  fmt::print(kRow, "CHECKPOINT", "TIME", "LAUNCHES", "DEVICE", "STORED", "UNCHANGED", "SHARED",
             "REGENERABLE", "HOST", "WRITTEN", "STALL", "TIER");
  for (const Json& row : checkpoints) {
    if (row.contains("damage")) {
      fmt::print("{:>10}  {}\n", number(row, "checkpoint"), row.value("damage", ""));
      continue;
    }
    const auto size = [&](const char* key) { return size_text(row.value(key, uint64_t{0})); };
    fmt::print(kRow, number(row, "checkpoint"), time_text(row.at("time")), number(row, "launches"),
               size("device_allocated"), size("device_stored"), size("device_unchanged"),
               size("device_shared"), size("device_regenerable"), size("host_image"),
               size("packed"), fmt::format("{:.3f} s", row.value("stall_seconds", 0.0)),
               row.value("tier", "job"));
  }
}

// A running job collects old checkpoints, and one that goes while it is read looks damaged.
Result<Verified> verify_settled(const Store& store) {
  for (int attempt = 1;; ++attempt) {
    Verified verified = REPRISE_TRY(store.verify());
    const std::vector<uint64_t> listed = REPRISE_TRY(store.list());
    if (verified.damage.empty() || listed == verified.checkpoints || attempt == 3) return verified;
  }
}

// What a restore needs beside the store. `paths` may be those of a copy of the job.
void verify_surroundings(const JobIdentity& job, const JobPaths& paths, Verified& verified) {
  if (verified.checkpoints.empty()) return;
  if (access(paths.file_journal().c_str(), F_OK) != 0) {
    verified.damage.push_back({paths.file_journal(), "it is missing", verified.checkpoints});
  }
  if (const Result<std::optional<JobRuntime>> runtime = JobRuntime::read(paths); !runtime)
    verified.damage.push_back({paths.runtime(), runtime.error().text(), verified.checkpoints});
  std::map<std::string, std::vector<uint64_t>> lacking;
  for (const uint64_t id : verified.checkpoints) {
    const Result<msg::Manifest> manifest = Store(paths.store()).read(id);
    if (!manifest) continue;
    for (const std::string& path :
         lacking_in(paths.runtime(), runtime_mapped_by(*manifest, JobPaths(job.directory))))
      lacking[path].push_back(id);
    const auto check = [&](const std::string& path, uint64_t size_bytes) {
      struct stat info{};
      stat(path.c_str(), &info);
      if (std::cmp_less(info.st_size, size_bytes))
        verified.damage.push_back({path, "it has lost bytes", {id}});
    };
    for (uint32_t rank = 0; rank < manifest->ranks.size(); ++rank) {
      check(paths.stdout_file(rank), manifest->ranks[rank].output.stdout_bytes);
      check(paths.stderr_file(rank), manifest->ranks[rank].output.stderr_bytes);
      check(paths.verdict_file(rank), manifest->ranks[rank].output.verdict_bytes);
    }
  }
  for (const auto& [path, ids] : lacking)
    verified.damage.push_back({path, "it is missing or has changed", ids});
}

Status check_collectable(const std::string& directory, bool removes_checkpoints) {
  const JobIdentity job = REPRISE_TRY(read_job_identity(directory));
  REPRISE_TRY(check_job_is_private(directory));
  const Store store(JobPaths(directory).store());
  const StoreLayout layout(real_file_system(), JobPaths(directory).store());
  std::error_code error;
  if (layout.pack_folders().size() > 1 &&
      !std::filesystem::equivalent(directory, job.directory, error)) {
    return Error{fmt::format("{} came from {}, whose node-local checkpoints it would remove",
                             directory, job.directory),
                 "remove the link " + layout.local_link() + " first"};
  }
  if (!removes_checkpoints) return {};
  for (const Damage& damage : REPRISE_TRY(verify_settled(store)).damage) {
    if (damage.checkpoints.empty()) continue;
    return Error{damage.problem,
                 "an older checkpoint may be the only good one, so leave --keep out"};
  }
  return {};
}

}  // namespace

Result<int> checkpoint(const VerbFlags& flags) {
  const std::string& directory = flags.directory;
  REPRISE_TRY(read_job_identity(directory));
  REPRISE_TRY(await_start(directory));
  if (!job_is_running(directory)) {
    return Error{"the job in " + directory + " is not running",
                 "`reprise run` resumes it, and `reprise ls` shows its checkpoints"};
  }
  const uint64_t id = REPRISE_TRY(ask_checkpoint(directory, flags.stop));
  if (flags.stop) REPRISE_TRY(await("stop", [&] { return !job_is_running(directory); }));
  if (flags.json) {
    print_json({{"checkpoint", id}, {"stopped", flags.stop}});
  } else {
    fmt::print("checkpoint {} committed{}\n", id, flags.stop ? "; the job has stopped" : "");
  }
  return 0;
}

Result<int> status(const VerbFlags& flags) {
  if (flags.prometheus && (flags.json || flags.watch))
    return Error{"--prometheus goes with neither --json nor --watch",
                 "use `run --metrics FILE` for a file that is kept fresh"};
  if (flags.watch) return watch(flags);
  const Json json = REPRISE_TRY(describe(flags.directory));
  if (flags.prometheus) {
    print_metrics(json, REPRISE_TRY(read_history(flags.directory)));
  } else {
    flags.json ? print_json(json) : print_status(json);
  }
  return 0;
}

Result<int> list(const VerbFlags& flags) {
  if (flags.needs) return list_needs(flags);
  const Json checkpoints = REPRISE_TRY(describe(flags.directory)).at("checkpoints");
  flags.json ? print_json({{"checkpoints", checkpoints}}) : print_checkpoints(checkpoints);
  return 0;
}

Result<int> collect(const VerbFlags& flags) {
  const std::string& directory = flags.directory;
  const uint32_t keep = flags.keep ? REPRISE_TRY(parse_keep(*flags.keep)) : UINT32_MAX;
  REPRISE_TRY(check_collectable(directory, flags.keep.has_value()));
  REPRISE_TRY(await_start(directory));
  Collected collected;
  if (job_is_running(directory)) {
    collected = REPRISE_TRY(ask_collection(directory, keep));
  } else {
    const Fd lock = REPRISE_TRY(lock_job_directory(directory));
    collected = REPRISE_TRY(collect_job(JobPaths(directory), keep, Compaction::kAll));
  }
  const std::vector<uint64_t> kept = REPRISE_TRY(Store(JobPaths(directory).store()).list());
  const DisplacedTotal displaced = DisplacedTotal::in(JobPaths(directory).file_journal());
  if (flags.json) {
    print_json({{"removed", collected.checkpoints},
                {"kept", kept},
                {"freed_bytes", collected.freed_bytes},
                {"displaced_bytes", displaced.size_bytes}});
  } else {
    fmt::print("freed {}; removed checkpoints [{}], and kept [{}]\n",
               size_text(collected.freed_bytes), fmt::join(collected.checkpoints, ", "),
               fmt::join(kept, ", "));
    if (const std::string advice = displaced.advice(); !advice.empty()) fmt::print("{}\n", advice);
  }
  return 0;
}

Result<int> verify(const VerbFlags& flags) {
  const JobIdentity identity = REPRISE_TRY(read_job_identity(flags.directory));
  const JobPaths paths(flags.directory);
  Verified verified = REPRISE_TRY(verify_settled(Store(paths.store())));
  verify_surroundings(identity, paths, verified);
  if (verified.checkpoints.empty()) {
    const Json job = REPRISE_TRY(describe(flags.directory));
    if (job["checkpoints"].empty() && job["summary"]["checkpoints"]["committed"] != 0) {
      verified.damage.push_back({paths.store(), "the job's checkpoints are missing"});
    }
  }
  Json damage = Json::array();
  for (const Damage& found : verified.damage) {
    damage.push_back(
        {{"file", found.file}, {"problem", found.problem}, {"checkpoints", found.checkpoints}});
    if (flags.json) continue;
    const bool names_file = found.problem.find(found.file) != std::string::npos;
    fmt::print("{}{}; checkpoints that need it: [{}]\n",
               names_file ? "" : found.file + ": damaged: ", found.problem,
               fmt::join(found.checkpoints, ", "));
  }
  if (flags.json) {
    print_json({{"ok", damage.empty()},
                {"checkpoints", verified.checkpoints},
                {"elsewhere", verified.elsewhere},
                {"chunks", verified.chunks},
                {"bytes", verified.bytes},
                {"damage", damage}});
  } else {
    fmt::print("{} checkpoint{}, {} chunks, {}: {}\n", verified.checkpoints.size(),
               verified.checkpoints.size() == 1 ? "" : "s", verified.chunks,
               size_text(verified.bytes), damage.empty() ? "intact" : "DAMAGED");
    if (!verified.elsewhere.empty()) {
      fmt::print(
          "of checkpoints [{}] only the manifests were read: their chunks are on the hosts\n",
          fmt::join(verified.elsewhere, ", "));
    }
  }
  return damage.empty() ? 0 : 1;
}

}  // namespace reprise::cli
