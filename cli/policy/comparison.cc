#include "cli/policy/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "coordinator/policy/policy.h"

namespace reprise::cli {
namespace {

constexpr int kBarColumns = 36;

struct Row {
  std::string name;
  double share;
  double low;
  double high;
};

std::vector<Row> rows_of(const Document& comparison) {
  std::vector<Row> rows;
  for (const auto& [name, share] : comparison.at("waste").items()) {
    const Document& interval = comparison.at("intervals").at(name);
    rows.push_back({name, share, interval.at(0), interval.at(1)});
  }
  return rows;
}

double widest(const std::vector<Row>& rows) { return std::ranges::max(rows, {}, &Row::high).high; }

// The waste, and then the rest of its interval.
std::string bar_of(const Row& row, double whole) {
  const auto columns = [&](double share) { return std::lround(share / whole * kBarColumns); };
  return std::string(columns(row.low), '#') +
         std::string(columns(row.share) - columns(row.low), '=') +
         std::string(columns(row.high) - columns(row.share), '-');
}

std::string time_of(const Document& seconds) { return policy::time_text(seconds); }

}  // namespace

std::string comparison_text(const Document& comparison) {
  const Document& trace = comparison.at("trace");
  const Document& job = comparison.at("job");
  std::string text = fmt::format(
      "trace   {}\n        {} failures at {} moments, one every {}; {} simulated, {} time(s)\n",
      trace.value("reading", ""), trace.value("failures", 0), trace.value("moments", 0),
      time_of(trace.at("mean_gap_seconds")), trace.value("simulated", 0),
      trace.value("replays", 0));
  text += fmt::format(
      "job     {}; tiers: {}; a restart takes {}; {:.0f}% of failures take a node\n",
      job.value("name", ""), fmt::join(job.at("tiers").get<std::vector<std::string>>(), ", "),
      time_of(job.at("restart_seconds")), 100 * job.value("node_loss", 0.0));

  const std::vector<Row> rows = rows_of(comparison);
  const double baseline = comparison.at("waste").at("young_daly");
  text += fmt::format("\n{:<12} {:>7}  {:>17}  {:>10}\n", "POLICY", "WASTE", "95% INTERVAL",
                      "YOUNG/DALY");
  for (const Row& row : rows) {
    text += fmt::format("{:<12} {:>6.2f}%  {:>6.2f} to {:>6.2f}%  {:>10.2f}  {}\n", row.name,
                        100 * row.share, 100 * row.low, 100 * row.high, row.share / baseline,
                        bar_of(row, widest(rows)));
  }
  text += fmt::format("\nfixed is the best period in hindsight, {}.\n",
                      time_of(comparison.at("fixed_period_seconds")));
  std::vector<std::string> gains;
  for (const auto& [name, gain] : comparison.at("gains").items())
    gains.push_back(fmt::format("{} {:.2f}", name, 100 * gain.get<double>()));
  return text + fmt::format("Points gained on young_daly: {}.\n", fmt::join(gains, ", "));
}

std::string comparison_svg(const Document& comparison) {
  constexpr double kLeft = 110;
  constexpr double kWidth = 440;
  constexpr double kRowHeight = 34;
  const std::vector<Row> rows = rows_of(comparison);
  const auto x = [&](double share) { return kLeft + share / widest(rows) * kWidth; };
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{}" font-family="sans-serif" )"
      R"(font-size="14"><rect width="100%" height="100%" fill="white"/>)"
      R"(<text x="10" y="24" font-weight="bold">Wall time wasted, with 95% intervals</text>)",
      50 + kRowHeight * rows.size());
  double y = 56;
  for (const Row& row : rows) {
    svg += fmt::format(
        "\n"
        R"(<text x="10" y="{text}">{name}</text>)"
        R"(<rect x="{left}" y="{top}" width="{width:.1f}" height="22" fill="#7aa6d6"/>)"
        R"(<path d="M{low:.1f} {y}H{high:.1f}m0-6v12M{low:.1f} {y}m0-6v12" stroke="black"/>)"
        R"(<text x="{label:.1f}" y="{text}">{percent:.2f}%</text>)",
        fmt::arg("name", row.name), fmt::arg("left", kLeft), fmt::arg("y", y),
        fmt::arg("top", y - 11), fmt::arg("text", y + 5), fmt::arg("width", x(row.share) - kLeft),
        fmt::arg("low", x(row.low)), fmt::arg("high", x(row.high)),
        fmt::arg("label", x(row.high) + 8), fmt::arg("percent", 100 * row.share));
    y += kRowHeight;
  }
  return svg + "\n</svg>\n";
}

}  // namespace reprise::cli
