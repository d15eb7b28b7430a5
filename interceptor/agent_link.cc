#include "interceptor/agent_link.h"

#include <unistd.h>

#include <array>

#include "interceptor/agent_messages.h"
#include "interceptor/process/forks.h"

namespace reprise::interceptor {
namespace {

using namespace std::chrono_literals;

Result<Channel> connect_through(const std::string& agent_link) {
  std::array<char, 108> name{};
  if (readlink(agent_link.c_str(), name.data(), name.size() - 1) < 0) {
    return errno_error("cannot read " + agent_link);
  }
  return Channel::connect(name.data());
}

// Empty if it cannot be read.
Bytes contents_of(const Fd& file) {
  const Result<Mapping> mapped = Mapping::of(file.get());
  return mapped ? Bytes(mapped->bytes().begin(), mapped->bytes().end()) : Bytes();
}

}  // namespace

void wait_to_be_killed() {
  for (;;) pause();
}

Result<Attachment> AgentLink::connect(const std::string& agent_link) {
  service_thread_ = std::this_thread::get_id();
  // Polling holds nothing open that a snapshot could not take.
  for (;; std::this_thread::sleep_for(1ms)) {
    Result<Channel> channel = connect_through(agent_link);
    if (!channel) continue;
    Result<Channel::Message> first = channel->receive();
    if (!first) continue;  // The agent stopped listening, for a snapshot.
    const std::lock_guard lock(send_mutex_);
    channel_ = channel.take();
    ++connections_;
    for (const Fd& fd : first->fds) forks::withhold(fd.get());
    return read_welcome(first.take());
  }
}

void AgentLink::disconnect() {
  const std::scoped_lock lock(send_mutex_, mutex_);
  channel_.reset();
  shared_.clear();
  std::erase_if(posted_, [](const auto& entry) { return !entry.second; });
}

void AgentLink::pump(std::chrono::milliseconds timeout) {
  if (!wait_readable(channel_->fd(), Clock::now() + timeout)) return;
  Result<Channel::Message> message = channel_->receive();
  if (!message) wait_to_be_killed();  // We do not outlive the agent.
  Result<msg::ToInterceptor::Body> body = read_message(message->bytes);
  if (!body) {
    send(msg::Refused{body.error().text()});
    wait_to_be_killed();
  }

  std::unique_lock lock(mutex_);
  if (auto* reply = std::get_if<msg::Reply>(&*body)) {
    Fd fd = message->fds.empty() ? Fd() : std::move(message->fds[0]);
    if (fd) forks::withhold(fd.get());
    if (const auto posted = posted_.find(reply->request); posted != posted_.end()) {
      posted->second = fd ? contents_of(fd) : std::move(reply->data);
    } else {
      Answer& answer = answers_[reply->request];
      answer = {std::move(*reply), std::move(fd)};
    }
  } else if (const auto* decision = std::get_if<msg::Decision>(&*body)) {
    decision_ = decision->rung;
  } else if (auto* shared = std::get_if<msg::Shared>(&*body)) {
    shared_[shared->key] = std::move(shared->value);
  } else {
    lock.unlock();
    handler_(*body);
  }
  arrival_.notify_all();
}

void AgentLink::send(msg::ToAgent::Body body, std::span<const int> fds) {
  const Bytes bytes = encode(msg::ToAgent{std::move(body)});
  const std::lock_guard lock(send_mutex_);
  if (!channel_ || !channel_->send(bytes, fds)) wait_to_be_killed();
}

std::unique_lock<std::mutex> AgentLink::wait_until(FunctionRef<bool()> arrived) {
  std::unique_lock lock(mutex_);
  while (!arrived()) {
    if (std::this_thread::get_id() == service_thread_) {
      lock.unlock();
      pump(1s);
      lock.lock();
    } else {
      arrival_.wait(lock);
    }
  }
  return lock;
}

AgentLink::Answer AgentLink::answer_to(uint64_t request) {
  const auto lock = wait_until([&] { return answers_.contains(request); });
  return std::move(answers_.extract(request).mapped());
}

uint64_t AgentLink::expect_data() {
  const std::lock_guard lock(mutex_);
  return posted_.emplace(++requests_, std::nullopt).first->first;
}

bool AgentLink::is_lost(uint64_t request) {
  const std::lock_guard lock(mutex_);
  return !posted_.contains(request);
}

std::optional<Bytes> AgentLink::collect(uint64_t request, bool wait) {
  const auto lock = wait_until([&] { return !wait || posted_.at(request).has_value(); });
  if (!posted_.at(request)) return std::nullopt;
  return std::move(posted_.extract(request).mapped());
}

msg::Rung AgentLink::decide(msg::Fault fault) {
  send(std::move(fault));
  const auto lock = wait_until([&] { return decision_.has_value(); });
  return *std::exchange(decision_, std::nullopt);
}

Bytes AgentLink::share(const std::string& key, Bytes value) {
  send(msg::Share{key, std::move(value)});
  const auto lock = wait_until([&] { return shared_.contains(key); });
  return shared_[key];
}

}  // namespace reprise::interceptor
