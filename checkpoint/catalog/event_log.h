// A job's append-only log: one JSON object on each line of events.jsonl.
//
// A crash may tear the last line. Readers pass over what is not a whole event, and the next writer
// begins a new line. There is one writer at a time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/catalog/job_history.h"
#include "common/base/fd.h"

namespace reprise {

class EventLog {
 public:
  static Result<EventLog> open(const std::string& job_directory);

  // The event then survives this process. It survives the machine after sync().
  Status append(const JobEvent& event);
  // From any thread.
  Status sync() const;

 private:
  explicit EventLog(Fd file) : file_(std::move(file)) {}

  Fd file_;
};

std::string format_event(const JobEvent& event);
std::optional<JobEvent> parse_event(std::string_view line);
const char* name_of(EventKind kind);
const char* name_of(Outcome outcome);
const char* name_of(RecoveryRung rung);
const char* name_of(msg::Tier tier);
// Of a job that is not running: "new", "interrupted", or the name of its last outcome.
const char* state_of(const JobHistory& history);

// The log's whole lines, from a byte offset on. Empty if there is no log yet.
Result<std::string> read_event_lines(const std::string& job_directory, uint64_t offset = 0);
// Takes the first line off `lines`, without its newline.
std::string_view take_line(std::string_view& lines);
Result<std::vector<JobEvent>> read_events(const std::string& job_directory);
Result<JobHistory> read_history(const std::string& job_directory);

// The JSON that `--summary` writes.
std::string format_summary(const JobHistory& history);

}  // namespace reprise
