#include "common/base/file_trail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <vector>

#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise::file_journal {
namespace {

enum class Event : uint64_t { kPutting, kPut, kOpened, kClosed, kOutsiders, kSettled, kRecreated };

// A kSettled record comes first, and its bytes follow it.
struct Record {
  Event event;
  uint64_t size_bytes = 0;  // Of the file, or of the outsiders' bytes.
  uint64_t identity = 0;
  uint64_t offset = 0;
  uint64_t stamp = 0;
};

struct History {
  std::string settled;
  std::vector<Record> records;
};

using Range = std::pair<uint64_t, uint64_t>;

// FNV-1a.
uint64_t mix(uint64_t hash, std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

// Inode numbers are reused at once, so a file whose birth is not known has the identity 0.
Record describe(Event event, int at, const char* path) {
  struct statx info{};
  if (statx(at, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH,
            STATX_TYPE | STATX_SIZE | STATX_INO | STATX_BTIME, &info) != 0) {
    return {event};
  }
  if (!S_ISREG(info.stx_mode) || (info.stx_mask & STATX_BTIME) == 0) return {event, info.stx_size};
  const uint64_t born = info.stx_btime.tv_sec * uint64_t{1'000'000'000} + info.stx_btime.tv_nsec;
  return {event, info.stx_size, mix(born, std::as_bytes(std::span(&info.stx_ino, 1)))};
}

// Changes with a reboot, which may have lost the last records, and when the job is copied, which
// gives each of its files another identity.
uint64_t stamp_of(int trail) {
  const Result<std::string> boot = read_file("/proc/sys/kernel/random/boot_id");
  const uint64_t identity = describe({}, trail, "").identity;
  return boot ? mix(identity, bytes_of(*boot)) : identity;
}

Status append(const std::string& file, Record record) {
  const Fd trail = REPRISE_TRY(open_file(file, O_WRONLY | O_CREAT | O_APPEND));
  record.stamp = stamp_of(trail.get());
  return write_all(trail.get(), std::as_bytes(std::span(&record, 1)));
}

// The records are all there, or none is.
Result<History> read_history(const std::string& file) {
  if (access(file.c_str(), F_OK) != 0) return History{};
  const uint64_t stamp = stamp_of(REPRISE_TRY(open_file(file, O_RDONLY)).get());
  const std::string contents = REPRISE_TRY(read_file(file));
  History history;
  std::string_view rest = contents;
  for (Record record{}; rest.size() >= sizeof(record);) {
    std::memcpy(&record, rest.data(), sizeof(record));
    rest.remove_prefix(sizeof(record));
    if (record.event == Event::kSettled && record.size_bytes <= rest.size()) {
      history.settled = rest.substr(0, record.size_bytes);
      rest.remove_prefix(record.size_bytes);
    } else if (record.stamp == stamp) {
      history.records.push_back(record);
    } else {
      return History{std::move(history.settled)};
    }
  }
  if (!rest.empty()) history.records.clear();
  return history;
}

// Sorted. They may overlap, and reach past the end of the file.
std::vector<Range> outsiders_ranges(const std::vector<Record>& records) {
  std::vector<Range> ranges;
  std::optional<uint64_t> closed_at;
  bool saved_whole = false;  // Later sizes are not of the contents that a rollback puts back.
  for (const Record& record : records) {
    saved_whole |= record.event == Event::kPutting;
    if (record.event == Event::kClosed && saved_whole) continue;
    if (record.event == Event::kOutsiders) {
      ranges.emplace_back(record.offset, record.offset + record.size_bytes);
    } else if (record.event == Event::kClosed) {
      closed_at = closed_at.value_or(record.size_bytes);
    } else if (closed_at && record.event != Event::kRecreated) {
      ranges.emplace_back(*std::exchange(closed_at, std::nullopt), record.size_bytes);
    }
  }
  if (closed_at) ranges.emplace_back(*closed_at, UINT64_MAX);
  std::sort(ranges.begin(), ranges.end());
  return ranges;
}

}  // namespace

Status Trail::note_putting() const { return append(file_, {Event::kPutting}); }

Status Trail::note_put() const {
  return append(file_, describe(Event::kPut, AT_FDCWD, path_.c_str()));
}

Status Trail::note_opened() const {
  return append(file_, describe(Event::kOpened, AT_FDCWD, path_.c_str()));
}

Status Trail::note_closed() const {
  // A read lease is granted only while nobody has the file open for writing, by whatever copy of a
  // descriptor, and whoever opens it meanwhile waits. That would also send us SIGIO, which kills.
  const Result<Fd> file = open_file(path_, O_RDONLY | O_NONBLOCK);
  if (!file || fcntl(file->get(), F_SETSIG, SIGURG) != 0 ||
      fcntl(file->get(), F_SETLEASE, F_RDLCK) != 0) {
    return {};
  }
  fcntl(file->get(), F_SETOWN, 0);
  const Result<uint64_t> size_bytes = size_of(file->get());
  Status noted = size_bytes ? append(file_, {Event::kClosed, *size_bytes}) : Status();
  // Closing is not enough: a child forked meanwhile shares the lease.
  fcntl(file->get(), F_SETLEASE, F_UNLCK);
  return noted;
}

Status Trail::note_outsiders(uint64_t offset, uint64_t size_bytes) const {
  return append(file_, {.event = Event::kOutsiders, .size_bytes = size_bytes, .offset = offset});
}

bool Trail::exists() const { return access(file_.c_str(), F_OK) == 0; }

Status Trail::discard_identities() const {
  return exists() ? append(file_, {Event::kRecreated}) : Status();
}

Result<bool> Trail::was_replaced() const {
  const std::vector<Record> records = REPRISE_TRY(read_history(file_)).records;
  const uint64_t identity = describe({}, AT_FDCWD, path_.c_str()).identity;
  const auto puts = std::ranges::count(records, Event::kPut, &Record::event);
  return identity != 0 && puts > 0 &&
         std::ranges::count(records, Event::kRecreated, &Record::event) == 0 &&
         puts == std::ranges::count(records, Event::kPutting, &Record::event) &&
         std::ranges::count(records, identity, &Record::identity) == 0;
}

Result<std::string> Trail::settle_appends(uint64_t length) const {
  if (!exists()) return std::string();
  History history = REPRISE_TRY(read_history(file_));
  std::string& bytes = history.settled;
  uint64_t done = length + bytes.size();
  for (auto [begin, end] : outsiders_ranges(history.records)) {
    if (end <= std::max(begin, done)) continue;
    const Fd file = REPRISE_TRY(open_file(path_, O_RDONLY));
    begin = std::max(begin, done);
    end = std::min(end, REPRISE_TRY(size_of(file.get())));
    if (end <= begin) continue;
    bytes.resize(bytes.size() + (end - begin));
    REPRISE_TRY(read_exactly_at(file.get(),
                                std::as_writable_bytes(std::span(bytes).last(end - begin)), begin));
    done = end;
  }
  // The usual case must need no free space.
  if (bytes.empty()) {
    if (unlink(file_.c_str()) != 0) return errno_error("cannot remove " + file_);
    return std::string();
  }
  const Record head{Event::kSettled, bytes.size()};
  const std::string contents = std::string(text_of(std::as_bytes(std::span(&head, 1)))) + bytes;
  REPRISE_TRY(publish_file(file_, bytes_of(contents)));
  return std::move(bytes);
}

}  // namespace reprise::file_journal
