// A connection between two processes of one user on one host: whole messages, in order, each with
// the descriptors that were sent with it. Sends must not overlap each other, nor receives.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/base/fd.h"
#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

class Channel {
 public:
  struct Message {
    Bytes bytes;
    std::vector<Fd> fds;
  };

  // `name` is in the abstract namespace, so nothing is left behind.
  static Result<Fd> listen(const std::string& name);
  static Result<Channel> accept(int listener);
  static Result<Channel> connect(const std::string& name);

  [[nodiscard]] int fd() const { return socket_.get(); }
  // Becomes readable when the process at the other end has ended.
  [[nodiscard]] Result<Fd> watch_peer() const;

  Status send(ByteView bytes, std::span<const int> fds = {}) const;
  // Call it when fd() is readable. Fails at the end of the connection.
  [[nodiscard]] Result<Message> receive() const;

 private:
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}
  static Result<Channel> of(Fd socket);

  Fd socket_;
};

}  // namespace reprise
