#include "checkpoint/catalog/event_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "common/base/files.h"
#include "common/protocol/job_paths.h"

namespace reprise {
namespace {

using Json = nlohmann::ordered_json;

// In the order of their enums.
constexpr std::array kKinds{"started",  "injected", "committed", "abandoned",
                            "recovery", "finished", "takeover"};
constexpr std::array kRungs{"reexecute", "rollback", "relaunch"};
constexpr std::array kTiers{"job", "partner", "local"};
constexpr std::array kOutcomes{"completed", "failed", "refused", "stopped", "lost"};

template <typename Event, typename Fields>
void visit_commit_fields(Event& event, Fields& fields) {
  fields.plain("stall_seconds", event.stall_seconds);
  fields.plain("device_allocated", event.saved.device_allocated);
  fields.plain("device_stored", event.saved.device_stored);
  fields.plain("device_unchanged", event.saved.device_unchanged);
  fields.plain("device_shared", event.saved.device_shared);
  fields.plain("device_regenerable", event.saved.device_regenerable);
  fields.plain("packed", event.saved.packed);
  if (fields.has("tier")) fields.named("tier", event.tier, kTiers);
  fields.plain("recipes_allowed", event.costs.recipes_allowed);
  fields.plain("host_image", event.saved.host_image);
  fields.plain("host_stored", event.saved.host_stored);
  fields.plain("hash_seconds", event.costs.hash_seconds);
  fields.plain("dump_seconds", event.costs.dump_seconds);
  fields.plain("resume_seconds", event.costs.resume_seconds);
  fields.plain("wait_seconds", event.costs.wait_seconds);
  fields.plain("save_seconds", event.costs.save_seconds);
  fields.plain("stopped", event.costs.stopped);
  fields.optional("step_position", event.costs.step_position);
  fields.optional("written_bytes", event.costs.written_bytes);
  fields.optional("predicted_bytes", event.costs.predicted_bytes);
  fields.optional("predicted_stall_seconds", event.costs.predicted_stall_seconds);
}

// Shows `fields` every field that follows the event's kind, so that one list serves both ways.
template <typename Event, typename Fields>
void visit_fields(Event& event, Fields& fields) {
  fields.optional("rank", event.rank);
  fields.plain("time", event.unix_seconds);
  fields.plain("epoch", event.epoch);
  fields.plain("checkpoint", event.checkpoint);
  fields.plain("text", event.text);
  if (event.kind == EventKind::kRecovery) {
    fields.named("rung", event.rung, kRungs);
    fields.plain("corrupting_device", event.corrupting_device);
    fields.plain("lost_launches", event.lost_launches);
  } else if (event.kind == EventKind::kCommitted) {
    visit_commit_fields(event, fields);
  } else if (event.kind == EventKind::kFinished) {
    fields.named("outcome", event.outcome, kOutcomes);
    fields.plain("status", event.status);
  }
  fields.plain("launches", event.launches.total);
  fields.plain("idempotent", event.launches.idempotent);
  fields.plain("not_idempotent", event.launches.not_idempotent);
  fields.plain("unknown", event.launches.unknown);
  fields.plain("copied_aside", event.effort.copied_aside_bytes);
  fields.plain("copy_skipped", event.effort.copy_skipped_bytes);
  fields.plain("replayed", event.effort.replayed_launches);
  fields.plain("sampled", event.effort.sampled_launches);
  fields.plain("verified", event.effort.verified_launches);
  fields.plain("held_nanoseconds", event.effort.stall_nanoseconds);
  fields.plain("replay_nanoseconds", event.effort.replay_nanoseconds);
  fields.phases("phases", event.phases);
}

struct FieldWriter {
  static bool has(const char* /*key*/) { return true; }
  void plain(const char* key, const auto& value) { json[key] = value; }
  void optional(const char* key, const auto& value) {
    if (value) json[key] = *value;
  }
  void phases(const char* key, const std::vector<PhaseStart>& starts) {
    for (const auto& [name, time] : starts) json[key].push_back(Json::array({name, time}));
  }
  void named(const char* key, auto value, const auto& names) {
    json[key] = names.at(static_cast<size_t>(value));
  }
  Json json;
};

struct FieldReader {
  [[nodiscard]] bool has(const char* key) const { return json.contains(key); }
  void plain(const char* key, auto& value) { value = json.value(key, value); }
  void optional(const char* key, auto& value) {
    if (json.contains(key)) plain(key, value.emplace());
  }
  void phases(const char* key, std::vector<PhaseStart>& starts) {
    for (const Json& pair : json.value(key, Json::array()))
      starts.push_back({pair.at(0), pair.at(1)});
  }
  template <typename Enum>
  void named(const char* key, Enum& value, const auto& names) {
    const auto found = std::find(names.begin(), names.end(), json.value(key, ""));
    known = known && found != names.end();
    if (known) value = static_cast<Enum>(found - names.begin());
  }
  Json json;
  bool known = true;
};

}  // namespace

const char* name_of(EventKind kind) { return kKinds.at(static_cast<size_t>(kind)); }

const char* name_of(Outcome outcome) { return kOutcomes.at(static_cast<size_t>(outcome)); }

const char* name_of(RecoveryRung rung) { return kRungs.at(static_cast<size_t>(rung)); }

const char* name_of(msg::Tier tier) { return kTiers.at(static_cast<size_t>(tier)); }

const char* state_of(const JobHistory& history) {
  if (history.end) return name_of(history.end->outcome);
  return history.epoch == 0 ? "new" : "interrupted";
}

std::string format_event(const JobEvent& event) {
  FieldWriter writer;
  writer.named("event", event.kind, kKinds);
  visit_fields(event, writer);
  return writer.json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<JobEvent> parse_event(std::string_view line) try {
  FieldReader reader{Json::parse(line)};
  JobEvent event;
  reader.named("event", event.kind, kKinds);
  visit_fields(event, reader);
  if (!reader.known) return std::nullopt;
  return event;
} catch (const Json::exception&) {
  return std::nullopt;
}

Result<EventLog> EventLog::open(const std::string& job_directory) {
  Fd file =
      REPRISE_TRY(open_file(JobPaths(job_directory).event_log(), O_RDWR | O_CREAT | O_APPEND));
  REPRISE_TRY(sync_directory(job_directory));
  return EventLog(std::move(file));
}

Status EventLog::append(const JobEvent& event) {
  std::byte last{'\n'};
  const uint64_t size = REPRISE_TRY(size_of(file_.get()));
  if (size != 0) REPRISE_TRY(read_exactly_at(file_.get(), {&last, 1}, size - 1));
  keep_room(file_.get());  // A job whose end was not recorded would run again.
  const std::string line = (last == std::byte{'\n'} ? "" : "\n") + format_event(event) + "\n";
  if (Status written = write_all(file_.get(), bytes_of(line)); !written) {
    return written.error().within("the event log");
  }
  return {};
}

Status EventLog::sync() const {
  if (fdatasync(file_.get()) != 0) return errno_error("cannot sync the event log");
  return {};
}

Result<std::string> read_event_lines(const std::string& job_directory, uint64_t offset) {
  const std::string path = JobPaths(job_directory).event_log();
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::string();
  const Fd file = REPRISE_TRY(open_file(path, O_RDONLY));
  std::string text(std::max(offset, REPRISE_TRY(size_of(file.get()))) - offset, '\0');
  const Status read = read_exactly_at(file.get(), std::as_writable_bytes(std::span(text)), offset);
  if (!read) return read.error().within(path);
  text.resize(text.rfind('\n') + 1);
  return text;
}

std::string_view take_line(std::string_view& lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(std::min(lines.size(), line.size() + 1));
  return line;
}

Result<std::vector<JobEvent>> read_events(const std::string& job_directory) {
  const std::string text = REPRISE_TRY(read_event_lines(job_directory));
  std::vector<JobEvent> events;
  for (std::string_view rest = text; !rest.empty();) {
    if (auto event = parse_event(take_line(rest))) events.push_back(std::move(*event));
  }
  return events;
}

Result<JobHistory> read_history(const std::string& job_directory) {
  return JobHistory::of(REPRISE_TRY(read_events(job_directory)));
}

std::string format_summary(const JobHistory& history) {
  Json json;
  json["launches"] = {{"total", history.launches.total},
                      {"idempotent", history.launches.idempotent},
                      {"not_idempotent", history.launches.not_idempotent},
                      {"unknown", history.launches.unknown},
                      {"repeated", history.effort.replayed_launches + history.lost_launches}};
  json["checkpoints"] = {
      {"committed", history.committed},
      {"skipped", history.skipped},
      {"abandoned", history.abandoned},
      {"stall_seconds", static_cast<double>(history.effort.stall_nanoseconds) / 1e9}};
  json["device_bytes"] = {{"allocated", history.saved.device_allocated},
                          {"stored", history.saved.device_stored},
                          {"unchanged", history.saved.device_unchanged},
                          {"shared", history.saved.device_shared},
                          {"regenerable", history.saved.device_regenerable},
                          {"copied_aside", history.effort.copied_aside_bytes},
                          {"copy_skipped", history.effort.copy_skipped_bytes}};
  json["recoveries"] = {{"reexecute", history.reexecutions},
                        {"rollback", history.rollbacks},
                        {"relaunch", history.relaunches}};
  json["verification"] = {{"sampled", history.effort.sampled_launches},
                          {"verified", history.effort.verified_launches},
                          {"corruptions", history.corruptions}};
  return json.dump(2) + "\n";
}

}  // namespace reprise
