// One rank's process tree: a thread that runs the program, and the interceptor's service thread as
// in interceptor/session.cc. Each takes one small step at a time.
#pragma once

#include "tests/simulation/fabric.h"
#include "tests/simulation/gate.h"

namespace reprise::simulation {

class World;

// The socket between an agent and its interceptor.
struct Channel {
  std::deque<msg::ToAgent::Body> to_agent;
  std::deque<msg::ToInterceptor::Body> to_interceptor;
  bool closed = false;
};

// What a snapshot keeps.
struct Memory {
  struct Collective {
    uint32_t communicator;
    size_t call;
  };

  size_t next = 0;  // Step.
  uint64_t value = 0;
  std::optional<Collective> blocked_in;
  std::vector<Collective> on_device;
  uint64_t device_results = 0;
  Gate gate;
  bool has_session = false;
  bool has_connected = false;
  bool has_communicator = false;
  bool has_said_goodbye = false;
  std::optional<msg::Fault> latent_fault;  // Surfaces at a later call.
  std::optional<int> exit_code;            // With which it is about to give up.
};

class Application {
 public:
  struct End {
    int exit_code;
    int signal;
  };

  Application(World& world, uint32_t rank, Memory memory);

  // Something that it may be waiting for has changed.
  void wake();
  [[nodiscard]] bool knocks() const { return link_ == Link::kKnocking && can_run(); }
  void connect(std::shared_ptr<Channel> channel);
  void freeze(bool on);

  [[nodiscard]] const Memory& memory() const { return memory_; }
  [[nodiscard]] const std::optional<End>& end() const { return end_; }
  [[nodiscard]] bool is_still() const { return frozen_ || end_; }
  [[nodiscard]] msg::Activity activity() const;

  // Faults.
  void die(int signal);
  void lose_child();
  void stop() { stopped_ = true; }
  void block() { blocked_ = true; }
  void fail(msg::Fault fault);

 private:
  enum class Link { kNone, kKnocking, kConnected, kAwaitsId, kJoining, kServing };

  [[nodiscard]] bool can_run() const { return !frozen_ && !stopped_ && !end_; }
  void run();
  // The result of the step, unless it has to wait.
  std::optional<uint64_t> attempt(const Step& step);
  std::optional<uint64_t> call(const Step& step);
  std::optional<uint64_t> collective(const Step& step);
  std::optional<uint64_t> exit();
  bool surfaces_fault();
  bool drain_device();
  void end_process();

  void serve();
  void on_message(const msg::ToInterceptor::Body& body);
  void on_welcome(const msg::Welcome& welcome);
  void on_decision(msg::Rung rung);
  void become_ready();
  void park();
  void send(msg::ToAgent::Body body);
  void flush_gate();
  void disconnect(Link next);

  World& world_;
  const uint32_t rank_;
  Memory memory_;
  Timer program_thread_;
  Timer service_thread_;
  Deadline worked_;
  Link link_;
  std::shared_ptr<Channel> channel_;
  uint64_t communicator_id_ = 0;
  std::optional<uint64_t> cut_to_park_;
  std::optional<End> end_;
  bool awaits_decision_ = false;
  bool frozen_ = false;
  bool stopped_ = false;
  bool blocked_ = false;
};

}  // namespace reprise::simulation
