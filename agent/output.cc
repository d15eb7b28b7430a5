#include "agent/output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/files.h"

namespace reprise {

Result<Output> Output::open(const JobPaths& paths, uint32_t rank, bool verdicts) {
  constexpr int kAppend = O_WRONLY | O_CREAT | O_APPEND;
  REPRISE_TRY(make_directories(paths.output()));
  Output output;
  output.streams_[0].file = REPRISE_TRY(open_file(paths.stdout_file(rank), kAppend));
  output.streams_[1].file = REPRISE_TRY(open_file(paths.stderr_file(rank), kAppend));
  for (Stream& stream : output.streams_) {
    stream.pipe = REPRISE_TRY(make_pipe());
    keep_room(stream.file.get());
  }
  if (verdicts) output.verdicts_ = REPRISE_TRY(open_file(paths.verdict_file(rank), kAppend));
  return output;
}

std::vector<InheritedPipe> Output::write_ends() const {
  return {{STDOUT_FILENO, streams_[0].pipe.write_end.get()},
          {STDERR_FILENO, streams_[1].pipe.write_end.get()}};
}

std::array<int, 2> Output::read_ends() const {
  return {streams_[0].pipe.read_end.get(), streams_[1].pipe.read_end.get()};
}

std::array<int, 2> Output::waiting() const {
  std::array<int, 2> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i)
    ioctl(streams_[i].pipe.read_end.get(), FIONREAD, &bytes[i]);
  return bytes;
}

Status Output::drain(const std::array<int, 2>& waiting) {
  for (size_t i = 0; i < waiting.size(); ++i) {
    if (waiting[i] == 0) continue;
    const Stream& stream = streams_[i];
    keep_room(stream.file.get());  // A save may fill the disk for a moment.
    Bytes bytes(waiting[i]);
    const ssize_t got = read(stream.pipe.read_end.get(), bytes.data(), bytes.size());
    if (got < 0) return errno_error("cannot read the job's output");
    if (const Status kept = write_all(stream.file.get(), ByteView(bytes).first(got)); !kept) {
      return Error{kept.error().within("the job's output").cause,
                   "make room in the job directory and run the job again"};
    }
  }
  return {};
}

Result<msg::OutputSizes> Output::sizes() const {
  msg::OutputSizes sizes;
  sizes.stdout_bytes = REPRISE_TRY(size_of(streams_[0].file.get()));
  sizes.stderr_bytes = REPRISE_TRY(size_of(streams_[1].file.get()));
  if (verdicts_) sizes.verdict_bytes = REPRISE_TRY(size_of(verdicts_.get()));
  return sizes;
}

Status Output::sync() const {
  for (const Fd* file : {&streams_[0].file, &streams_[1].file, &verdicts_}) {
    if (*file && fdatasync(file->get()) != 0) return errno_error("cannot sync the job's output");
  }
  return {};
}

}  // namespace reprise
