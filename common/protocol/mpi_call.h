// One MPI call of the application, as it crosses the mailbox. It describes its communicator in
// full, so an agent that has never seen the application can make it.
//
// A request is a Call and its sections; a reply is an Answer and its data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace reprise::mpi {

enum class Operation : uint32_t {
  kInit,
  kErrorString,  // Of the code in `tag`.
  kTypeName,
  kFree,
  kCombine,  // MPI_Reduce_local, of the send data into the receive data.
  kApplied,  // The result that an answer with `apply` asked for, as the send data.
  kSend,
  kReceive,
  kProbe,     // With a `request`, the message that it finds is matched under that number.
  kPost,      // A receive that the agent keeps, and matches, under the number in `request`.
  kComplete,  // Gives the message of one of the requests whose numbers are the send data.
  kCancel,    // Gives `request` a message with kCancelledTag, unless it is matched.
  kAbandon,   // Nobody will ask for the message of `request`.
  // The rest are collective. These two only wait for the other members:
  kFinalize,
  kBarrier,
  kBcast,
  kReduce,
  kAllreduce,
  kScan,
  kExscan,
  kReduceScatter,
  kReduceScatterBlock,
  kGather,
  kGatherv,
  kScatter,
  kScatterv,
  kAllgather,
  kAllgatherv,
  kAlltoall,
  kAlltoallv,
};

// A send with a `request` never waits. Where it would, it becomes synchronous instead, and the
// agent posts the receive of its acknowledgement under that number.
enum class SendMode : uint32_t {
  kStandard,     // Waits while too much that was sent earlier is unreceived.
  kSynchronous,  // Its receipt is acknowledged by a message. Only with a `request`.
  kBuffered,     // Never waits.
};

constexpr int32_t kAny = -1;  // As a peer or a tag. It matches no negative tag.
constexpr int32_t kCancelledTag = -2;
constexpr int32_t kAcknowledgeTag = -1000;  // Less the ticket of the send.

// In place of a predefined reduction: the application's own function.
constexpr uint32_t kCommutativeFunction = 1000;
constexpr uint32_t kOrderedFunction = 1001;

// In the order in which they follow the Call, each padded to kSectionAlignment.
enum Section : size_t {
  kMembers,  // The world rank of each member, for a collective.
  kSendCounts,
  kReceiveCounts,
  kSendData,  // The blocks of a buffer with displacements are put end to end.
  kReceiveData,
  kSections,
};
constexpr size_t kSectionAlignment = alignof(std::max_align_t);

struct BufferShape {
  uint32_t datatype;  // An index into datatypes().
  int32_t count;
  bool in_place;
  int32_t opaque_bytes;  // The size of an element, for the application's own function.
};

struct alignas(kSectionAlignment) Call {
  Operation operation;
  uint64_t communicator;  // Its key.
  std::array<uint64_t, kSections> section_bytes;

  int32_t peer;  // A world rank.
  int32_t tag;
  SendMode mode;
  uint64_t request;  // The interceptor numbers them from 1.
  bool at_once;      // Answer `pending` rather than wait.

  bool threads;       // Other threads of this rank may be in collectives too.
  uint64_t sequence;  // How many collectives came before on this communicator.
  int32_t root;
  uint32_t reduction;  // An index into reductions().
  BufferShape send;
  BufferShape receive;
};

struct Answer {
  bool retracted;  // Nothing was done: make the call again under a new pass.
  bool pending;    // The message has not come, or the request goes on.
  bool apply;      // The data is two operands: combine them, and go on with kApplied.
  bool spoilt;     // A member died inside the reduction: wait for the rollback.
  int32_t error;   // An MPI error code.
  uint64_t request;
  int32_t peer;
  int32_t tag;
  uint64_t packed_bytes;
  uint64_t data_bytes;
};

}  // namespace reprise::mpi
