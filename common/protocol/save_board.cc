#include "common/protocol/save_board.h"

#include <algorithm>
#include <string>

#include "common/base/futex.h"

namespace reprise {

Result<SaveBoard> SaveBoard::attach(int fd) {
  SaveBoard board;
  board.mapping_ = REPRISE_TRY(Mapping::of(fd));
  // A later agent may keep more behind the entries. A board without any is made finished.
  if (board.mapping_.bytes().size() < sizeof(Header) ||
      board.entries().size() != board.header().count ||
      (board.entries().empty() && !board.finished())) {
    return Error{"the save board has the wrong size"};
  }
  return board;
}

Result<SaveBoard> SaveBoard::create(std::span<const DeviceRange> chunks) {
  SaveBoard board;
  board.fd_ = REPRISE_TRY(
      make_memory_file("reprise-save-board", sizeof(Header) + chunks.size() * sizeof(Entry)));
  board.mapping_ = REPRISE_TRY(Mapping::of(board.fd_.get()));
  board.header().count = chunks.size();
  board.header().finished = chunks.empty();
  for (size_t i = 0; i < chunks.size(); ++i) {
    REPRISE_CHECK(i == 0 || chunks[i - 1].end <= chunks[i].begin);
    board.entries()[i].range = chunks[i];
  }
  return board;
}

std::span<SaveBoard::Entry> SaveBoard::entries() const {
  const std::span<std::byte> table = mapping_.bytes().subspan(sizeof(Header));
  return {reinterpret_cast<Entry*>(table.data()),
          std::min(header().count, table.size() / sizeof(Entry))};
}

std::span<SaveBoard::Entry> SaveBoard::overlapping(DeviceRange range) const {
  if (range.begin >= range.end) return {};
  const std::span<Entry> all = entries();
  const auto first = std::partition_point(
      all.begin(), all.end(), [&](const Entry& entry) { return entry.range.end <= range.begin; });
  const auto last = std::partition_point(
      first, all.end(), [&](const Entry& entry) { return entry.range.begin < range.end; });
  return {first, last};
}

bool SaveBoard::is_safe(DeviceRange range) const {
  if (finished()) return true;
  const std::span<Entry> chunks = overlapping(range);
  return std::all_of(chunks.begin(), chunks.end(),
                     [](const Entry& entry) { return entry.state == State::kSafe; });
}

Status SaveBoard::wait_for(DeviceRange range, std::chrono::milliseconds patience) const {
  return wait(overlapping(range), patience);
}

Status SaveBoard::wait_for_all(std::chrono::milliseconds patience) const {
  return wait(entries(), patience);
}

void SaveBoard::request(std::span<Entry> chunks) const {
  bool marked = false;
  for (Entry& entry : chunks) {
    State state = entry.state;
    if (state == State::kUnsaved)
      marked |= entry.state.compare_exchange_strong(state, State::kWanted);
  }
  if (!marked) return;
  ++header().requests;
  ring();
}

Status SaveBoard::wait(std::span<Entry> chunks, std::chrono::milliseconds patience) const {
  if (finished()) return {};
  request(chunks);
  std::optional<uint32_t> seen;
  Deadline deadline;
  for (;;) {
    const uint32_t progress = header().progress;
    while (!chunks.empty() && chunks.front().state == State::kSafe) chunks = chunks.subspan(1);
    if (chunks.empty() || finished()) return {};
    const Deadline now = Clock::now();
    if (progress != seen) deadline = now + patience;
    seen = progress;
    if (now >= deadline) {
      finish();
      return Error{"the save of device memory made no progress for " +
                       std::to_string(patience.count()) + " ms, and is given up",
                   "check the disk of the job directory"};
    }
    futex_wait(header().progress, progress, deadline - now);
  }
}

std::optional<size_t> SaveBoard::next_wanted() {
  if (const uint32_t requests = header().requests; requests != requests_seen_) {
    requests_seen_ = requests;
    cursor_ = 0;
  }
  for (const std::span<Entry> all = entries(); cursor_ < all.size(); ++cursor_) {
    if (all[cursor_].state == State::kWanted) return cursor_;
  }
  return std::nullopt;
}

bool SaveBoard::is_safe(size_t index) const { return entries()[index].state == State::kSafe; }

void SaveBoard::mark_safe(size_t index) const {
  entries()[index].state = State::kSafe;
  announce();
}

void SaveBoard::finish() const {
  header().finished = true;
  announce();
  ring();
}

void SaveBoard::announce() const {
  ++header().progress;
  futex_wake_all(header().progress);
}

void SaveBoard::sleep(uint32_t bell, std::chrono::milliseconds timeout) const {
  futex_wait(header().bell, bell, timeout);
}

void SaveBoard::ring() const {
  ++header().bell;
  futex_wake_all(header().bell);
}

}  // namespace reprise
