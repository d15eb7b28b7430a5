// One rank's part in ncclCommSplit: it learns from the parent's ranks where it belongs.
#pragma once

#include "cpu_device/nccl/communicator.h"

namespace reprise::cpu {

class Split {
 public:
  // Starts the exchange, so that one thread can split as several ranks.
  Split(std::shared_ptr<Communicator> parent, int color, int key);

  // Waits for the other ranks. The communicator has yet to join them, and is null without a color.
  Result<std::shared_ptr<Communicator>> finish();

 private:
  std::shared_ptr<Communicator> parent_;
  int color_;
  std::future<Bytes> wishes_;
};

}  // namespace reprise::cpu
