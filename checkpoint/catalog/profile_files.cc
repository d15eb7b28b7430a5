#include "checkpoint/catalog/profile_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "checkpoint/store/envelope.h"
#include "common/base/files.h"

namespace reprise {
namespace {

// A block is this, its envelope's size, and the envelope.
constexpr std::string_view kBlockMark = "RPRTRACE";
constexpr size_t kHeadBytes = kBlockMark.size() + sizeof(uint64_t);

std::string trace_path(const JobPaths& paths, uint32_t rank) {
  return fmt::format("{}/rank-{}.trace", paths.profile(), rank);
}
std::string older(const std::string& trace) { return trace + ".old"; }
std::string shapes_path(const JobPaths& paths) { return paths.profile() + "/steps"; }
std::string life_path(const JobPaths& paths) { return paths.profile() + "/alive"; }
std::string ceilings_path(const JobPaths& paths) { return paths.profile() + "/ceilings.json"; }

uint64_t read_blocks(std::string_view rest, FunctionRef<void(msg::TraceBlock&)> visit) {
  uint64_t damaged_bytes = 0;
  while (rest.size() >= kHeadBytes) {
    uint64_t size_bytes = 0;
    std::memcpy(&size_bytes, &rest[kBlockMark.size()], sizeof size_bytes);
    const bool whole = rest.starts_with(kBlockMark) && size_bytes <= rest.size() - kHeadBytes;
    Result<msg::TraceBlock> block =
        whole ? decode_sealed<msg::TraceBlock>(bytes_of(rest.substr(kHeadBytes, size_bytes)))
              : Error{};
    const size_t next = block ? kHeadBytes + size_bytes : rest.find(kBlockMark, 1);
    if (block) visit(*block);
    // The last block may still be being written.
    if (next == std::string_view::npos && !whole && rest.starts_with(kBlockMark)) break;
    if (!block) damaged_bytes += std::min(next, rest.size());
    rest.remove_prefix(std::min(next, rest.size()));
  }
  return damaged_bytes;
}

Status replace(const JobPaths& paths, const std::string& path, ByteView contents) {
  REPRISE_TRY(make_directories(paths.profile()));
  const std::string draft = path + ".draft";
  const Fd file = REPRISE_TRY(open_file(draft, O_WRONLY | O_CREAT | O_TRUNC));
  REPRISE_TRY(write_all(file.get(), contents));
  if (rename(draft.c_str(), path.c_str()) != 0) return errno_error("cannot replace " + path);
  return {};
}

std::string contents_of(const std::string& path) {
  Result<std::string> contents = read_file(path);
  return contents ? contents.take() : "";
}

}  // namespace

TraceWriter::TraceWriter(const JobPaths& paths, uint32_t rank, uint64_t most_bytes)
    : folder_(paths.profile()), path_(trace_path(paths, rank)), most_bytes_(most_bytes) {}

Status TraceWriter::append(const msg::TraceBlock& block) {
  if (!file_) {
    REPRISE_TRY(make_directories(folder_));
    file_ = REPRISE_TRY(open_file(path_, O_WRONLY | O_CREAT | O_APPEND));
  }
  const Bytes sealed = seal(msg::encode(block));
  const uint64_t size_bytes = sealed.size();
  const std::string head =
      std::string(kBlockMark).append(text_of(std::as_bytes(std::span(&size_bytes, 1))));
  REPRISE_TRY(write_all(file_.get(), bytes_of(head)));
  REPRISE_TRY(write_all(file_.get(), sealed));
  if (REPRISE_TRY(size_of(file_.get())) < most_bytes_) return {};
  file_.reset();
  if (rename(path_.c_str(), older(path_).c_str()) != 0) return errno_error("cannot move " + path_);
  return {};
}

Result<uint64_t> read_trace(const JobPaths& paths, uint32_t rank,
                            FunctionRef<void(msg::TraceBlock&)> visit) {
  const std::string newer = trace_path(paths, rank);
  uint64_t damaged_bytes = 0;
  for (const std::string& path : {older(newer), newer}) {
    const Result<std::string> contents = read_file(path);
    if (contents) {
      damaged_bytes += read_blocks(*contents, visit);
    } else if (access(path.c_str(), F_OK) == 0 || errno == EACCES) {
      return contents.error();
    }
  }
  return damaged_bytes;
}

Status write_step_shapes(const JobPaths& paths, const msg::StepShapes& shapes) {
  return replace(paths, shapes_path(paths), seal(msg::encode(shapes)));
}

msg::StepShapes read_step_shapes(const JobPaths& paths) {
  Result<msg::StepShapes> shapes =
      decode_sealed<msg::StepShapes>(bytes_of(contents_of(shapes_path(paths))));
  return shapes ? shapes.take() : msg::StepShapes{};
}

// In place, since some file systems write a file out at once when it replaces another.
Status write_sign_of_life(const JobPaths& paths, double unix_seconds) {
  REPRISE_TRY(make_directories(paths.profile()));
  const Fd file = REPRISE_TRY(open_file(life_path(paths), O_WRONLY | O_CREAT));
  return write_all(file.get(), bytes_of(fmt::format("{:015.3f}\n", unix_seconds)));
}

std::optional<double> read_sign_of_life(const JobPaths& paths) {
  const double seconds = std::strtod(contents_of(life_path(paths)).c_str(), nullptr);
  return std::isnormal(seconds) ? std::optional(seconds) : std::nullopt;
}

Status write_ceilings(const JobPaths& paths, const std::string& json) {
  return replace(paths, ceilings_path(paths), bytes_of(json + "\n"));
}

std::string read_ceilings(const JobPaths& paths) { return contents_of(ceilings_path(paths)); }

}  // namespace reprise
