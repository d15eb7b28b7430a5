#include <fmt/format.h>

#include <algorithm>

#include "cli/report/lanes.h"
#include "cli/report/page_parts.h"
#include "cli/report/timeline.h"

namespace reprise::cli {
namespace {

// What a browser draws without delay.
constexpr size_t kMostBars = 100'000;

// The ranks' lanes keep their latest bars, and those of the job all of theirs.
int64_t shown_from(const Lanes& all) {
  std::vector<int64_t> begins;
  for (const Lane& lane : all.lanes) {
    for (const Bar& bar : lane.bars) {
      if (lane.rank) begins.push_back(bar.time.begin);
    }
  }
  if (begins.size() <= kMostBars) return 0;
  std::ranges::nth_element(begins, begins.end() - kMostBars);
  return *(begins.end() - kMostBars);
}

// Each bar is [begin, length, name, depth, category], in microseconds.
std::string timeline_of(const JobProfile& job) {
  const Lanes all = Lanes::of(job);
  const int64_t origin = job.origin();
  const int64_t from = shown_from(all);
  std::vector<std::string> lanes;
  std::vector<std::string> names(all.names.size(), "0");
  for (const Lane& lane : all.lanes) {
    std::vector<std::string> bars;
    for (const Bar& bar : lane.bars) {
      if (lane.rank && bar.time.end < from) continue;
      names[bar.name] = all.names[bar.name];
      bars.push_back(fmt::format(R"([{:.1f},{:.1f},{},{},"{}"])", (bar.time.begin - origin) / 1e3,
                                 (bar.time.end - bar.time.begin) / 1e3, bar.name, bar.depth,
                                 category_of(bar)));
    }
    if (bars.empty()) continue;
    lanes.push_back(fmt::format(R"({{"rank":{},"name":"{}","bars":[{}]}})",
                                lane.rank ? std::to_string(*lane.rank) : "null", lane.name,
                                fmt::join(bars, ",")));
  }
  return fmt::format(R"({{"whole":{},"names":[{}],"lanes":[{}]}})", from == 0,
                     fmt::join(names, ","), fmt::join(lanes, ","));
}

// In JSON a "<" can only be inside a string, where it could end the script that holds it.
std::string inert(std::string_view json) {
  std::string safe;
  for (const char letter : json) letter == '<' ? safe += "\\u003c" : safe += letter;
  return safe;
}

}  // namespace

void write_page(const JobProfile& job, const std::string& report, std::FILE* out) {
  const std::string page = fmt::format(
      R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Reprise report</title>
<style>{}</style></head><body>
<noscript>This page needs JavaScript. `reprise report` prints the same as text.</noscript>
<script type="application/json" id="report">{}</script>
<script type="application/json" id="bars">{}</script>
<script>{}</script></body></html>
)",
      kPageStyle, inert(report), inert(timeline_of(job)), kPageScript);
  std::fwrite(page.data(), 1, page.size(), out);
}

}  // namespace reprise::cli
