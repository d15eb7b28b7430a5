#include "coordinator/supervisor/job_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/privacy.h"
#include "common/base/random.h"
#include "common/protocol/job_paths.h"
#include "common/protocol/rpc/coordinator_address.h"
#include "coordinator/supervisor/job_format.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kOtherDirectory = "name another directory with --dir";
constexpr const char* kFreshOrOther =
    "name another directory with --dir, or add --fresh to set that job aside";

std::string identity_file(const std::string& directory) { return directory + "/job.json"; }
// Exists only while a job is being set aside.
std::string moving_folder(const std::string& directory) { return directory + "/set-aside/moving"; }

bool exists(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0;
}

// Paths and arguments are any bytes, and JSON holds only UTF-8, so the others become numbers.
Json to_word(const std::string& text) try {
  return Json::parse(Json(text).dump());
} catch (const Json::exception&) {
  return std::vector<unsigned char>(text.begin(), text.end());
}

std::string from_word(const Json& word) {
  if (word.is_string()) return word;
  const auto bytes = word.get<std::vector<unsigned char>>();
  return {bytes.begin(), bytes.end()};
}

Status write_identity(const JobIdentity& job) {
  Json json{{"format", kJobFormat},
            {"id", job.id},
            {"directory", to_word(job.directory)},
            {"program", to_word(job.program)},
            {"working_directory", to_word(job.working_directory)},
            {"ranks", job.ranks},
            {"device", job.device},
            {"save", job.save},
            {"memory", job.origin.memory},
            {"visible_devices", to_word(job.origin.visible_devices)},
            {"driver", job.origin.driver},
            {"device_uuids", job.origin.device_uuids},
            {"device_names", job.origin.device_names},
            {"slurm_job", job.slurm_job}};
  for (const std::string& word : job.command) json["command"].push_back(to_word(word));
  return publish_file(identity_file(job.directory), bytes_of(json.dump(2) + "\n"));
}

// All that a job keeps in its directory, with job.json last. Anything else there is the user's.
std::vector<std::string> own_paths(const std::string& directory) {
  const JobPaths paths(directory);
  return {
      paths.store(),   paths.file_journal(),    paths.output(), paths.input(),
      paths.catalog(), paths.event_log(),       paths.claim(),  coordinator_address_file(directory),
      paths.runtime(), identity_file(directory)};
}

// Also one that has lost its job.json.
bool holds_a_job(const std::string& directory) {
  return exists(identity_file(directory)) || exists(JobPaths(directory).delivered());
}

Status check_unused(const std::string& directory) {
  for (const std::string& path : own_paths(directory)) {
    if (exists(path)) {
      return Error{fmt::format("{} is in the way, and is not a job's", path), kOtherDirectory};
    }
  }
  return {};
}

Status check_same(const JobIdentity& held, const JobIdentity& wanted) {
  const auto refuse = [&](const std::string& what, const std::string& remedy) {
    return Error{fmt::format("{} holds {}", wanted.directory, what), remedy + ", " + kFreshOrOther};
  };
  if (held.directory != wanted.directory) {
    return refuse("a job that was moved from " + held.directory, "move it back");
  }
  if (held.program != wanted.program ||
      !std::equal(held.command.begin() + 1, held.command.end(), wanted.command.begin() + 1,
                  wanted.command.end())) {
    return refuse(fmt::format("the job of another command (`{}` in {})",
                              fmt::join(held.command, " "), held.working_directory),
                  "run that command");
  }
  if (held.ranks != wanted.ranks) {
    return refuse(fmt::format("a job of {} ranks, not {}", held.ranks, wanted.ranks),
                  fmt::format("use -n {}", held.ranks));
  }
  if (held.device != wanted.device) {
    return refuse("a job of another device", "use --device " + held.device);
  }
  if (held.save != wanted.save) {
    return refuse("a job of another save mode", "use --save " + held.save);
  }
  return {};
}

// May be killed and called again. The user's own files stay where they are.
Status set_aside(const std::string& directory) {
  const std::string moving = moving_folder(directory);
  REPRISE_TRY(make_directories(moving));
  for (const std::string& path : own_paths(directory)) {
    const fs::path target = moving / fs::path(path).filename();
    if (rename(path.c_str(), target.c_str()) != 0 && errno != ENOENT) {
      return errno_error("cannot set aside " + path);
    }
  }
  std::string kept;
  for (int number = 1; exists(kept = fmt::format("{}/set-aside/{}", directory, number));) ++number;
  REPRISE_TRY(sync_directory(directory));
  if (rename(moving.c_str(), kept.c_str()) != 0) return errno_error("cannot make " + kept);
  say("the earlier job is set aside in {}", kept);
  return sync_directory(directory + "/set-aside");
}

Result<std::string> make_writable_directory(const std::string& path) {
  if (Status made = make_directories(path); !made)
    return Error{made.error().cause, kOtherDirectory};
  std::error_code error;
  if (!fs::is_directory(path, error)) return Error{path + " is not a directory", kOtherDirectory};
  if (access(path.c_str(), R_OK | W_OK | X_OK) != 0) {
    return errno_error("cannot write in " + path, "name a writable directory with --dir");
  }
  return fs::canonical(path, error).string();
}

}  // namespace

Status check_job_is_private(const std::string& directory) {
  REPRISE_TRY(check_private(directory + "/.", "--dir"));
  for (const std::string& path : own_paths(directory)) REPRISE_TRY(check_private(path, "--dir"));
  return {};
}

bool belongs_to_job(const std::string& path, const std::string& directory) {
  const auto normal = [](const std::string& name) {
    std::error_code error;
    return (fs::weakly_canonical(fs::absolute(name, error), error) / "").string();
  };
  return std::ranges::any_of(own_paths(directory), [&](const std::string& own) {
    return normal(path).starts_with(normal(own));
  });
}

Result<JobIdentity> read_job_identity(const std::string& directory) {
  const std::string path = identity_file(directory);
  if (access(path.c_str(), F_OK) != 0 && errno != EACCES) {
    if (holds_a_job(directory)) return Error{path + " is missing", kFreshOrOther};
    return Error{directory + " holds no job", "name the job's directory with --dir"};
  }
  const Json json = Json::parse(REPRISE_TRY(read_file(path)), nullptr, false);
  const Error damaged{path + " is damaged", kFreshOrOther};
  try {
    if (const int format = json.at("format"); format > kJobFormat) {
      return Error{
          fmt::format("{} holds a job of format {}, which is newer than this Reprise reads",
                      directory, format),
          std::string("use the Reprise that made it, ") + kFreshOrOther};
    }
    JobIdentity job{
        .id = json.at("id"),
        .directory = from_word(json.at("directory")),
        .program = from_word(json.at("program")),
        .working_directory = from_word(json.at("working_directory")),
        .ranks = json.at("ranks"),
        .device = json.at("device"),
        .save = json.at("save"),
        .origin = {json.at("memory"), from_word(json.at("visible_devices")), json.at("driver"),
                   json.at("device_uuids"), json.value("device_names", Json::array())},
        .slurm_job = json.value("slurm_job", "")};
    for (const Json& word : json.at("command")) job.command.push_back(from_word(word));
    if (job.command.empty() || job.ranks == 0) return damaged;
    return job;
  } catch (const Json::exception&) {
    return damaged;
  }
}

Result<Fd> lock_job_directory(const std::string& directory) {
  Fd fd = REPRISE_TRY(open_file(directory, O_RDONLY | O_DIRECTORY));
  // A verb holds the lock for an instant, to see whether the job runs.
  for (int attempt = 0; flock(fd.get(), LOCK_EX | LOCK_NB) != 0; ++attempt) {
    if (errno != EWOULDBLOCK)
      return errno_error("cannot lock " + directory,
                         "use a file system that has flock; mount Lustre with -o flock");
    if (attempt == 10) {
      return Error{directory + " is in use by a running job",
                   "wait for it, stop it with `reprise checkpoint --stop`, or use another --dir"};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return fd;
}

bool job_is_running(const std::string& directory) { return is_locked(directory); }

Result<JobDirectory> JobDirectory::claim(JobIdentity wanted, bool fresh) {
  wanted.directory = REPRISE_TRY(make_writable_directory(wanted.directory));
  const std::string directory = wanted.directory;
  REPRISE_TRY(check_job_is_private(directory));
  Fd held_lock = REPRISE_TRY(lock_job_directory(directory));

  if (exists(moving_folder(directory))) {
    REPRISE_TRY(set_aside(directory));
  } else if (!holds_a_job(directory)) {
    REPRISE_TRY(check_unused(directory));
  } else if (fresh) {
    REPRISE_TRY(set_aside(directory));
  } else {
    JobIdentity held = REPRISE_TRY(read_job_identity(directory));
    REPRISE_TRY(check_same(held, wanted));
    return JobDirectory(std::move(held_lock), std::move(held));
  }

  wanted.id = fmt::format("{:016x}", random_u64());
  if (Status written = write_identity(wanted); !written) {
    return Error{written.error().cause, "name a writable directory with --dir"};
  }
  return JobDirectory(std::move(held_lock), std::move(wanted));
}

Status JobDirectory::begin_with(Origin origin) {
  identity_.origin = std::move(origin);
  return write_identity(identity_);
}

}  // namespace reprise
