#include "coordinator/service/output_relay.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/base/files.h"

namespace reprise::coordinator {
namespace {

constexpr std::chrono::milliseconds kFollowPeriod{10};

// A slow reader holds us up, as it would any program. One that has gone is no reason to stop a job.
void deliver_text(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t done = TEMP_FAILURE_RETRY(write(fd, text.data(), text.size()));
    if (done >= 0) {
      text.remove_prefix(done);
    } else if (errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT};
      poll(&room, 1, 1000);
    } else {
      return;
    }
  }
}

Status shorten(const Fd& file, uint64_t size_bytes) {
  if (ftruncate(file.get(), static_cast<off_t>(size_bytes)) != 0) {
    return errno_error("cannot cut the job's output back");
  }
  return {};
}

Status sync_file(const Fd& file) {
  if (fdatasync(file.get()) != 0) return errno_error("cannot sync the job's output");
  return {};
}

}  // namespace

Result<std::unique_ptr<OutputRelay>> OutputRelay::start(const JobPaths& paths, uint32_t ranks,
                                                        int stdout_fd, int stderr_fd) {
  const auto open = [](const std::string& path) { return open_file(path, O_RDWR | O_CREAT); };
  std::unique_ptr<OutputRelay> relay(new OutputRelay(paths));
  REPRISE_TRY(make_directories(paths.output()));
  relay->counts_ = REPRISE_TRY(open(paths.output() + "/delivered"));
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    Fd out = REPRISE_TRY(open(paths.stdout_file(rank)));
    Fd err = REPRISE_TRY(open(paths.stderr_file(rank)));
    relay->streams_.push_back({std::move(out), stdout_fd});
    relay->streams_.push_back({std::move(err), stderr_fd});
    relay->verdicts_.push_back(REPRISE_TRY(open(paths.verdict_file(rank))));
  }
  REPRISE_TRY(sync_directory(paths.output()));
  for (size_t i = 0; i < relay->streams_.size(); ++i) {
    uint64_t count = 0;
    const auto bytes = std::as_writable_bytes(std::span(&count, 1));
    if (read_exactly_at(relay->counts_.get(), bytes, i * sizeof count)) {
      relay->streams_[i].delivered_lines = count;
    }
  }
  relay->thread_ = std::thread(&OutputRelay::follow, relay.get());
  return relay;
}

OutputRelay::~OutputRelay() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  closed_.notify_all();
  thread_.join();
}

Status OutputRelay::check(uint32_t rank, const msg::OutputSizes& sizes) const {
  const auto holds = [](const Fd& file, uint64_t size_bytes, const std::string& path) -> Status {
    if (REPRISE_TRY(size_of(file.get())) >= size_bytes) return {};
    return Error{fmt::format("{} has lost some of its first {} bytes", path, size_bytes)};
  };
  REPRISE_TRY(holds(streams_[2 * rank].file, sizes.stdout_bytes, paths_.stdout_file(rank)));
  REPRISE_TRY(holds(streams_[2 * rank + 1].file, sizes.stderr_bytes, paths_.stderr_file(rank)));
  return holds(verdicts_[rank], sizes.verdict_bytes, paths_.verdict_file(rank));
}

Status OutputRelay::sync() const {
  for (const Stream& stream : streams_) REPRISE_TRY(sync_file(stream.file));
  for (const Fd& file : verdicts_) REPRISE_TRY(sync_file(file));
  return sync_file(counts_);
}

Status OutputRelay::cut_back(const std::vector<msg::OutputSizes>& sizes, bool deliver_again) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < streams_.size(); ++i) {
    Stream& stream = streams_[i];
    pump(stream, true);
    const msg::OutputSizes& kept = sizes[i / 2];
    REPRISE_TRY(shorten(stream.file, i % 2 == 0 ? kept.stdout_bytes : kept.stderr_bytes));
    stream.offset = stream.read_lines = 0;
    stream.unfinished.clear();
    if (!deliver_again) continue;
    pump(stream, false);
    stream.delivered_lines = stream.read_lines;
    save_count(stream);
  }
  for (size_t rank = 0; rank < verdicts_.size(); ++rank) {
    REPRISE_TRY(shorten(verdicts_[rank], sizes[rank].verdict_bytes));
  }
  return {};
}

void OutputRelay::drain(bool job_over) {
  const std::lock_guard lock(mutex_);
  for (Stream& stream : streams_) pump(stream, true);
  if (!job_over) return;
  for (Stream& stream : streams_) {
    if (stream.read_lines < stream.delivered_lines) continue;
    deliver_text(stream.destination, std::exchange(stream.unfinished, {}));
  }
}

void OutputRelay::follow() {
  std::unique_lock lock(mutex_);
  while (!closed_.wait_for(lock, kFollowPeriod, [&] { return closing_; })) {
    for (Stream& stream : streams_) pump(stream, true);
  }
}

void OutputRelay::pump(Stream& stream, bool deliver) {
  // Only as far as the file reaches now, or a rank that never pauses would starve the others.
  const Result<uint64_t> size = size_of(stream.file.get());
  std::array<char, 64 * kKiB> buffer;
  while (size && stream.offset < *size) {
    const ssize_t done =
        pread(stream.file.get(), buffer.data(), buffer.size(), static_cast<off_t>(stream.offset));
    if (done <= 0) return;
    stream.offset += done;
    const std::string_view read(buffer.data(), done);
    const size_t whole = read.rfind('\n') + 1;
    if (whole == 0) {
      stream.unfinished += read;
      continue;
    }
    std::string lines = std::exchange(stream.unfinished, std::string(read.substr(whole)));
    lines += read.substr(0, whole);
    std::string_view fresh = lines;
    for (; !fresh.empty() && stream.read_lines < stream.delivered_lines; ++stream.read_lines) {
      fresh.remove_prefix(fresh.find('\n') + 1);
    }
    stream.read_lines += std::count(fresh.begin(), fresh.end(), '\n');
    if (fresh.empty() || !deliver) continue;
    deliver_text(stream.destination, fresh);
    stream.delivered_lines = stream.read_lines;
    save_count(stream);
  }
}

void OutputRelay::save_count(const Stream& stream) {
  const size_t size = sizeof stream.delivered_lines;
  const auto at = static_cast<off_t>((&stream - streams_.data()) * size);
  // If this fails, a later run repeats some lines.
  [[maybe_unused]] const ssize_t done = pwrite(counts_.get(), &stream.delivered_lines, size, at);
}

}  // namespace reprise::coordinator
