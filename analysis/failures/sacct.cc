#include "analysis/failures/sacct.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_set>

#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr std::string_view kCommand =
    "run sacct --allusers --allocations --duplicates --parsable2 --starttime YYYY-MM-DD "
    "--format JobID,State,End";

constexpr size_t kFailedStates = 5;  // The first of kStates.
constexpr auto kStates = std::to_array<std::string_view>(
    {"NODE_FAIL",    "FAILED",    "PREEMPTED",    "OUT_OF_MEMORY", "BOOT_FAIL",   "COMPLETED",
     "CANCELLED",    "TIMEOUT",   "RUNNING",      "PENDING",       "DEADLINE",    "REQUEUED",
     "RESIZING",     "REVOKED",   "SUSPENDED",    "COMPLETING",    "CONFIGURING", "STOPPED",
     "SPECIAL_EXIT", "SIGNALING", "REQUEUE_HOLD", "REQUEUE_FED",   "STAGE_OUT",   "RESV_DEL_HOLD"});

// The index in kStates of "FAILED", "OUT_OF_ME+" or "CANCELLED by 1000".
std::optional<size_t> state_of(std::string_view text) {
  const bool cut = text.ends_with('+');
  text = text.substr(0, text.find_first_of(" +,"));
  std::optional<size_t> found;
  for (size_t state = 0; state < kStates.size() && !text.empty(); ++state) {
    if (!same_letters(text, cut ? kStates[state].substr(0, text.size()) : kStates[state])) continue;
    if (found && *found < kFailedStates) return std::nullopt;  // "P+"
    found = found.value_or(state);
  }
  return found;
}

struct Fields {
  std::optional<size_t> job;
  std::optional<size_t> state;
  std::optional<size_t> end;
};

std::optional<size_t> column_among(const Table& table, std::string_view names) {
  for (size_t column = 0; column < table.columns(); ++column) {
    if (is_among(Words(table.names[column]).joined(), names)) return column;
  }
  return std::nullopt;
}

bool is_sacct(const Table& table, const Fields& fields, const TraceFlags& flags) {
  if (!fields.end && column_among(table, "time timestamp date datetime")) return false;
  if (!fields.state) {
    return fields.job && fields.end && flags.where.empty() &&
           is_among(table.names[*fields.job], "jobid jobidraw") && !column_among(table, "status");
  }
  const size_t sample = std::min<size_t>(table.rows(), 100);
  size_t states = 0;
  for (size_t row = 0; row < sample; ++row)
    states += state_of(table.cell(row, *fields.state)) ? 1 : 0;
  if (states * 2 < sample) return false;
  if (fields.job) return fields.end || is_among(table.names[*fields.job], "jobid jobidraw");
  return fields.end && flags.time_column.empty();
}

Status check_not_headless(const Table& table) {
  for (size_t column = 0; column < table.columns(); ++column) {
    if (!table.names[column].empty()) return {};
    for (size_t row = 0; row < std::min<size_t>(table.rows(), 1000); ++row) {
      const std::string_view cell = table.cell(row, column);
      if (!(cell.ends_with(".batch") || cell.ends_with(".extern")) || !is_digit(cell[0])) continue;
      return Error{fmt::format("{}: {} is a step in output of sacct that has no header",
                               table.place(row), shown(cell)),
                   std::string(kCommand)};
    }
  }
  return {};
}

// Without steps, and without the copies that the outputs for overlapping periods have.
Rows jobs_of(const Table& table, const Fields& fields, size_t time) {
  Rows jobs;
  std::unordered_set<std::string> seen;
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string_view id = table.cell(row, *fields.job);
    if (id.find('.') != id.npos) continue;
    const std::string key =
        fmt::format("{}|{}|{}", id, table.cell(row, *fields.state), table.cell(row, time));
    if (id.empty() || id.ends_with('+') || seen.insert(key).second) jobs.push_back(row);
  }
  return jobs;
}

Result<Rows> failed_among(const Table& table, const Rows& jobs, size_t column) {
  Rows failed;
  for (const size_t row : jobs) {
    const std::optional<size_t> state = state_of(table.cell(row, column));
    if (!state) {
      return Error{fmt::format("{}: {} is not a state of a Slurm job", table.place(row),
                               shown(table.cell(row, column))),
                   fmt::format("name each state that is a failure with --where {}=VALUE",
                               table.flag_name(column))};
    }
    if (*state < kFailedStates) failed.push_back(row);
  }
  return failed;
}

// Lets --where State=CANCELLED meet "CANCELLED by 1000" and "CANCELLED+" too.
void add_spellings(const Table& table, const Rows& jobs, Condition& condition) {
  std::set<size_t> wanted;
  for (const std::string& value : condition.values) {
    const std::optional<size_t> state = state_of(value);
    if (state && value.find(' ') == value.npos) wanted.insert(*state);
  }
  for (const size_t row : jobs) {
    const std::string_view cell = table.cell(row, condition.column);
    const auto same = [&](const std::string& value) { return same_letters(value, cell); };
    if (wanted.contains(state_of(cell).value_or(kStates.size())) &&
        std::ranges::none_of(condition.values, same)) {
      condition.values.emplace_back(cell);
    }
  }
}

Result<Selection> select_jobs(const Table& table, const Rows& jobs, size_t state,
                              std::vector<Condition>& conditions) {
  const auto on_state = std::ranges::find(conditions, state, &Condition::column);
  if (on_state != conditions.end()) {
    add_spellings(table, jobs, *on_state);
    return select_where(table, jobs, conditions);
  }
  constexpr std::string_view kNames = "NODE_FAIL, FAILED, PREEMPTED, OUT_OF_MEMORY or BOOT_FAIL";
  Rows failed = REPRISE_TRY(failed_among(table, jobs, state));
  if (failed.empty()) {
    return Error{fmt::format("no job is in the state {}", kNames),
                 "give sacct an earlier --starttime, or name other states with --where"};
  }
  Selection selection = REPRISE_TRY(select_where(table, std::move(failed), conditions));
  selection.reading = fmt::format("the state is {}{}{}", kNames, conditions.empty() ? "" : " and ",
                                  selection.reading);
  return selection;
}

}  // namespace

Result<std::optional<Jobs>> read_sacct(const Table& table, const TraceFlags& flags,
                                       std::vector<Condition> conditions) {
  REPRISE_TRY(check_not_headless(table));
  const Fields fields{column_among(table, "jobid jobidraw"),
                      column_among(table, "state statecurrent"),
                      column_among(table, "end timeend")};
  if (!is_sacct(table, fields, flags)) return std::optional<Jobs>();
  const auto lacks = [](std::string_view what) {
    return Error{fmt::format("this output of sacct has no {}", what), std::string(kCommand)};
  };
  if (!fields.end && flags.time_column.empty()) return lacks("column End, the time of a failure");
  if (!fields.state) return lacks("column State, which tells failures from other jobs");
  if (!fields.job) return lacks("column JobID, which tells jobs from their steps");

  Jobs result;
  result.time = flags.time_column.empty()
                    ? TimeColumn{*fields.end}
                    : REPRISE_TRY(choose_time_column(table, flags.time_column));
  const Rows jobs = jobs_of(table, fields, result.time.column);
  if (jobs.empty()) return lacks("jobs, only steps");
  result.count = jobs.size();
  result.selection = REPRISE_TRY(select_jobs(table, jobs, *fields.state, conditions));
  for (const size_t row : result.selection.failures) {
    if (!table.cell(row, *fields.job).ends_with('+')) continue;
    return Error{fmt::format("{}: the JobID {} is cut off, and may be that of a step",
                             table.place(row), shown(table.cell(row, *fields.job))),
                 std::string(kCommand)};
  }
  return std::optional(std::move(result));
}

}  // namespace reprise::failures
