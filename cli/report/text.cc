// A report as a screenful of text.
#include <fmt/format.h>

#include <algorithm>

#include "cli/report/document.h"
#include "common/base/progress.h"

namespace reprise::cli {
namespace {

constexpr size_t kMostRows = 6;
constexpr size_t kNameWidth = 40;

// A name may hold anything, and a terminal obeys control characters.
std::string shown(const Document& name, size_t most = kNameWidth) {
  const std::string text = Document::parse(json_text(name));
  std::string plain;
  size_t letters = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if ((byte & 0xc0) != 0x80 && ++letters > most) return plain + "…";
    const bool is_wide_control = byte == 0xc2 && static_cast<unsigned char>(text[at + 1]) < 0xa0;
    at += is_wide_control;
    plain += byte < ' ' || byte == 0x7f || is_wide_control ? '?' : text[at];
  }
  return plain;
}

std::string duration(const Document& seconds) {
  if (seconds.is_null()) return "-";
  const double value = seconds;
  if (value == 0) return "0";
  if (value < 1e-3) return fmt::format("{:.1f} us", value * 1e6);
  return value < 1 ? fmt::format("{:.1f} ms", value * 1e3) : fmt::format("{:.2f} s", value);
}

std::string percent(const Document& share) {
  return share.is_null() ? "-" : fmt::format("{:.0f}%", 100 * share.get<double>());
}

std::string size(const Document& bytes) { return bytes.is_null() ? "-" : size_text(bytes); }

class Writer {
 public:
  explicit Writer(const Document& report) : report_(report) {}

  std::string write() {
    job();
    trace();
    checkpoints();
    runs();
    kernels();
    table("ranges", "RANGE", "ON DEVICE",
          [](const Document& row) { return duration(row["device_seconds"]); });
    table("collectives", "COLLECTIVE", "WAITING",
          [](const Document& row) { return duration(row["wait_seconds"]); });
    for (const Document& warning : report_["warnings"])
      text_ += "\nwarning: " + shown(warning, 200) + "\n";
    return text_;
  }

 private:
  template <typename... Args>
  void line(const char* label, fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format("{:<13}{}\n", label, fmt::format(format, std::forward<Args>(args)...));
  }

  void row(const std::string& name, const std::string& count, const std::string& time,
           const std::string& mean, const std::string& rest) {
    text_ += fmt::format("{:<{}} {:>8} {:>9} {:>9}  {}\n", name, kNameWidth + 1, count, time, mean,
                         rest);
  }

  void job() {
    const Document& job = report_["job"];
    const Document& goodput = report_["goodput"];
    const auto command = job["command"].get<std::vector<std::string>>();
    line("job", "{}", shown(fmt::format("{}", fmt::join(command, " ")), 200));
    line("", "{} rank(s) on the {} device, {}", job["ranks"].get<int>(), shown(job["device"]),
         shown(job["state"]));
    line("goodput", "{} of {}: {} useful, {} stalled, {} lost, {} recovering",
         percent(goodput["share"]), duration(goodput["wall_seconds"]),
         duration(goodput["useful_seconds"]), duration(goodput["stalled_seconds"]),
         duration(goodput["lost_seconds"]), duration(goodput["recovering_seconds"]));
  }

  void trace() {
    const Document& trace = report_["trace"];
    if (trace["spans"] == 0) return;
    line("trace", "{} spans{}, over {} of the ranks' time; kernels timed by {}",
         trace["spans"].get<uint64_t>(), trace["sampled"] ? " sampled" : "",
         duration(trace["recorded_seconds"]), shown(trace["kernel_times"]));
    if (const Document& steps = report_["steps"]; !steps.is_null()) {
      line("step", "{} launches in {}, at the median of {}", steps["launches"].get<int>(),
           duration(steps["median_seconds"]), steps["count"].get<int>());
    }
    line("device", "{} in kernels, {} idle; {} of communication overlaps a kernel",
         percent(report_["levels"][3]["share"]), percent(report_["idle"]["share"]),
         percent(report_["overlap"]["share"]));
    if (const Document& gaps = report_["idle"]["gaps"]; !gaps.empty()) {
      line("worst gap", "{} times {}, between {} and {}", gaps[0]["count"].get<int>(),
           duration(gaps[0]["mean_seconds"]), shown(gaps[0]["after"], 28),
           shown(gaps[0]["before"], 28));
    }
    if (const Document& rank = report_["straggler"]; !rank.is_null()) {
      line("straggler", "rank {}: the others waited {} for it alone", rank.get<int>(),
           duration(report_["ranks"][rank.get<size_t>()]["delayed_others_seconds"]));
    }
  }

  void checkpoints() {
    const Document& model = report_["cost_model"];
    if (const Document& taken = report_["checkpoints"]; !taken.empty()) {
      const Document& last = taken.back();
      line("checkpoints", "{}; the last stalled {} (predicted {}) and stored {} (predicted {})",
           taken.size(), duration(last["stall_seconds"]), duration(last["predicted_stall_seconds"]),
           size(last["device_bytes"]), size(last["predicted_device_bytes"]));
      if (!model["median_stall_error"].is_null()) {
        line("", "predictions are off by {} in stall and {} in bytes, at the median",
             percent(model["median_stall_error"]), percent(model["median_bytes_error"]));
      }
      if (!last["reason"].is_null())
        line("placement", "to {}, by {}", shown(last["tier"]), shown(last["reason"], 300));
    }
    const Document& positions = model["positions"];
    if (positions.empty()) return;
    const auto [least, most] = std::minmax_element(
        positions.begin(), positions.end(),
        [](const Document& a, const Document& b) { return a["device_bytes"] < b["device_bytes"]; });
    line("next cut", "{} to {} of device memory; least before launch {} of the step, {}",
         size((*least)["device_bytes"]), size((*most)["device_bytes"]),
         (*least)["position"].get<int>(), shown((*least)["kernel"], 28));
  }

  void runs() {
    if (!report_.contains("runs")) return;
    text_ += '\n';
    row("RUN, BY ITS DEEPEST LEVEL", "LAUNCHES", "TIME", "STEP", "OVERHEAD");
    for (const Document& run : report_["runs"]) {
      const Document& overhead = run["overhead"];
      row(run["level"], run["launches"].dump(), duration(run["seconds"]),
          duration(run["step_seconds"]),
          overhead.is_null() ? "-" : fmt::format("{:+.1f}%", 100 * overhead.get<double>()));
    }
  }

  void kernels() {
    table("kernels", "KERNEL", "IDEMPOTENT  BOUND BY (ESTIMATE)", [](const Document& kernel) {
      return fmt::format(
          "{:>10}  {}", percent(ratio(kernel["verdicts"]["idempotent"], kernel["launches"])),
          kernel["bound"].is_null() ? "unknown"
                                    : fmt::format("{}, at {}", shown(kernel["bound"]),
                                                  percent(kernel["share_of_ceiling"])));
    });
  }

  void table(const char* key, const char* title, const char* last_title,
             std::string (*last)(const Document&)) {
    const Document& rows = report_[key];
    if (rows.empty()) return;
    text_ += '\n';
    row(title, "COUNT", "TIME", "MEAN", last_title);
    for (size_t index = 0; index < std::min(rows.size(), kMostRows); ++index) {
      const Document& it = rows[index];
      row(shown(it["name"]), it[it.contains("count") ? "count" : "launches"].dump(),
          duration(it["seconds"]), duration(it["mean_seconds"]), last(it));
    }
    if (rows.size() > kMostRows) text_ += fmt::format("and {} more\n", rows.size() - kMostRows);
  }

  const Document& report_;
  std::string text_;
};

}  // namespace

std::string as_text(const Document& document) { return Writer(document).write(); }

}  // namespace reprise::cli
