#include "analysis/binary/disassembler.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "analysis/binary/limits.h"
#include "common/base/environment.h"
#include "common/base/fd.h"
#include "common/base/install_prefix.h"
#include "common/base/spawn.h"

namespace reprise::binary {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kListingLimit{300};
constexpr std::chrono::seconds kVersionLimit{30};
constexpr size_t kMaxComplaintBytes = 200;
constexpr const char* kRemedy =
    "put the CUDA toolkit's nvdisasm on the PATH or name it in REPRISE_NVDISASM; pip has it as "
    "nvidia-cuda-nvdisasm";

Result<std::string> read_listing(int fd, std::chrono::seconds limit) {
  const Deadline deadline = Clock::now() + limit;
  std::string text;
  for (std::string piece(64 * kKiB, '\0');;) {
    if (!wait_readable(fd, deadline))
      return Error{fmt::format("nvdisasm took over {} s", limit.count())};
    const ssize_t count = read(fd, piece.data(), piece.size());
    if (count == 0) return text;
    if (count < 0 && errno != EINTR) return errno_error("cannot read from nvdisasm");
    if (count > 0) text.append(piece, 0, count);
    if (text.size() > kMaxPtxBytes) return ptx_too_long();
  }
}

Error failure(int complaints) {
  std::string said(kMaxComplaintBytes, '\0');
  said.resize(std::max<ssize_t>(pread(complaints, said.data(), said.size(), 0), 0));
  return {"nvdisasm failed" + (said.empty() ? "" : ": " + said.substr(0, said.find('\n'))),
          "if the code is whole, name an nvdisasm as new as its compiler in REPRISE_NVDISASM"};
}

Result<std::string> output_of(const std::vector<std::string>& words, ByteView given,
                              std::chrono::seconds limit) {
  const Fd input = REPRISE_TRY(make_memory_file("cubin", 0));
  REPRISE_TRY(write_all(input.get(), given));
  for (bool is_first = true;; is_first = false) {
    const Fd complaints = REPRISE_TRY(make_memory_file("nvdisasm", 0));
    Pipe output = REPRISE_TRY(make_pipe());
    const Result<pid_t> child =
        spawn(words, {input.get(), output.write_end.get(), complaints.get()});
    if (!child) return child.error().within(words.front());
    output.write_end.reset();
    Result<std::string> text = read_listing(output.read_end.get(), limit);
    if (!text) kill(-*child, SIGKILL);
    int status = -1;
    while (waitpid(*child, &status, 0) < 0 && errno == EINTR) {
    }
    if (!text || status == 0) return text;
    // A scheduler warns of preemption by signalling every process, and the job outlives that.
    if (!is_first || !WIFSIGNALED(status) || WTERMSIG(status) != SIGTERM)
      return failure(complaints.get());
  }
}

void add_from_path(const std::string& name, std::vector<fs::path>& places) {
  std::istringstream folders(variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/')) places.push_back(fs::path(folder) / name);
  }
}

std::vector<fs::path> usual_places() {
  std::vector<fs::path> places;
  if (const Result<std::string> own = installed_part("libexec/reprise/nvdisasm"))
    places.emplace_back(*own);
  add_from_path("nvdisasm", places);
  for (const std::string& toolkit :
       {variable("CUDA_HOME"), variable("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) places.push_back(fs::path(toolkit) / "bin/nvdisasm");
  }
  return places;
}

}  // namespace

Result<Disassembler> Disassembler::at(const std::string& path) {
  const Result<std::string> said = output_of({path, "--version"}, {}, kVersionLimit);
  if (!said) return Error{said.error().cause, kRemedy};
  constexpr std::string_view kRelease = "release ";
  const size_t release = said->find(kRelease);
  if (release == std::string::npos) return Error{path + " is not NVIDIA's disassembler", kRemedy};
  std::string version = said->substr(release, said->find_last_not_of('\n') + 1 - release);
  std::ranges::replace(version, '\n', ' ');
  return Disassembler(path, std::move(version));
}

Result<Disassembler> Disassembler::find() {
  const std::string named = variable("REPRISE_NVDISASM");
  std::vector<fs::path> places;
  if (named.empty()) {
    places = usual_places();
  } else if (named.find('/') == std::string::npos) {
    add_from_path(named, places);
  } else {
    places.emplace_back(named);
  }
  std::error_code error;
  for (const fs::path& place : places) {
    if (fs::is_regular_file(place, error) && access(place.c_str(), X_OK) == 0)
      return at(fs::absolute(place, error));
  }
  if (named.empty()) return Error{"NVIDIA's disassembler, nvdisasm, was not found", kRemedy};
  return Error{"REPRISE_NVDISASM names " + named + ", which is not a program",
               "set it to the path of nvdisasm, or unset it"};
}

Result<std::string> Disassembler::list(ByteView cubin, std::span<const uint32_t> symbols) const {
  return output_of({path_, "--print-code", "--print-line-info-inline", "--cuda-function-index",
                    fmt::format("{}", fmt::join(symbols, ",")), "/proc/self/fd/0"},
                   cubin, kListingLimit);
}

Error without_disassembler(const Error& why) {
  return {why.cause +
              ", so machine code (SASS) is not analysed: kernels without PTX, such as those of "
              "NVIDIA's libraries, are unknown, and a fault in one takes a rollback",
          why.remedy};
}

}  // namespace reprise::binary
