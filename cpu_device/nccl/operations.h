// Carries out NCCL operations, on a stream's thread.
//
// An operation reads its input, exchanges it, and only then writes its output, so it may be in
// place, and one that does not finish writes nothing. None finishes until every rank that takes
// part has begun the same operation.
#pragma once

#include <optional>

#include "cpu_device/nccl/header.h"
#include "cpu_device/nccl/mesh.h"
#include "cpu_device/shared/link.h"

namespace reprise::cpu {

// What a rank multiplies its input by, for ncclRedOpCreatePreMulSum.
struct Factor {
  ncclDataType_t type;
  const void* on_device = nullptr;  // Or else `bits` holds it.
  uint64_t bits = 0;
};

struct Request {
  enum class Kind {
    kAllReduce,
    kReduce,
    kReduceScatter,
    kBroadcast,
    kAllGather,
    kGather,
    kScatter,
    kAllToAll,
    kSend,
    kReceive,
  };

  Kind kind;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int other = 0;  // The root, or the peer.
  std::optional<Factor> factor;

  [[nodiscard]] bool is_point_to_point() const {
    return kind == Kind::kSend || kind == Kind::kReceive;
  }
};

// 0, or why a group of operations did not finish.
enum Failure { kNoFailure, kStopped, kPeerLost, kRanksDisagree, kBadAddress };

// Collectives run in order. All sends and receives run together, where the first of them stands.
Failure run_group(std::span<const Request> requests, Mesh& mesh, DriverLink& link,
                  const std::function<bool()>& should_stop);

}  // namespace reprise::cpu
