// A stream: a queue of work that its own thread runs in order.
//
// Everything here is called with the driver's mutex held; work runs without it. Whoever waits,
// sleeps. An error that work returns becomes the process's sticky error, and later work is skipped.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "common/base/types.h"
#include "cpu_device/shared/headers.h"

namespace reprise::cpu {

struct CapturePoint;
struct Context;
struct NodeCall;
class Stream;

using Lock = std::unique_lock<std::mutex>;

// The point in a stream at which its first `count` operations are done.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
  std::shared_ptr<const CapturePoint> captured;  // If the stream was capturing.

  [[nodiscard]] bool reached() const;
  // False if the deadline came first.
  bool wait(Lock& lock, std::optional<Deadline> deadline = std::nullopt) const;
};

struct Operation {
  std::function<CUresult()> work;  // May be empty.
  std::vector<Marker> after;
  bool runs_after_fault = false;
  std::shared_ptr<const NodeCall> call;  // Of a launch, copy or fill that is captured.
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // A new stream, listed in its context.
  static std::shared_ptr<Stream> create(Context& context, unsigned flags, int priority = 0);
  // Whether the caller is work on a stream, which may not call the API.
  [[nodiscard]] static bool on_worker_thread();

  Stream(Context& context, unsigned flags, int priority);

  // Blocks while the queue is full, as a GPU's does.
  Marker submit(Lock& lock, Operation operation);
  [[nodiscard]] Marker tail() { return {shared_from_this(), submitted_, captured}; }
  // The unfinished work of other streams that the legacy default stream puts before new work here.
  [[nodiscard]] std::vector<Marker> implicit_predecessors() const;
  // The thread ends, and the stream leaves its context, once the queue is empty.
  void retire();

  Context& context;
  const unsigned flags;
  const int priority;
  const uint64_t id;
  std::shared_ptr<const CapturePoint> captured;  // While it is capturing.

 private:
  friend struct Marker;

  void start_worker();
  void run_worker();
  void run_next(Lock& lock);

  std::deque<Operation> queue_;
  uint64_t submitted_ = 0;
  uint64_t completed_ = 0;
  // The least count that anyone waits for: waking them at every operation would double its cost.
  uint64_t wake_at_ = UINT64_MAX;
  std::condition_variable has_work_;
  std::condition_variable progress_;
  bool has_worker_ = false;
  bool retired_ = false;
};

}  // namespace reprise::cpu
