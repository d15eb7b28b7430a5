// Stream capture. Work that is submitted to a capturing stream is kept, in the order of the calls.
// That order satisfies every dependency, so its graph is a chain. Under the driver's mutex.
#pragma once

#include <map>

#include "cpu_device/driver/stream.h"

namespace reprise::cpu {

// How many operations each stream, by its id, has put into a graph.
using Progress = std::map<uint64_t, size_t>;

struct Graph;

struct Capture {
  uint64_t id = 0;
  std::shared_ptr<Graph> result;  // It gets its nodes, and its handle becomes valid, at the end.
  std::vector<Operation> graph;
  Progress progress;
  std::vector<std::shared_ptr<Stream>> streams;  // The origin first. None once it has ended.
  bool invalidated = false;
};

// A place in a capture, and the operations that lie before it.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  Progress behind;
};

// Takes the operation if the stream is capturing, or joins a capture by waiting for it.
[[nodiscard]] bool capture_operation(Stream& stream, Operation& operation);
// The host cannot wait for captured work. Trying fails, and invalidates the capture.
CUresult check_not_captured(const std::vector<Marker>& markers);

}  // namespace reprise::cpu
