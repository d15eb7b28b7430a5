// Keeps one rank's profile: tells its interceptor when to record, writes the spans to the job
// directory, and tells the coordinator the shape of the step. It has a thread of its own.
//
// A sampled profile is recorded in windows, spaced so that they cost a fixed share of the time.
// They begin at round times, and so together on all ranks.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "checkpoint/catalog/profile_files.h"
#include "common/base/mapping.h"
#include "common/protocol/rpc/coordinator_link.h"
#include "common/protocol/span_ring.h"

namespace reprise {

class Tracer {
 public:
  static Result<std::unique_ptr<Tracer>> start(CoordinatorLink& coordinator, uint32_t rank);
  ~Tracer();

  // Of the SpanRing.
  [[nodiscard]] int fd() const { return fd_.get(); }
  // While no application exists. The next one's spans belong to this epoch.
  void begin_epoch(uint64_t epoch);
  // Tells the coordinator now what the open window shows of the step.
  void catch_up();
  // Records a part of a checkpoint or a recovery that ends now, and gives its length.
  uint64_t add_phase(std::string_view name, int64_t begin);

 private:
  Tracer(CoordinatorLink& coordinator, uint32_t rank);

  [[nodiscard]] SpanRing& ring() const { return memory_.as<SpanRing>(); }
  void run();
  void drain();
  void take(SpanRing::Record record, ByteView bytes);
  void open_window();
  void end_window();
  void tell_shape();
  void write_block();
  template <typename Ids>
  [[nodiscard]] std::vector<msg::Name> names_of(const Ids& ids) const;

  CoordinatorLink& coordinator_;
  const msg::ProfileMode mode_;
  Fd fd_;
  Mapping memory_;

  std::mutex phase_mutex_;  // Apart, so that a checkpoint never waits for the trace's disk.
  std::vector<std::pair<msg::Span, std::string>> phases_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  bool closing_ = false;
  TraceWriter writer_;
  msg::TraceBlock block_;  // Its window is the open one, or 0.
  bool has_warned_ = false;
  int64_t written_at_ = 0;
  uint64_t spans_kept_ = 0;
  std::unordered_map<uint64_t, Bytes> names_;

  uint64_t window_launches_;
  int64_t next_window_ = 0;
  uint64_t window_cost_nanoseconds_ = 0;
  std::vector<msg::Span> launches_;  // Of the window.
  std::vector<msg::MemoryEffect> effects_;
  size_t launches_told_ = 0;
  msg::StepShape shape_;

  std::thread thread_;
};

}  // namespace reprise
