#include "interceptor/hooks/verdict_lines.h"

#include <fmt/core.h>

#include "interceptor/pass.h"

namespace reprise::interceptor::hooks {
namespace {

// A kernel's name may hold any bytes, which a JSON library would refuse as not being UTF-8.
std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c < ' ' || c > '~' ? fmt::format("\\u{:04x}", c) : std::string(1, c);
  }
  return quoted + '"';
}

}  // namespace

void write_verdict(const Attachment& attachment, const LaunchReport& report, bool is_checked) {
  const std::string line = fmt::format(
      "{{\"rank\":{},\"launch\":{},\"kernel\":{},\"verdict\":\"{}\",\"reason\":{}{}{}{}}}\n",
      attachment.welcome.rank, attachment.block().launches(), json_string(report.kernel),
      name_of(report.judgement.verdict), json_string(report.judgement.reason()),
      report.call.empty() ? "" : R"(,"call":)" + json_string(report.call),
      report.is_verified ? R"(,"verified":true)" : "", is_checked ? R"(,"checked":true)" : "");
  if (const Status written = write_all(attachment.verdicts.get(), bytes_of(line)); !written) {
    stop_job({written.error().within("verdicts").cause, "make room in the job directory"});
  }
}

}  // namespace reprise::interceptor::hooks
