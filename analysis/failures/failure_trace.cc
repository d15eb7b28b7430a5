#include "analysis/failures/failure_trace.h"

#include <fmt/core.h>
#include <iconv.h>

#include "analysis/failures/columns.h"
#include "analysis/failures/delimited.h"
#include "analysis/failures/json_table.h"
#include "analysis/failures/rows.h"
#include "analysis/failures/sacct.h"
#include "analysis/failures/text.h"
#include "analysis/failures/times.h"

namespace reprise::failures {
namespace {

Result<std::string> from_utf16(std::string_view bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return errno_error("cannot convert from UTF-16", "save the log as UTF-8");
  }
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it.
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) {
    return Error{fmt::format("the UTF-16 is broken at byte {}", bytes.size() - in_left),
                 "save the log as UTF-8"};
  }
  text.resize(text.size() - out_left);
  return text;
}

// Without the fence of a log that was copied from a ticket or a chat.
std::string_view unfenced(std::string_view text) {
  const std::string_view block = trim(text);
  const size_t first_end = block.find('\n');
  if (!block.starts_with("```") || !block.ends_with("\n```")) return text;
  return block.substr(first_end, block.size() - first_end - 3);
}

Result<Table> table_of(std::string_view contents) {
  std::string converted;
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    converted = REPRISE_TRY(from_utf16(contents));
    contents = converted;
  }
  if (const size_t zero = contents.find('\0'); zero != contents.npos) {
    return Error{fmt::format("this is not text: byte {} is zero", zero),
                 "unpack it, or save it as CSV or JSON in UTF-8"};
  }
  contents = unfenced(contents);
  return looks_like_json(contents) ? table_from_json(contents) : table_from_delimited(contents);
}

}  // namespace

Result<FailureTrace> parse_trace(std::string_view contents, const TraceFlags& flags) {
  if (contents.size() > kMostTraceBytes) {
    return Error{fmt::format("the log is over {} GiB", kMostTraceBytes / kGiB),
                 "keep only the failures, or a shorter period"};
  }
  REPRISE_TRY(check_time_flags(flags));
  const Table table = REPRISE_TRY(table_of(contents));
  if (table.rows() == 0 || table.columns() == 0) {
    return Error{"the log holds no events", "give one with a row and a time for each failure"};
  }
  const std::vector<Condition> conditions = REPRISE_TRY(parse_conditions(table, flags.where));
  const std::optional<Jobs> jobs = REPRISE_TRY(read_sacct(table, flags, conditions));
  const TimeColumn time =
      jobs ? jobs->time : REPRISE_TRY(choose_time_column(table, flags.time_column));
  const Selection selection =
      jobs ? jobs->selection : REPRISE_TRY(select_failures(table, time, conditions));
  Times times = REPRISE_TRY(read_times(table, time, selection.failures, flags));

  const std::string which =
      selection.reading.empty()
          ? "every row is a failure"
          : fmt::format("failures are the {} where {}", jobs ? "jobs" : "rows", selection.reading);
  return FailureTrace{
      .seconds = std::move(times.seconds),
      .rows = jobs ? jobs->count : table.rows(),
      .reading = fmt::format("times are {} from {}; {}", times.reading, time.label(table), which)};
}

}  // namespace reprise::failures
