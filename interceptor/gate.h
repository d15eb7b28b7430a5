// Decides when the application's calls may run: always, except as a cut requires.
//
// An ordinary call costs two atomic operations. The gate starts closed.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "common/protocol/cut_position.h"
#include "interceptor/agent_link.h"

namespace reprise::interceptor {

class Gate {
 public:
  Gate(AgentLink& link, const Attachment& attachment) : link_(link), attachment_(attachment) {}

  // ---- For the application's threads

  void enter() {
    inside_.fetch_add(1);
    if (closed_.load() && !pinned()) enter_when_open();
  }
  void enter(std::span<const CountedCall> calls);
  void leave() { inside_.fetch_sub(1); }

  // From inside. Keeps the rank from parking until unpin(), and lets ordinary calls in meanwhile.
  void pin() {
    inside_.fetch_add(1);
    pins_.fetch_add(1);
  }
  void unpin() {
    pins_.fetch_sub(1);
    leave();
  }
  [[nodiscard]] bool pinned() const { return pins_.load() != 0; }

  // From outside the gate. As a launch that is due does, unless cuts are held off.
  void ask_for_cut();
  // From inside, and then from anywhere. The second says whether a cut has been waiting for it.
  void hold_off();
  [[nodiscard]] bool allow();
  // Whether this is the only thread inside.
  [[nodiscard]] bool is_alone() const { return inside_.load() - pins_.load() == 1; }

  // Whether the launch with this number must first wait in hold_launch().
  [[nodiscard]] bool is_due(uint64_t launch) const {
    return launch >= due_launch_.load(std::memory_order_relaxed);
  }
  // Makes the next launch due, for a cut that the coordinator already knows to take.
  void expect_cut();
  // From outside the gate. Asks for a cut, and returns when that ends or needs this rank to move.
  void hold_launch();
  void note_launch(std::string_view kernel) {
    if (aims_.load(std::memory_order_relaxed)) note_aimed_launch(kernel);
  }

  // ---- For the service thread

  void converge(const msg::Converge& round);
  // Holds new calls. Those inside go on.
  void close();
  // Once it has been closed for so long: whether the cut must give way to the application's hold.
  // This rank then asks for one at the end of its next few holds, where the others will come too.
  [[nodiscard]] bool declines_cut(Clock::duration waited);
  void note_snapshot();
  // Ends any cut, and starts counting towards the next one.
  void open();
  [[nodiscard]] bool closed() const { return closed_.load(); }
  [[nodiscard]] bool has_calls() const { return inside_.load() != pins_.load(); }
  [[nodiscard]] bool empty() const { return inside_.load() == 0; }
  [[nodiscard]] std::vector<msg::Counter> counters();

 private:
  struct Waiter {
    std::span<const CountedCall> calls;  // None for a launch that is due.
    bool admitted = false;
  };

  void enter_when_open();
  void note_aimed_launch(std::string_view kernel);
  void wait_for_admission(std::unique_lock<std::mutex>& lock, std::span<const CountedCall> calls);
  // Admits the waiters that may go on, or all of them, and tells the coordinator where we are.
  void admit(bool all);

  AgentLink& link_;
  const Attachment& attachment_;
  std::atomic<uint32_t> inside_ = 0;
  std::atomic<uint32_t> pins_ = 0;
  std::atomic<bool> closed_ = true;
  std::atomic<bool> aims_ = false;
  std::atomic<uint64_t> due_launch_ = UINT64_MAX;

  std::mutex mutex_;  // Guards what follows, and changes to closed_ and due_launch_.
  std::condition_variable changed_;
  CutPosition position_;
  std::vector<Waiter*> waiters_;
  bool cut_requested_ = false;
  uint64_t holds_ = 0;
  int cuts_owed_ = 0;
  int declines_ = 0;  // Since the last snapshot.
  bool has_opened_ = false;
  bool has_aimed_ = false;                 // In this cut.
  uint64_t last_due_launch_ = UINT64_MAX;  // By `--every`.
};

}  // namespace reprise::interceptor
