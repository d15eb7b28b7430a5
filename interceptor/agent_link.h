// The interceptor's connection to its agent.
//
// Only the service thread reads. Any thread may ask and wait for the answer, the service thread
// too, which then goes on reading meanwhile. These waits end with the agent's answer or with this
// process: the coordinator holds their deadlines, as only it can tell a delay from a stopped job.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "common/base/function_ref.h"
#include "common/protocol/channel.h"
#include "interceptor/attachment.h"

namespace reprise::interceptor {

// For a thread that has told the agent that the process cannot go on.
[[noreturn]] void wait_to_be_killed();

class AgentLink {
 public:
  struct Answer {
    msg::Reply reply;
    Fd fd;
  };
  // Called on the service thread with each message that answers nothing. Must not wait.
  using Handler = std::function<void(const msg::ToInterceptor::Body&)>;

  explicit AgentLink(Handler handler) : handler_(std::move(handler)) {}

  // ---- For the service thread

  // Waits until an agent listens where the symbolic link says, and welcomes us.
  Result<Attachment> connect(const std::string& agent_link);
  void disconnect();
  // Handles at most one message.
  void pump(std::chrono::milliseconds timeout);

  // ---- For any thread

  void send(msg::ToAgent::Body body, std::span<const int> fds = {});

  template <typename Request>
  Answer ask(Request request, std::span<const int> fds = {}) {
    const uint64_t id = request.request = ++requests_;
    send(std::move(request), fds);
    return answer_to(id);
  }
  // The same in two steps, for an answer that is only data. A request that is unanswered when its
  // connection ends is lost. Unless it is to `wait`, collect() is empty until the answer has come.
  template <typename Request>
  uint64_t post(Request request, std::span<const int> fds = {}) {
    const uint64_t id = request.request = expect_data();
    send(std::move(request), fds);
    return id;
  }
  [[nodiscard]] bool is_lost(uint64_t request);
  std::optional<Bytes> collect(uint64_t request, bool wait);
  // One fault at a time. Does not return if the job rolls back.
  msg::Rung decide(msg::Fault fault);
  // The value that some rank gives for `key`. An empty `value` only asks.
  Bytes share(const std::string& key, Bytes value);

  // Differs between connections.
  [[nodiscard]] uint64_t connection() const { return connections_; }
  // For the child of a fork, whose copy would fail the next snapshot.
  void close_in_child() { channel_.reset(); }

 private:
  Answer answer_to(uint64_t request);
  uint64_t expect_data();
  // Returns holding `mutex_`, with `arrived` true.
  std::unique_lock<std::mutex> wait_until(FunctionRef<bool()> arrived);

  Handler handler_;
  std::thread::id service_thread_;
  std::atomic<uint64_t> requests_ = 0;
  uint64_t connections_ = 0;

  std::mutex send_mutex_;
  std::optional<Channel> channel_;

  std::mutex mutex_;
  std::condition_variable arrival_;
  std::map<uint64_t, Answer> answers_;
  std::map<uint64_t, std::optional<Bytes>> posted_;
  std::optional<msg::Rung> decision_;
  std::map<std::string, Bytes> shared_;
};

}  // namespace reprise::interceptor
