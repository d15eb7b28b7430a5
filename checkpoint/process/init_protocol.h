// What a ProcessTree and its reprise-init say to each other, over a stream socket.
//
// Init answers each request but kThaw, which a restored tree needs too. When the application ends,
// init writes its wait status, an int, to the end pipe. When the socket closes, init ends the tree.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "checkpoint/process/process_tree.h"

namespace reprise {

// As init's only argument, this makes it a tiny application that waits to be killed.
inline constexpr const char* kIdleArgument = "--idle";

struct InitRequest {
  enum class Verb : uint32_t { kStart, kRestore, kDump, kThaw };

  Verb verb{};
  std::vector<std::string>
      argv;  // The application, or CRIU with the options that init cannot know.
  std::vector<std::string> environment;
  std::string working_directory;
  std::string home;     // To start isolated or to restore: the working directory of init itself.
  std::string runtime;  // To start: the folder that has the holder.
  bool keeps_user = false;
  std::string input = "/dev/null";
  std::vector<InheritedPipe> pipes;  // Init inherited each `fd` under the same number.
  pid_t last_pid = 0;                // To restore: what the dump answered.
  std::string image_dir;             // To dump or restore.
  Deadline deadline;
};

// For a dump, the last process id handed out, so that the restored tree does not use ids again.
using InitReply = Result<pid_t>;

Status send_request(int socket, const InitRequest& request);
Result<InitRequest> receive_request(int socket);

Status send_reply(int socket, const InitReply& reply);
Result<InitReply> receive_reply(int socket);

}  // namespace reprise
