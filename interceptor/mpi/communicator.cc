#include "interceptor/mpi/communicator.h"

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>

#include "common/protocol/counted_call.h"
#include "common/protocol/mpi_handles.h"
#include "interceptor/mpi/errors.h"
#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

// "MPI", which keeps these keys apart from NCCL's.
constexpr uint64_t kRootKey = 0x4d5049;

struct Registry {
  MPI_Comm world;
  MPI_Comm self;
  // Programs ask for their rank from any thread, whatever thread level they were given.
  std::mutex mutex;
  std::map<MPI_Comm, std::unique_ptr<Communicator>> live;
};

constinit std::atomic<MpiPhase> phase = MpiPhase::kNotStarted;
// Never destroyed: programs call MPI_Finalize from their exit handlers.
constinit Registry* registry = nullptr;

}  // namespace

MpiPhase mpi_phase() { return phase; }

void begin_mpi(int rank, int ranks) {
  registry = new Registry{static_cast<MPI_Comm>(mpi::library_symbol("ompi_mpi_comm_world")),
                          static_cast<MPI_Comm>(mpi::library_symbol("ompi_mpi_comm_self"))};
  if (registry->world == nullptr) {
    refuse("an MPI library other than Open MPI", "build the program with Open MPI's mpicc");
  }
  std::vector<int> everyone(ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  registry->live[registry->world] =
      std::make_unique<Communicator>(Communicator{derive_key(kRootKey, 0), everyone, rank});
  registry->live[registry->self] =
      std::make_unique<Communicator>(Communicator{derive_key(kRootKey, 1 + rank), {rank}, 0});
  phase = MpiPhase::kRunning;
}

void end_mpi() { phase = MpiPhase::kFinalized; }

Communicator* find_communicator(MPI_Comm handle) {
  if (phase != MpiPhase::kRunning) return nullptr;
  const std::lock_guard lock(registry->mutex);
  const auto found = registry->live.find(handle);
  return found == registry->live.end() ? nullptr : found->second.get();
}

Communicator& communicator(MPI_Comm handle) {
  Communicator* found = find_communicator(handle);
  require(found != nullptr, MPI_ERR_COMM);
  return *found;
}

Communicator& world() { return communicator(registry != nullptr ? registry->world : nullptr); }

MPI_Comm add_communicator(Communicator communicator) {
  auto owned = std::make_unique<Communicator>(std::move(communicator));
  auto* const handle = reinterpret_cast<MPI_Comm>(owned.get());
  const std::lock_guard lock(registry->mutex);
  registry->live[handle] = std::move(owned);
  return handle;
}

void remove_communicator(MPI_Comm handle) {
  require(handle != registry->world && handle != registry->self, MPI_ERR_COMM);
  const std::lock_guard lock(registry->mutex);
  registry->live.erase(handle);
}

}  // namespace reprise::interceptor
