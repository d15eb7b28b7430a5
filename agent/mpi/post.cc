#include "agent/mpi/post.h"

#include "common/base/result.h"

namespace reprise::mpi {

Post::Post() : communicator_(duplicate_world()), sent_(world_size()) {
  PMPI_Type_contiguous(kUnitBytes, MPI_BYTE, &unit_);
  PMPI_Type_commit(&unit_);
}

void Post::send(int rank, Storage bytes, uint64_t weight, size_t offset) {
  const size_t size = round_up(bytes.size() - offset, kUnitBytes);
  static_assert(kUnitBytes <= Storage::kSpareBytes);
  Send& send = sends_.emplace_back(Send{MPI_REQUEST_NULL, std::move(bytes), weight});
  // Synchronous, or MPI would pile small parcels up at the receiver where load() cannot see them.
  PMPI_Issend(send.bytes.data() + offset, static_cast<int>(size / kUnitBytes), unit_, rank, 0,
              communicator_, &send.request);
  load_ += weight;
  ++sent_.at(rank);
}

std::optional<Post::Parcel> Post::receive(int rank) {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  // Open MPI looks first and polls the network afterwards, so one look misses what has just come.
  for (int look = 0; look < 2 && found == 0; ++look) {
    PMPI_Improbe(rank, 0, communicator_, &found, &message, &status);
  }
  if (found == 0) return std::nullopt;
  int units = 0;
  PMPI_Get_count(&status, unit_, &units);
  Parcel parcel{status.MPI_SOURCE, Storage(units * kUnitBytes)};
  PMPI_Mrecv(parcel.bytes.data(), units, unit_, &message, MPI_STATUS_IGNORE);
  ++received_;
  return parcel;
}

void Post::progress(bool thorough) {
  for (auto send = sends_.begin(); send != sends_.end();) {
    if (completed(send->request)) {
      load_ -= send->weight;
      send = sends_.erase(send);
    } else if (thorough) {
      ++send;
    } else {
      return;
    }
  }
}

void Post::restart() {
  REPRISE_CHECK(sends_.empty());
  for (auto& count : sent_) count = 0;
  received_ = 0;
}

MPI_Comm duplicate_world() {
  MPI_Comm communicator = MPI_COMM_NULL;
  REPRISE_CHECK(PMPI_Comm_dup(MPI_COMM_WORLD, &communicator) == MPI_SUCCESS);
  PMPI_Comm_set_errhandler(communicator, MPI_ERRORS_ARE_FATAL);
  return communicator;
}

int world_rank() {
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int world_size() {
  int size = 0;
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

bool completed(MPI_Request& request) {
  int done = 0;
  PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

}  // namespace reprise::mpi
