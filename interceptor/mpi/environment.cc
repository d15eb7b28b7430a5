// MPI's calls that start it, end it and ask about it. The application's libmpi is never
// initialised.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "common/base/log.h"
#include "interceptor/mpi/attributes.h"
#include "interceptor/mpi/errors.h"
#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

// The wall clock, because a job may resume on a machine whose steady clock began at another time.
using WallClock = std::chrono::system_clock;

constinit pthread_t main_thread{};

void initialize(int required) {
  require(mpi_phase() == MpiPhase::kNotStarted, MPI_ERR_OTHER);
  main_thread = pthread_self();
  {
    const Pass pass;
    begin_mpi(static_cast<int>(pass.rank()), static_cast<int>(pass.ranks()),
              std::clamp<int>(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE));
  }
  ask_agent({.operation = mpi::Operation::kInit});
}

}  // namespace

extern "C" {

int MPI_Init(int* /*argc*/, char*** /*argv*/) {
  return guarded(__func__, nullptr, [] { initialize(MPI_THREAD_SINGLE); });
}

int MPI_Init_thread(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  return guarded(__func__, nullptr, [&] {
    initialize(required);
    give(provided, thread_level());
  });
}

int MPI_Finalize() {
  return guarded(__func__, nullptr, [] {
    delete_attributes(self_handle());
    run_collective(world(), {mpi::Operation::kFinalize});
    end_mpi();
  });
}

int MPI_Abort(MPI_Comm /*comm*/, int errorcode) {
  say("the program called MPI_Abort with error code {}", errorcode);
  abort_job(errorcode);
}

int MPI_Initialized(int* flag) {
  return guarded(__func__, nullptr, [&] { give<int>(flag, mpi_phase() != MpiPhase::kNotStarted); });
}

int MPI_Finalized(int* flag) {
  return guarded(__func__, nullptr, [&] { give<int>(flag, mpi_phase() == MpiPhase::kFinalized); });
}

int MPI_Query_thread(int* provided) {
  return guarded(__func__, nullptr, [&] { give(provided, thread_level()); });
}

int MPI_Is_thread_main(int* flag) {
  return guarded(__func__, nullptr,
                 [&] { give<int>(flag, pthread_equal(pthread_self(), main_thread) != 0); });
}

int MPI_Get_processor_name(char* name, int* resultlen) {
  return guarded(__func__, nullptr, [&] {
    std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
    require(gethostname(host.data(), host.size() - 1) == 0, MPI_ERR_OTHER);
    give_text(host.data(), name, host.size(), resultlen);
  });
}

double MPI_Wtime() {
  static const WallClock::time_point origin = WallClock::now();
  return std::chrono::duration<double>(WallClock::now() - origin).count();
}

double MPI_Wtick() { return std::chrono::duration<double>(WallClock::duration(1)).count(); }

int MPI_Get_version(int* version, int* subversion) {
  return guarded(__func__, nullptr, [&] {
    give(version, MPI_VERSION);
    give(subversion, MPI_SUBVERSION);
  });
}

int MPI_Get_library_version(char* version, int* resultlen) {
  return guarded(__func__, nullptr, [&] {
    // One of the few calls that a library answers without being initialised.
    auto* const real = reinterpret_cast<decltype(&PMPI_Get_library_version)>(
        mpi::library_symbol("PMPI_Get_library_version"));
    require(real != nullptr && version != nullptr && resultlen != nullptr, MPI_ERR_ARG);
    real(version, resultlen);
  });
}

int MPI_Error_string(int errorcode, char* string, int* resultlen) {
  return guarded(__func__, nullptr, [&] {
    const std::string text = mpi_error_text(errorcode);
    require(!text.empty(), MPI_ERR_ARG);
    give_text(text, string, MPI_MAX_ERROR_STRING, resultlen);
  });
}

// Each of Open MPI's own codes is its own class.
int MPI_Error_class(int errorcode, int* errorclass) {
  return guarded(__func__, nullptr, [&] {
    require(errorcode >= MPI_SUCCESS && errorcode <= MPI_ERR_LASTCODE, MPI_ERR_ARG);
    give(errorclass, errorcode);
  });
}

int MPI_Alloc_mem(MPI_Aint size, MPI_Info /*info*/, void* result) {
  return guarded(__func__, nullptr, [&] {
    require(size >= 0 && result != nullptr, MPI_ERR_ARG);
    void* memory = std::malloc(std::max<MPI_Aint>(size, 1));
    require(memory != nullptr, MPI_ERR_NO_MEM);
    *static_cast<void**>(result) = memory;
  });
}

int MPI_Free_mem(void* memory) {
  std::free(memory);
  return MPI_SUCCESS;
}

// It is for profilers, and means nothing to MPI.
int MPI_Pcontrol(const int /*level*/, ...) { return MPI_SUCCESS; }

}  // extern "C"
}  // namespace reprise::interceptor
