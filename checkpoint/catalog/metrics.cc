#include "checkpoint/catalog/metrics.h"

#include <fmt/core.h>

#include "common/base/clock.h"

namespace reprise {
namespace {

// Every collector must find a label to be UTF-8, and a path may be any bytes.
std::string label_value(const std::string& text) {
  std::string value;
  for (const unsigned char byte : text) {
    const bool plain = byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' && byte != '%';
    value += plain ? std::string(1, byte) : fmt::format("%{:02X}", byte);
  }
  return value;
}

class Exposition {
 public:
  explicit Exposition(const std::string& directory) : directory_(label_value(directory)) {}

  void family(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP reprise_{0} {1}\n# TYPE reprise_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  void sample(auto value, std::string_view label = {}, std::string_view label_value = {}) {
    text_ += fmt::format("reprise_{}{{dir=\"{}\"{}}} {}\n", name_, directory_,
                         label.empty() ? "" : fmt::format(",{}=\"{}\"", label, label_value), value);
  }
  void single(std::string_view name, std::string_view help, auto value) {
    family(name, help);
    sample(value);
  }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string directory_;
  std::string name_;
  std::string text_;
};

}  // namespace

std::string format_metrics(const JobHistory& history, const std::string& directory, bool running,
                           double unix_seconds) {
  Exposition out(directory);
  out.single("running", "Whether the job is running.", running ? 1 : 0);
  out.single("updated_timestamp_seconds", "When these figures were taken.", unix_seconds);
  out.single("launches", "Kernel launches that stand, over all ranks.", history.launches.total);
  out.single("lost_launches_total", "Launches undone by rollbacks and relaunches.",
             history.lost_launches);
  out.family("checkpoints_total", "Checkpoints, by how they ended.");
  out.sample(history.committed, "outcome", "committed");
  out.sample(history.abandoned, "outcome", "abandoned");
  out.single("last_checkpoint_timestamp_seconds", "When the last one was committed, or 0.",
             history.last_commit_unix_seconds);
  out.single("stall_seconds_total", "Time held for checkpoints, summed over ranks.",
             seconds_of(static_cast<int64_t>(history.effort.stall_nanoseconds)));
  out.family("stored_bytes_total", "Bytes that checkpoints stored, before compression.");
  out.sample(history.saved.device_stored, "memory", "device");
  out.sample(history.saved.host_stored, "memory", "host");
  out.family("recoveries_total", "Recoveries, by rung.");
  out.sample(history.reexecutions, "rung", "reexecute");
  out.sample(history.rollbacks, "rung", "rollback");
  out.sample(history.relaunches, "rung", "relaunch");
  return out.text();
}

}  // namespace reprise
