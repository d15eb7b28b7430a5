#include "cli/host_checks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <random>

#include "analysis/binary/disassembler.h"
#include "checkpoint/process/init_process.h"
#include "checkpoint/process/process_tree.h"
#include "common/base/install_prefix.h"
#include "common/base/progress.h"
#include "common/base/random.h"
#include "common/base/scratch.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

// A GPU process's image is about 450 MB even when it holds nearly nothing.
constexpr uint64_t kComfortableBytes = 2 * kGiB;
constexpr uint64_t kTrialBytes = 64 * kMiB;
constexpr double kSlowBytesPerSecond = 50e6;
constexpr rlim_t kCriuDescriptors = 2048;

Finding failure(const char* name, const Error& error) {
  return {name, Grade::kFail, error.cause, error.remedy};
}

// Bytes per second, synced.
Result<double> time_writing(const fs::path& folder, uint64_t size_bytes) {
  const std::string path = folder / fmt::format(".reprise-doctor-{:x}", random_u64());
  const Fd file = REPRISE_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  unlink(path.c_str());
  // Not zeros, which some file systems compress.
  std::vector<uint64_t> block(kMiB / sizeof(uint64_t));
  std::ranges::generate(block, std::mt19937_64());
  const Deadline start = Clock::now();
  for (uint64_t done = 0; done < size_bytes; done += kMiB) {
    REPRISE_TRY(write_all(file.get(), std::as_bytes(std::span(block))));
  }
  if (fsync(file.get()) != 0) return errno_error("cannot sync in " + folder.string());
  return static_cast<double>(size_bytes) /
         std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

Finding check_namespaces() {
  const auto start = []() -> Status {
    REPRISE_TRY(
        ProcessTree::start({.argv = {REPRISE_TRY(installed_part(kInitProgram)), kIdleArgument},
                            .working_directory = "/"},
                           {}));
    return {};
  };
  if (const Status started = start(); !started) return failure("namespaces", started.error());
  return {"namespaces", Grade::kPass, "a process gets its own PID and mount namespaces"};
}

Finding check_ptrace(bool criu_works) {
  Finding passed{"ptrace", Grade::kPass, "a child can be traced"};
  if (criu_works) return passed;
  const pid_t child = fork();
  if (child < 0) return failure("ptrace", errno_error("cannot fork"));
  if (child == 0) {
    for (;;) pause();
  }
  const bool traced = ptrace(PTRACE_SEIZE, child, nullptr, nullptr) == 0;
  const Error error = errno_error("cannot trace a child",
                                  "run `sysctl kernel.yama.ptrace_scope=1`, or start the container "
                                  "with `--cap-add SYS_PTRACE`");
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return traced ? passed : failure("ptrace", error);
}

Finding check_shared_memory() {
  constexpr const char* kRemedy =
      "run `mount -o remount,size=50% /dev/shm`, or start the container with `--shm-size 32g`";
  const Result<Scratch> scratch = Scratch::make(1);
  if (!scratch) return failure("shared_memory", {scratch.error().cause, kRemedy});
  std::error_code error;
  const uint64_t free_bytes = fs::space(scratch->path(), error).available;
  const std::string text =
      fmt::format("/dev/shm has {} free, for all ranks' process images", size_text(free_bytes));
  if (free_bytes < kComfortableBytes) return {"shared_memory", Grade::kWarn, text, kRemedy};
  return {"shared_memory", Grade::kPass, text};
}

Finding check_locked_memory() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {"locked_memory", Grade::kPass, "there is no limit"};
  const std::string text = "the limit is " + size_text(limit.rlim_cur);
  // The driver pins memory without regard to it.
  if (!fs::exists("/dev/infiniband"))
    return {"locked_memory", Grade::kPass, text + ", which only InfiniBand would meet"};
  return {"locked_memory", Grade::kWarn, text + ", and InfiniBand needs more",
          "run `ulimit -l unlimited`, or start the container with `--ulimit memlock=-1`"};
}

Finding check_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const std::string text =
      fmt::format("the limit is {}, and can be raised to {}", limit.rlim_cur, limit.rlim_max);
  if (limit.rlim_max >= kCriuDescriptors) return {"descriptors", Grade::kPass, text};
  return {"descriptors", Grade::kWarn, fmt::format("{}; CRIU may need {}", text, kCriuDescriptors),
          "as root, run `ulimit -Hn 65536`, or start the container with `--ulimit nofile=65536`"};
}

Finding check_disassembler() {
  const Result<binary::Disassembler> found = binary::Disassembler::find();
  if (found) return {"disassembler", Grade::kPass, found->path() + ", " + found->version()};
  const Error loss = binary::without_disassembler(found.error());
  return {"disassembler", Grade::kWarn, loss.cause, loss.remedy};
}

std::vector<Finding> check_directory(const std::string& directory) {
  constexpr const char* kRemedy = "name a writable directory on a larger or faster disk with --dir";
  std::error_code error;
  fs::path folder = fs::absolute(directory, error).lexically_normal();
  while (folder.has_relative_path() && !fs::exists(folder, error)) folder = folder.parent_path();
  const uint64_t free_bytes = fs::space(folder, error).available;
  const Result<double> speed = time_writing(folder, std::clamp(free_bytes / 4, kMiB, kTrialBytes));
  if (!speed)
    return {failure(
        "directory_space",
        {fmt::format("cannot write in {}: {}", folder.string(), speed.error().cause), kRemedy})};

  Finding space{"directory_space", Grade::kPass,
                fmt::format("{} has {} free; a job needs up to three times its memory",
                            folder.string(), size_text(free_bytes))};
  if (free_bytes < kComfortableBytes) space = {space.name, Grade::kWarn, space.text, kRemedy};
  Finding pace{"directory_speed", Grade::kPass,
               fmt::format("it writes and syncs {:.0f} MB/s", *speed / 1e6)};
  if (*speed < kSlowBytesPerSecond) pace = {pace.name, Grade::kWarn, pace.text, kRemedy};
  return {space, pace};
}

}  // namespace reprise::cli
