#include "agent/mpi/mpi_keeper.h"

#include <climits>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "agent/mpi/server.h"
#include "common/base/fd.h"
#include "common/base/log.h"
#include "common/base/mapping.h"
#include "common/base/threads.h"
#include "common/protocol/mpi_handles.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

constexpr auto kStartLimit = 10min;
constexpr auto kFinishLimit = 1min;
// Lets a task that has the same deadline report what it was waiting for.
constexpr auto kGrace = 200ms;

// The interceptor sizes buffers by the table, so it must describe this library.
Status check_datatypes() {
  for (const mpi::Datatype& type : mpi::datatypes()) {
    int size = 0;
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    if (type.handle != nullptr) {
      PMPI_Type_size(static_cast<MPI_Datatype>(type.handle), &size);
      PMPI_Type_get_extent(static_cast<MPI_Datatype>(type.handle), &lower_bound, &extent);
    }
    // A library without Fortran has empty types under Fortran's names, and rejects them itself.
    if (type.handle == nullptr ||
        (size != 0 && (size != static_cast<int>(type.size_bytes) || extent != type.extent_bytes))) {
      return Error{"the MPI library's predefined datatypes are not those of Open MPI",
                   "run with the Open MPI that Reprise was built against"};
    }
  }
  return {};
}

}  // namespace

// The thread that makes all MPI calls. It shares ownership of this, because a thread that is stuck
// inside MPI can only be left behind.
class MpiKeeper::Worker {
 public:
  Worker(Fd file, Mapping mapping) : file_(std::move(file)), mapping_(std::move(mapping)) {}

  void run() {
    while (!stopping_) {
      const uint32_t doorbell = mailbox().doorbell;
      if (const std::function<void()> task = next_task()) {
        task();
      } else if (server_) {
        server_->serve(doorbell);
      } else {
        std::this_thread::sleep_for(1ms);
      }
    }
  }

  // Runs `task` on the thread. It may outlive the deadline, so it must own what it uses.
  Status call(const char* what, Deadline deadline, std::function<Status()> task) {
    auto packaged = std::make_shared<std::packaged_task<Status()>>(std::move(task));
    auto result = packaged->get_future();
    {
      const std::lock_guard lock(mutex_);
      tasks_.emplace_back([packaged] { (*packaged)(); });
    }
    mailbox().ring();
    if (result.wait_until(std::min(deadline, Deadline::max() - kGrace) + kGrace) ==
        std::future_status::ready) {
      return result.get();
    }
    return Error{fmt::format("rank {} could not {} in time: an MPI call does not return",
                             rank_.load(), what),
                 "check that all hosts are up, and that MPI works between them"};
  }

  Status initialize() {
    int provided = 0;
    if (PMPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS) {
      return Error{"cannot initialise MPI", "check that mpirun works on this machine"};
    }
    rank_ = mpi::world_rank();
    ranks_ = mpi::world_size();
    REPRISE_TRY(check_datatypes());
    server_.emplace(mailbox());
    return {};
  }

  Status finalize(Deadline deadline) {
    stopping_ = true;
    REPRISE_TRY(server_->reset(deadline));
    PMPI_Finalize();
    return {};
  }

  void stop() {
    stopping_ = true;
    mailbox().ring();
  }

  [[nodiscard]] mpi::Mailbox& mailbox() const { return mapping_.as<mpi::Mailbox>(); }
  [[nodiscard]] int mailbox_fd() const { return file_.get(); }
  [[nodiscard]] mpi::Server& server() { return *server_; }
  [[nodiscard]] uint32_t rank() const { return rank_; }
  [[nodiscard]] uint32_t ranks() const { return ranks_; }

 private:
  std::function<void()> next_task() {
    const std::lock_guard lock(mutex_);
    if (tasks_.empty()) return {};
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  Fd file_;
  Mapping mapping_;
  std::optional<mpi::Server> server_;
  std::atomic<uint32_t> rank_ = 0;
  std::atomic<uint32_t> ranks_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
};

Result<std::unique_ptr<MpiKeeper>> MpiKeeper::start() {
  Fd file = REPRISE_TRY(make_memory_file("reprise-mpi-mailbox", sizeof(mpi::Mailbox)));
  Mapping mapping = REPRISE_TRY(Mapping::of(file.get()));
  auto worker = std::make_shared<Worker>(std::move(file), std::move(mapping));

  // Signals are for the agent's own thread: this one, and those that MPI starts, take none.
  thread_without_signals([worker] { worker->run(); }).detach();

  std::unique_ptr<MpiKeeper> keeper(new MpiKeeper(worker));
  REPRISE_TRY(worker->call("initialise MPI", Clock::now() + kStartLimit,
                           [&self = *worker] { return self.initialize(); }));
  return keeper;
}

MpiKeeper::MpiKeeper(std::shared_ptr<Worker> worker) : worker_(std::move(worker)) {}

MpiKeeper::~MpiKeeper() { worker_->stop(); }

uint32_t MpiKeeper::rank() const { return worker_->rank(); }

uint32_t MpiKeeper::ranks() const { return worker_->ranks(); }

Result<std::string> MpiKeeper::first_ranks(std::string text, uint32_t speaker) {
  const auto shared = std::make_shared<std::string>(std::move(text));
  shared->resize(PATH_MAX);
  const std::string what = "hear from rank " + std::to_string(speaker);
  REPRISE_TRY(worker_->call(what.c_str(), Clock::now() + kStartLimit, [=]() -> Status {
    if (PMPI_Bcast(shared->data(), PATH_MAX, MPI_CHAR, static_cast<int>(speaker), MPI_COMM_WORLD) ==
        MPI_SUCCESS)
      return {};
    return Error{"cannot " + what, "check that MPI works between these hosts"};
  }));
  return shared->substr(0, shared->find('\0'));
}

Result<uint32_t> MpiKeeper::first_that(bool says) {
  const auto first = std::make_shared<uint32_t>(says ? rank() : ranks());
  REPRISE_TRY(worker_->call("hear from all ranks", Clock::now() + kStartLimit, [first]() -> Status {
    if (PMPI_Allreduce(MPI_IN_PLACE, first.get(), 1, MPI_UINT32_T, MPI_MIN, MPI_COMM_WORLD) ==
        MPI_SUCCESS)
      return {};
    return Error{"cannot hear from all ranks", "check that MPI works between these hosts"};
  }));
  return *first;
}

int MpiKeeper::mailbox_fd() const { return worker_->mailbox_fd(); }

void MpiKeeper::hold() {
  worker_->server().set_held(true);
  worker_->mailbox().ring();
}

void MpiKeeper::release() { worker_->server().set_held(false); }

std::vector<msg::MessageCount> MpiKeeper::sent() {
  const std::vector<uint64_t> counts = worker_->server().sent();
  std::vector<msg::MessageCount> sent;
  for (uint32_t rank = 0; rank < counts.size(); ++rank) {
    if (counts[rank] != 0) sent.push_back({rank, counts[rank]});
  }
  return sent;
}

Result<Bytes> MpiKeeper::drain(uint64_t messages, Deadline deadline) {
  const auto state = std::make_shared<Bytes>();
  REPRISE_TRY(worker_->call("drain MPI messages", deadline, [=, &server = worker_->server()] {
    return server.drain(messages, deadline, *state);
  }));
  return std::move(*state);
}

Status MpiKeeper::reset(Deadline deadline) {
  worker_->server().orphan();
  return worker_->call("reset MPI", deadline,
                       [=, &server = worker_->server()] { return server.reset(deadline); });
}

Status MpiKeeper::restore(ByteView state, Deadline deadline) {
  return worker_->call("restore MPI messages", deadline,
                       [copy = Bytes(state.begin(), state.end()), &server = worker_->server()] {
                         return server.restore(copy);
                       });
}

bool MpiKeeper::has_waiting_call() const { return worker_->server().has_waiting_call(); }

bool MpiKeeper::unfinished() const { return worker_->server().unfinished(); }

void MpiKeeper::finish() {
  worker_->server().orphan();
  const Deadline deadline = Clock::now() + kFinishLimit;
  const Status finished = worker_->call("finalise MPI", deadline,
                                        [=, &self = *worker_] { return self.finalize(deadline); });
  if (!finished) say("{}", finished.error().text());
}

}  // namespace reprise
