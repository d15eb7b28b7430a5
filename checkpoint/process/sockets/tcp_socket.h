// One TCP socket that the agent shares with a frozen application, or makes for one. Nothing here
// waits or needs a privilege, and a method that is const changes nothing that a program could see.
#pragma once

#include <netinet/tcp.h>

#include <optional>

#include "checkpoint/process/sockets/sockets.h"
#include "common/base/endpoint.h"
#include "common/base/fd.h"

namespace reprise::sockets {

class TcpSocket {
 public:
  TcpSocket() = default;
  explicit TcpSocket(Fd fd) : fd_(std::move(fd)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] Endpoint local() const;
  // Also while it is connecting, and after the connection has ended.
  [[nodiscard]] std::optional<Endpoint> peer() const;

  struct Condition {
    int state;                // TCP_ESTABLISHED and the like.
    uint32_t queued;          // Of a listener: the connections that wait to be accepted.
    uint32_t backlog;         // And how many may.
    uint64_t unread;          // These are bytes, and the end of the stream counts as one of
    uint64_t unacknowledged;  // those that have been written.
    uint64_t unsent;
    bool has_written;
    bool has_error;
    bool has_urgent_data;
    bool sees_end;  // Nothing more will come.

    [[nodiscard]] bool can_write() const {
      return state == TCP_ESTABLISHED || state == TCP_CLOSE_WAIT;
    }
  };
  [[nodiscard]] Result<Condition> condition() const;

  // The family, and what the application has set.
  void save_settings(msg::SavedSocket& saved) const;
  void apply_settings(const msg::SavedSocket& saved);

  // All that could be read.
  [[nodiscard]] Result<Bytes> peek() const;
  // Moves that to the end of `bytes`, and says how much it was.
  Result<uint64_t> take(Bytes& bytes);
  // Says how much fitted.
  Result<uint64_t> put(ByteView bytes);
  // Tells the peer at once what has arrived, and how much room there is.
  void acknowledge() const;

  [[nodiscard]] uint64_t send_buffer_bytes() const { return number(SOL_SOCKET, SO_SNDBUF); }
  [[nodiscard]] uint64_t receive_buffer_bytes() const { return number(SOL_SOCKET, SO_RCVBUF); }
  // Each goes as far as the kernel allows, and keeps it from tuning the buffers.
  void hold_buffers();
  void grow_send_buffer(uint64_t extra_bytes);
  void grow_receive_buffer(uint64_t total_bytes);
  // Undoes those, or the application would fill the room that the next checkpoint needs.
  void release_buffers();

  [[nodiscard]] int number(int level, int name) const;
  bool set_number(int level, int name, int value) const;

 private:
  struct Buffers {
    uint64_t send_bytes;
    uint64_t receive_bytes;
    int locks;
  };

  Fd fd_;
  std::optional<Buffers> before_;  // While they are held.
};

}  // namespace reprise::sockets
