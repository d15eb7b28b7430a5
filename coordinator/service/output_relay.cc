#include "coordinator/service/output_relay.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/base/files.h"
#include "common/base/log.h"

namespace reprise::coordinator {
namespace {

constexpr std::chrono::milliseconds kFollowPeriod{10};
// With many ranks the period grows, so that looking at their files takes a small part of a core.
constexpr std::chrono::microseconds kFollowPeriodPerFile{50};
constexpr std::chrono::milliseconds kTimeToHearOfADeath{100};

// A slow reader holds us up, as it would any program. False, with errno set, if a write fails.
bool write_text(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t done = TEMP_FAILURE_RETRY(write(fd, text.data(), text.size()));
    if (done < 0 && errno != EAGAIN) return false;
    pollfd room{.fd = fd, .events = POLLOUT};
    done < 0 ? void(poll(&room, 1, 1000)) : text.remove_prefix(done);
  }
  return true;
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
  relay->counts_ = REPRISE_TRY(open(paths.delivered()));
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    Fd out = REPRISE_TRY(open(paths.stdout_file(rank)));
    Fd err = REPRISE_TRY(open(paths.stderr_file(rank)));
    relay->streams_.push_back({paths.stdout_file(rank), std::move(out), stdout_fd});
    relay->streams_.push_back({paths.stderr_file(rank), std::move(err), stderr_fd});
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

Status OutputRelay::sync() {
  const auto sync_if_grown = [&](const Fd& file) -> Status {
    const uint64_t size_bytes = REPRISE_TRY(size_of(file.get()));
    const auto synced = synced_bytes_.find(file.get());
    if (synced == synced_bytes_.end() || synced->second != size_bytes) REPRISE_TRY(sync_file(file));
    synced_bytes_[file.get()] = size_bytes;
    return {};
  };
  for (const Stream& stream : streams_) REPRISE_TRY(sync_if_grown(stream.file));
  for (const Fd& file : verdicts_) REPRISE_TRY(sync_if_grown(file));
  return sync_file(counts_);
}

Status OutputRelay::cut_back(const std::vector<msg::OutputSizes>& sizes, bool deliver_again) {
  const std::lock_guard lock(mutex_);
  synced_bytes_.clear();
  for (size_t i = 0; i < streams_.size(); ++i) {
    Stream& stream = streams_[i];
    const uint64_t kept_bytes = i % 2 == 0 ? sizes[i / 2].stdout_bytes : sizes[i / 2].stderr_bytes;
    pump(stream, is_in_doubt(stream) ? kept_bytes : UINT64_MAX);
    uint64_t kept_lines = 0;
    uint64_t kept_lines_end = 0;
    stream.offset = stream.read_lines = stream.seen_bytes = 0;
    stream.unfinished.clear();
    read_lines(stream, UINT64_MAX, [&](uint64_t number, uint64_t end, std::string_view line) {
      if (end > kept_bytes) {
        if (number < stream.delivered_lines) stream.undone.try_emplace(number, likeness_of(line));
      } else {
        kept_lines = number + 1;
        kept_lines_end = end;
      }
    });
    REPRISE_TRY(shorten(stream.file, kept_bytes));
    stream.offset = kept_lines_end;
    stream.read_lines = kept_lines;
    stream.unfinished.clear();
    if (!deliver_again) continue;
    stream.delivered_lines = kept_lines;
    stream.undone.clear();
    save_count(stream);
  }
  for (size_t rank = 0; rank < verdicts_.size(); ++rank) {
    REPRISE_TRY(shorten(verdicts_[rank], sizes[rank].verdict_bytes));
  }
  return {};
}

void OutputRelay::drain(bool job_over) {
  const std::lock_guard lock(mutex_);
  for (Stream& stream : streams_) {
    if (job_over || !is_in_doubt(stream)) pump(stream);
  }
  if (!job_over) return;
  for (Stream& stream : streams_) {
    if (is_replay(stream, stream.read_lines, stream.unfinished)) continue;
    deliver(stream, std::exchange(stream.unfinished, {}));
  }
}

void OutputRelay::follow() {
  std::unique_lock lock(mutex_);
  const auto period =
      std::max<Clock::duration>(kFollowPeriod, streams_.size() * kFollowPeriodPerFile);
  while (!closed_.wait_for(lock, period, [&] { return closing_; })) {
    for (Stream& stream : streams_) pump_when_due(stream);
  }
}

bool OutputRelay::is_in_doubt(const Stream& stream) const {
  const uint32_t trusted = trusted_;
  return streams_.size() > 2 && trusted != kAllRanks && trusted != (&stream - streams_.data()) / 2;
}

void OutputRelay::pump_when_due(Stream& stream) {
  if (streams_.size() == 2) return pump(stream);  // One rank has no peer.
  if (Clock::now() < stream.due || is_in_doubt(stream)) return;
  if (stream.offset < stream.seen_bytes) pump(stream, stream.seen_bytes);
  const Result<uint64_t> size = size_of(stream.file.get());
  if (size && std::exchange(stream.seen_bytes, *size) != *size)
    stream.due = Clock::now() + kTimeToHearOfADeath;
}

OutputRelay::Likeness OutputRelay::likeness_of(std::string_view line) {
  std::string words(line);
  std::erase_if(words, [](char c) {
    return std::string_view("0123456789.+- ").find(c) != std::string_view::npos;
  });
  return {std::hash<std::string_view>()(line), std::hash<std::string>()(words)};
}

void OutputRelay::read_lines(Stream& stream, uint64_t most_bytes,
                             FunctionRef<void(uint64_t, uint64_t, std::string_view)> take) {
  // Only as far as the file reaches now, or a rank that never pauses would starve the others.
  const Result<uint64_t> size = size_of(stream.file.get());
  const uint64_t end = std::min(most_bytes, size ? *size : 0);
  std::array<char, 64 * kKiB> buffer;
  while (stream.offset < end) {
    const ssize_t done =
        pread(stream.file.get(), buffer.data(), std::min(buffer.size(), end - stream.offset),
              static_cast<off_t>(stream.offset));
    if (done <= 0) return;
    stream.offset += done;
    std::string_view rest(buffer.data(), done);
    while (const size_t length = rest.find_first_of("\n\r") + 1) {
      stream.unfinished += rest.substr(0, length);
      rest.remove_prefix(length);
      take(stream.read_lines++, stream.offset - rest.size(), stream.unfinished);
      stream.unfinished.clear();
    }
    stream.unfinished += rest;
  }
}

bool OutputRelay::is_replay(Stream& stream, uint64_t number, std::string_view line) {
  if (number >= stream.delivered_lines) return false;
  const auto undone = stream.undone.extract(number);
  if (!undone) return true;
  const Likeness now = likeness_of(line);
  if (now.without_numbers != undone.mapped().without_numbers) return false;
  if (now.exact != undone.mapped().exact && !std::exchange(told_difference_, true)) {
    say("lines written again after the recovery have other numbers than those shown; {} is exact",
        stream.path);
  }
  return true;
}

void OutputRelay::pump(Stream& stream, uint64_t most_bytes) {
  std::string fresh;
  const auto flush = [&] {
    deliver(stream, std::exchange(fresh, {}));
    if (stream.failed || stream.read_lines <= stream.delivered_lines) return;
    stream.delivered_lines = stream.read_lines;
    save_count(stream);
  };
  read_lines(stream, most_bytes, [&](uint64_t number, uint64_t /*end*/, std::string_view line) {
    if (!is_replay(stream, number, line)) fresh += line;
    if (fresh.size() >= kMiB) flush();
  });
  flush();
}

// A failure is no reason to stop a job. The lines stay uncounted, so the next run delivers them.
void OutputRelay::deliver(Stream& stream, std::string_view text) {
  if (stream.failed || write_text(stream.destination, text)) return;
  stream.failed = true;
  if (errno != EPIPE) lost_lines_ = true;
  say_line(
      errno_error("cannot show the job's output", "it goes on, and all of it is in " + stream.path)
          .text());
}

void OutputRelay::save_count(const Stream& stream) {
  const size_t size = sizeof stream.delivered_lines;
  const auto at = static_cast<off_t>((&stream - streams_.data()) * size);
  // If this fails, a later run repeats some lines.
  [[maybe_unused]] const ssize_t done = pwrite(counts_.get(), &stream.delivered_lines, size, at);
}

}  // namespace reprise::coordinator
