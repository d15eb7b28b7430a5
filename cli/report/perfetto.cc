#include <fmt/format.h>

#include "analysis/footprint/launch_evaluator.h"
#include "cli/report/lanes.h"
#include "cli/report/timeline.h"

namespace reprise::cli {
namespace {

constexpr size_t kFlushBytes = kMiB;

// Microseconds, exactly: rounding could make a bar outlast the one that holds it.
void add_time(fmt::memory_buffer& out, const char* key, int64_t nanoseconds) {
  fmt::format_to(fmt::appender(out), R"(,"{}":{}.{:03})", key, nanoseconds / 1000,
                 nanoseconds % 1000);
}

void add_details(fmt::memory_buffer& out, const msg::Span& span, uint32_t rank) {
  const auto text = fmt::appender(out);
  if (span.correlation != 0) {
    fmt::format_to(text, R"(,"bind_id":"0x{:x}{:03x}","flow_{}":true)",
                   span.correlation & ((uint64_t{1} << 52) - 1), rank,
                   profile::is_on_device(span.kind) ? "in" : "out");
  }
  if (span.kind == msg::SpanKind::kLaunch) {
    fmt::format_to(text, R"(,"args":{{"launch":{},"verdict":"{}"}})", span.number,
                   name_of(std::min(static_cast<Verdict>(span.verdict), Verdict::kUnknown)));
  } else if (span.bytes > 0) {
    fmt::format_to(text, R"(,"args":{{"bytes":{}}})", span.bytes);
  }
}

}  // namespace

void write_perfetto_trace(const JobProfile& job, std::FILE* file) {
  const Lanes all = Lanes::of(job);
  const int64_t origin = job.origin();
  fmt::memory_buffer out;
  const auto text = fmt::appender(out);
  const auto flush = [&] {
    std::fwrite(out.data(), 1, out.size(), file);
    out.clear();
  };
  fmt::format_to(text, R"({{"displayTimeUnit":"ns","traceEvents":[)"
                       "\n"
                       R"({{"ph":"M","name":"process_name","pid":1,"args":{{"name":"job"}}}})");
  for (uint32_t rank = 0; rank < job.job.ranks; ++rank) {
    fmt::format_to(text,
                   ",\n"
                   R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"rank {}"}}}})",
                   rank + 2, rank);
  }
  uint32_t thread = job.job.ranks + 1;  // Perfetto takes one with a process's id for that process.
  for (const Lane& lane : all.lanes) {
    const std::string place =
        fmt::format(R"("pid":{},"tid":{})", lane.rank ? *lane.rank + 2 : 1, ++thread);
    fmt::format_to(text,
                   ",\n"
                   R"({{"ph":"M","name":"thread_name",{},"args":{{"name":"{}"}}}})",
                   place, lane.name);
    for (const Bar& bar : lane.bars) {
      fmt::format_to(text,
                     ",\n"
                     R"({{"ph":"X","name":{},"cat":"{}",{})",
                     all.names[bar.name], category_of(bar), place);
      add_time(out, "ts", bar.time.begin - origin);
      add_time(out, "dur", bar.time.end - bar.time.begin);
      if (bar.span != nullptr) add_details(out, *bar.span, *lane.rank);
      out.push_back('}');
      if (out.size() >= kFlushBytes) flush();
    }
  }
  fmt::format_to(text, "\n]}}\n");
  flush();
}

}  // namespace reprise::cli
