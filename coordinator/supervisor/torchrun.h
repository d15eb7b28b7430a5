// PyTorch's torchrun, taken as a launcher. A rank holds one CUDA process, so where the command is
// torchrun for one node, its workers become the ranks and torchrun itself is never started.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace reprise {

// What torchrun would start.
struct Workers {
  std::string count;  // A number, or gpu, cpu or auto.
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  // That which all share.
};

// Nothing if `command` is not torchrun. An error, which says why, if only torchrun itself can do
// what is asked. It reads our environment, as torchrun would, and the program's file.
std::optional<Result<Workers>> read_torchrun(const std::vector<std::string>& command);

// What `Workers::count` comes to, on a host with so many GPUs.
Result<uint32_t> count_workers(const std::string& count, uint32_t gpus);

}  // namespace reprise
