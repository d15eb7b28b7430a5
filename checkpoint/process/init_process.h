// The owner's side of reprise-init: makes the namespaces, runs init in them, and talks to it.
//
//   reprise-init       process 1; never dumped; runs CRIU, so that CRIU dies with the namespace
//   └─ reprise-holder  the root of the image; adopts orphans; ends as the application does
//      └─ application
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/process/init_protocol.h"

namespace reprise {

inline constexpr const char* kInitProgram = "libexec/reprise/reprise-init";

class InitProcess {
 public:
  // Init inherits `pipes` for its first request, which must be kStart or kRestore.
  static Result<std::unique_ptr<InitProcess>> spawn(bool isolated,
                                                    const std::vector<InheritedPipe>& pipes);
  InitProcess() = default;
  InitProcess(const InitProcess&) = delete;
  InitProcess& operator=(const InitProcess&) = delete;
  ~InitProcess() { kill(); }

  // An init that does not answer soon after the request's deadline is killed.
  InitReply ask(const InitRequest& request);
  void thaw();
  void kill();

  [[nodiscard]] bool isolated() const { return isolated_; }
  [[nodiscard]] pid_t pid() const { return pid_; }
  // The root of the tree's mount namespace, as a prefix for paths.
  [[nodiscard]] std::string root() const;
  [[nodiscard]] int ended_fd() const { return end_pipe_.get(); }
  std::optional<ProcessEnd> ended();

 private:
  pid_t pid_ = 0;  // 0 once reaped.
  bool isolated_ = false;
  Fd socket_;
  Fd end_pipe_;
  std::optional<ProcessEnd> end_;
};

}  // namespace reprise
