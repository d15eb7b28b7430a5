#include "analysis/binary/disassembler.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "analysis/binary/limits.h"
#include "common/base/fd.h"
#include "common/base/spawn.h"

namespace reprise::binary {
namespace {

constexpr std::chrono::seconds kTimeLimit{300};
constexpr size_t kMaxComplaintBytes = 200;

Result<std::string> read_listing(int fd) {
  const Deadline deadline = Clock::now() + kTimeLimit;
  std::string text;
  for (std::string piece(64 * kKiB, '\0');;) {
    if (!wait_readable(fd, deadline))
      return Error{fmt::format("nvdisasm took over {} s", kTimeLimit.count())};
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

}  // namespace

Result<Disassembler> Disassembler::find() {
  const char* named = std::getenv("REPRISE_NVDISASM");
  const std::string path = named != nullptr ? named : REPRISE_INSTALLED_NVDISASM;
  if (access(path.c_str(), X_OK) == 0) return Disassembler(path);
  return Error{"NVIDIA's disassembler was not found",
               "run deploy/setup.sh, or name nvdisasm in REPRISE_NVDISASM"};
}

Result<std::string> Disassembler::list(ByteView cubin, std::span<const uint32_t> symbols) const {
  const Fd input = REPRISE_TRY(make_memory_file("cubin", 0));
  REPRISE_TRY(write_all(input.get(), cubin));
  const Fd complaints = REPRISE_TRY(make_memory_file("nvdisasm", 0));
  Pipe output = REPRISE_TRY(make_pipe());
  const Result<pid_t> child =
      spawn({path_, "--print-code", "--print-line-info-inline", "--cuda-function-index",
             fmt::format("{}", fmt::join(symbols, ",")), "/proc/self/fd/0"},
            {input.get(), output.write_end.get(), complaints.get()});
  if (!child) return child.error().within(path_);
  output.write_end.reset();
  Result<std::string> text = read_listing(output.read_end.get());
  if (!text) kill(*child, SIGKILL);
  int status = -1;
  while (waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (text && status != 0) return failure(complaints.get());
  return text;
}

}  // namespace reprise::binary
