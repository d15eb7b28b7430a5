// Virtual NCCL communicators. The application's handles and unique ids are ours; the real ones are
// destroyed before a snapshot and made again after it, from ids that ranks share by the
// coordinator.
#pragma once

#include <nccl.h>

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "interceptor/agent_link.h"
#include "interceptor/libraries.h"
#include "interceptor/nccl_config.h"

// The real function of that name.
#define REPRISE_NCCL(name) \
  reinterpret_cast<decltype(&::name)>(required_symbol(api::Library::kNccl, #name))

namespace reprise::interceptor {

// What ncclRedOpCreatePreMulSum was given. A real operator lives only for one call.
struct ScaledSum {
  ncclDataType_t type;
  void* on_device = nullptr;  // Or else `scalar` holds it.
  uint64_t scalar = 0;
};

// A virtual handle points to one of these: all that is needed to make the real one.
struct Communicator {
  uint64_t key = 0;  // From the unique id, so the same on every member.
  int ranks = 0;
  int rank = 0;
  int device = 0;
  CUcontext context = nullptr;
  std::optional<NcclConfig> config;
  std::map<int, ScaledSum> scaled_sums;  // By the application's operator. Under the device's turn.

  uint64_t splits = 0;       // How often it has been split.
  uint64_t collectives = 0;  // Issued on it.

  ncclComm_t real = nullptr;
  bool finalized = false;  // By the application, and so on every member at any cut.
  bool released = false;   // By us, for a snapshot.

  // For NCCL, or null if the application gave none.
  [[nodiscard]] ncclConfig_t* real_config() { return config ? config->for_nccl() : nullptr; }

  static Communicator& of(ncclComm_t handle) { return *reinterpret_cast<Communicator*>(handle); }
  [[nodiscard]] ncclComm_t handle() { return reinterpret_cast<ncclComm_t>(this); }
};

// Calls `issue` with each number below `count`, in a real group if there are several.
ncclResult_t in_real_group(size_t count, FunctionRef<ncclResult_t(size_t)> issue);

class Communicators {
 public:
  Communicators(AgentLink& link, const Attachment& attachment)
      : link_(link), attachment_(attachment) {}

  // The result stays where it is until remove().
  Communicator& add(Communicator communicator);
  void remove(const Communicator& communicator);

  // Makes the real communicators, with the other members. Under a Pass.
  ncclResult_t connect(std::span<Communicator* const> communicators);

  // With the gate closed and the device idle. All ranks call each of them, or none does.
  Status release();
  Status reacquire();

 private:
  [[nodiscard]] std::string id_name(const Communicator& communicator) const;

  AgentLink& link_;
  const Attachment& attachment_;
  std::mutex mutex_;
  // Every rank goes through them in this order, so collective steps cannot cross.
  std::multimap<uint64_t, Communicator> by_key_;
};

}  // namespace reprise::interceptor
