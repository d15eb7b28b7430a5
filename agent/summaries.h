// Summarises kernels for the interceptor, on a thread of its own: no method waits for that thread.
//
// A module is parsed once, and a kernel analysed once, however often the application starts again:
// they are remembered by content, here and in the user's cache. For one thread.
#pragma once

#include <memory>
#include <optional>

#include "common/base/fd.h"
#include "common/protocol/rank.h"

namespace reprise {

class Summaries {
 public:
  Summaries();
  Summaries(const Summaries&) = delete;
  Summaries& operator=(const Summaries&) = delete;
  ~Summaries();

  // `image` is empty if this connection has sent it before.
  void request(const msg::Summarize& request, Fd image);
  // Readable while take() has something.
  [[nodiscard]] int ready_fd() const;
  // The answer to a request, whose data is a KernelSummary.
  [[nodiscard]] std::optional<msg::Reply> take();
  // Drops the requests and answers so far. The next connection numbers them, and its images, anew.
  void end_connection();

  // Whether one was destroyed in the middle of a kernel. Its thread may then still be using static
  // objects, so the process must end by _exit.
  [[nodiscard]] static bool left_running();

 private:
  struct Desk;
  std::shared_ptr<Desk> desk_;
};

}  // namespace reprise
