#include "checkpoint/process/init_protocol.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <type_traits>

namespace reprise {
namespace {

// Both ends are of one build on one machine, so plain values go as they lie in memory.
class Wire {
 public:
  enum class Direction { kSend, kReceive };

  Wire(int socket, Direction direction) : socket_(socket), direction_(direction) {}

  template <typename... Fields>
  Status carry(Fields&... fields) {
    if ((field(fields) && ...)) return {};
    return Error{"the application has ended"};
  }

 private:
  template <typename T>
  bool field(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      return bytes(std::as_writable_bytes(std::span(&value, 1)));
    } else {
      size_t size = value.size();
      if (!field(size)) return false;
      value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        return bytes(std::as_writable_bytes(std::span(value)));
      }
      for (auto& element : value) {
        if (!field(element)) return false;
      }
      return true;
    }
  }

  [[nodiscard]] bool bytes(std::span<std::byte> left) const {
    while (!left.empty()) {
      const ssize_t done = TEMP_FAILURE_RETRY(
          direction_ == Direction::kSend ? send(socket_, left.data(), left.size(), MSG_NOSIGNAL)
                                         : recv(socket_, left.data(), left.size(), 0));
      if (done <= 0) return false;
      left = left.subspan(done);
    }
    return true;
  }

  int socket_;
  Direction direction_;
};

Status carry_request(Wire wire, InitRequest& request) {
  return wire.carry(request.verb, request.argv, request.environment, request.working_directory,
                    request.home, request.runtime, request.keeps_user, request.input, request.pipes,
                    request.last_pid, request.image_dir, request.deadline);
}

}  // namespace

Status send_request(int socket, const InitRequest& request) {
  InitRequest copy = request;
  return carry_request(Wire(socket, Wire::Direction::kSend), copy);
}

Result<InitRequest> receive_request(int socket) {
  InitRequest request;
  REPRISE_TRY(carry_request(Wire(socket, Wire::Direction::kReceive), request));
  return request;
}

Status send_reply(int socket, const InitReply& reply) {
  pid_t last_pid = reply ? *reply : 0;
  Error error = reply ? Error{} : reply.error();
  return Wire(socket, Wire::Direction::kSend)
      .carry(last_pid, error.cause, error.remedy, error.next);
}

Result<InitReply> receive_reply(int socket) {
  pid_t last_pid = 0;
  Error error;
  REPRISE_TRY(Wire(socket, Wire::Direction::kReceive)
                  .carry(last_pid, error.cause, error.remedy, error.next));
  return error.cause.empty() ? InitReply(last_pid) : InitReply(std::move(error));
}

}  // namespace reprise
