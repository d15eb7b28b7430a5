#include "interceptor/mpi/request.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace reprise::interceptor {
namespace {

using mpi::Operation;

constinit std::atomic<uint64_t> last_number = 0;

}  // namespace

mpi::Answer send_block(const Route& route, const Block& block, mpi::SendMode mode,
                       uint64_t request) {
  const mpi::Call call{.operation = Operation::kSend,
                       .communicator = route.communicator,
                       .peer = route.peer,
                       .tag = route.tag,
                       .mode = mode,
                       .request = request};
  const auto direct = block.direct();
  return direct ? ask_agent(call, *direct) : ask_agent(call, block.pack());
}

MPI_Status status_of(const MpiCommunicator& comm, const mpi::Answer& answer,
                     uint64_t capacity_bytes) {
  return {.MPI_SOURCE = comm.rank_of(answer.peer),
          .MPI_TAG = answer.tag,
          .MPI_ERROR = answer.packed_bytes > capacity_bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS,
          ._ucount = answer.packed_bytes};
}

MPI_Status empty_status(int source) { return {.MPI_SOURCE = source, .MPI_TAG = MPI_ANY_TAG}; }

void give_status(MPI_Status* out, const MPI_Status& status) {
  if (out == MPI_STATUS_IGNORE) return;
  const int error = out->MPI_ERROR;
  *out = status;
  out->MPI_ERROR = error;
}

Request::Request(MPI_Comm comm) : handle(comm), comm_(communicator(comm).shared_from_this()) {}

void Request::send(const Route& route, const Block& block, mpi::SendMode mode) {
  const uint64_t number = ++last_number;
  if (send_block(route, block, mode, number).pending) awaited_.emplace(number, std::nullopt);
}

void Request::receive(const Route& route, const Block& block) {
  const uint64_t number = ++last_number;
  awaited_.emplace(number, block);
  last_receive_ = number;
  ask_agent({.operation = Operation::kPost,
             .communicator = route.communicator,
             .peer = route.peer,
             .tag = route.tag,
             .request = number});
}

mpi::Answer Request::claim(mpi::Call call) {
  call.request = ++last_number;
  const mpi::Answer answer = ask_agent(call);
  if (!answer.pending) awaited_.emplace(call.request, Block());
  return answer;
}

// Keeps requests to one thread: the agent gives a message only once.
class Request::Fetching {
 public:
  explicit Fetching(std::span<Request* const> requests) : requests_(requests) {
    for (Request* request : requests_) {
      if (std::atomic_ref(request->fetching_).exchange(true)) {
        refuse("waiting for or testing one MPI request twice at once",
               "leave each request to one thread, and list it once");
      }
    }
  }
  Fetching(const Fetching&) = delete;
  Fetching& operator=(const Fetching&) = delete;
  ~Fetching() {
    for (Request* request : requests_) std::atomic_ref(request->fetching_) = false;
  }

 private:
  std::span<Request* const> requests_;
};

bool Request::advance(std::span<Request* const> requests, bool wait) {
  const Fetching fetching(requests);
  std::vector<uint64_t> numbers;
  for (const Request* request : requests) {
    for (const auto& [number, block] : request->awaited_) numbers.push_back(number);
  }
  if (numbers.empty()) return false;
  const auto owner = [&](const mpi::Answer& answer) -> Request& {
    return **std::find_if(requests.begin(), requests.end(), [&](const Request* request) {
      return request->awaited_.contains(answer.request);
    });
  };
  const mpi::Answer answer = ask_agent(
      {.operation = Operation::kComplete, .at_once = !wait}, std::as_bytes(std::span(numbers)),
      [&](const mpi::Answer& coming) { return *owner(coming).awaited_.at(coming.request); });
  if (!answer.pending) owner(answer).take(answer);
  return !answer.pending;
}

void Request::take(const mpi::Answer& answer) {
  const std::optional<Block> block = awaited_.extract(answer.request).mapped();
  if (answer.tag == mpi::kCancelledTag) {
    status._cancelled = 1;
  } else if (block) {
    const MPI_Status received = status_of(*comm_, answer, block->size_bytes());
    if (!collective) status = received;
    if (received.MPI_ERROR != MPI_SUCCESS) status.MPI_ERROR = received.MPI_ERROR;
  }
  if (!done() || !finish) return;
  try {
    std::exchange(finish, nullptr)();
  } catch (const MpiError& error) {
    status.MPI_ERROR = error.code;
  }
}

bool Request::progress(bool wait) {
  while (advance(std::array{this}, wait)) continue;
  return done();
}

void Request::cancel() const {
  require(!collective, MPI_ERR_REQUEST);
  if (last_receive_ != 0) ask_agent({.operation = Operation::kCancel, .request = last_receive_});
}

void Request::abandon() {
  require(!collective, MPI_ERR_REQUEST);
  if (progress(false)) return;
  if (awaited_.begin()->second) {
    refuse("MPI_Request_free of a receive that is still pending",
           "wait for it, or cancel it first");
  }
  ask_agent({.operation = Operation::kAbandon, .request = awaited_.begin()->first});
}

}  // namespace reprise::interceptor
