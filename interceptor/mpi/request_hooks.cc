// MPI's calls that start, complete, cancel and free requests.
#include <algorithm>
#include <utility>

#include "interceptor/mpi/request.h"

namespace reprise::interceptor {
namespace {

MPI_Request null_request() { return REPRISE_PREDEFINED(MPI_Request, ompi_request_null); }

// The requests of one call. Null and inactive ones count as complete, with an empty status.
class Batch {
 public:
  // `blamed` becomes the communicator of the first request that has failed.
  Batch(MPI_Request* handles, int count, MPI_Comm& blamed) : handles_(handles), blamed_(blamed) {
    require(count >= 0, MPI_ERR_ARG);
    require(count == 0 || handles != nullptr, MPI_ERR_REQUEST);
    for (MPI_Request handle : std::span(handles, count)) {
      auto request = handle == null_request() ? nullptr : Requests::get(handle);
      if (request && !request->active) request = nullptr;
      if (request) active_.push_back(request.get());
      requests_.push_back(std::move(request));
    }
  }

  bool all(bool wait, MPI_Status* statuses) {
    for (Request* request : active_) {
      if (!request->progress(wait)) return false;
    }
    for (size_t i = 0; i < requests_.size(); ++i) retire_among(i, statuses, i);
    require(error_ == MPI_SUCCESS, MPI_ERR_IN_STATUS);
    return true;
  }

  void any(bool wait, int* index, int* flag, MPI_Status* status) {
    give<int>(index, MPI_UNDEFINED);
    give<int>(flag, active_.empty() || await_one(wait));
    if (active_.empty()) return give_status(status, empty_status());
    if (*flag == 0) return;
    *index = 0;
    while (!is_done(*index)) ++*index;
    give_status(status, retire(*index));
    require(error_ == MPI_SUCCESS, error_);
  }

  void some(bool wait, int* count, int* indices, MPI_Status* statuses) {
    give<int>(count, active_.empty() ? MPI_UNDEFINED : 0);
    if (active_.empty()) return;
    require(indices != nullptr, MPI_ERR_ARG);
    await_one(wait);
    while (Request::advance(active_, false)) continue;
    for (size_t i = 0; i < requests_.size(); ++i) {
      if (!is_done(i)) continue;
      retire_among(i, statuses, *count);
      indices[(*count)++] = static_cast<int>(i);
    }
    require(error_ == MPI_SUCCESS, MPI_ERR_IN_STATUS);
  }

 private:
  [[nodiscard]] bool is_done(size_t i) const { return requests_[i] && requests_[i]->done(); }

  bool await_one(bool wait) {
    while (std::none_of(active_.begin(), active_.end(), std::mem_fn(&Request::done))) {
      if (!Request::advance(active_, wait)) return false;
    }
    return true;
  }

  MPI_Status retire(size_t i) {
    if (!requests_[i]) return empty_status();
    Request& request = *requests_[i];
    request.active = false;
    if (!request.start) Requests::remove(std::exchange(handles_[i], null_request()));
    if (error_ == MPI_SUCCESS && request.status.MPI_ERROR != MPI_SUCCESS) {
      error_ = request.status.MPI_ERROR;
      blamed_ = request.handle;
    }
    return request.status;
  }

  void retire_among(size_t i, MPI_Status* statuses, size_t place) {
    const MPI_Status status = retire(i);
    if (statuses != MPI_STATUSES_IGNORE) statuses[place] = status;
  }

  MPI_Request* handles_;
  MPI_Comm& blamed_;
  std::vector<std::shared_ptr<Request>> requests_;
  std::vector<Request*> active_;
  int error_ = MPI_SUCCESS;
};

template <typename Body>
int complete(const char* function, MPI_Request* handles, int count, Body body) {
  MPI_Comm blamed = nullptr;
  return guarded(function, blamed, [&] { body(Batch(handles, count, blamed)); });
}

void start(MPI_Request handle) {
  const auto request = Requests::get(handle);
  require(request->start && !request->active, MPI_ERR_REQUEST);
  request->status = empty_status();
  request->start(*request);
  request->active = true;
}

}  // namespace

extern "C" {

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  int index = 0;
  int flag = 0;
  return complete(__func__, request, 1,
                  [&](Batch batch) { batch.any(true, &index, &flag, status); });
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  int index = 0;
  return complete(__func__, request, 1,
                  [&](Batch batch) { batch.any(false, &index, flag, status); });
}

int MPI_Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status) {
  int flag = 0;
  return complete(__func__, requests, count,
                  [&](Batch batch) { batch.any(true, index, &flag, status); });
}

int MPI_Testany(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  return complete(__func__, requests, count,
                  [&](Batch batch) { batch.any(false, index, flag, status); });
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status* statuses) {
  return complete(__func__, requests, count, [&](Batch batch) { batch.all(true, statuses); });
}

int MPI_Testall(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  return complete(__func__, requests, count, [&](Batch batch) {
    give(flag, 1);  // It holds too if a request has failed.
    if (!batch.all(false, statuses)) *flag = 0;
  });
}

int MPI_Waitsome(int count, MPI_Request requests[], int* done, int indices[],
                 MPI_Status statuses[]) {
  return complete(__func__, requests, count,
                  [&](Batch batch) { batch.some(true, done, indices, statuses); });
}

int MPI_Testsome(int count, MPI_Request requests[], int* done, int indices[],
                 MPI_Status statuses[]) {
  return complete(__func__, requests, count,
                  [&](Batch batch) { batch.some(false, done, indices, statuses); });
}

int MPI_Request_get_status(MPI_Request handle, int* flag, MPI_Status* status) {
  return guarded(__func__, nullptr, [&] {
    const auto request = handle == null_request() ? nullptr : Requests::get(handle);
    const bool active = request && request->active;
    give<int>(flag, !active || request->progress(false));
    if (*flag != 0) give_status(status, active ? request->status : empty_status());
  });
}

int MPI_Start(MPI_Request* request) {
  return guarded(__func__, nullptr, [&] { start(given(request)); });
}

int MPI_Startall(int count, MPI_Request requests[]) {
  return guarded(__func__, nullptr, [&] {
    require(count == 0 || (count > 0 && requests != nullptr), MPI_ERR_ARG);
    for (MPI_Request request : std::span(requests, count)) start(request);
  });
}

int MPI_Cancel(MPI_Request* request) {
  return guarded(__func__, nullptr, [&] { Requests::get(given(request))->cancel(); });
}

int MPI_Test_cancelled(const MPI_Status* status, int* flag) {
  return guarded(__func__, nullptr, [&] { give(flag, given(status)._cancelled); });
}

int MPI_Request_free(MPI_Request* request) {
  return guarded(__func__, nullptr, [&] {
    Requests::get(given(request))->abandon();
    Requests::remove(std::exchange(*request, null_request()));
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
