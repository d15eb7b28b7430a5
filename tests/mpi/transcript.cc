#include "tests/mpi/transcript.h"

#include <fmt/core.h>
#include <mpi.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "common/base/types.h"

namespace reprise {
namespace {

// More elements than this go only as plain floats.
constexpr int kMany = 100'000;

#define EITHER(blocking, immediate, ...) \
  (nonblocking ? wait(immediate(__VA_ARGS__, &request_)) : blocking(__VA_ARGS__))

class Recorder {
 public:
  Recorder(MPI_Comm comm, int count, std::string& text) : comm_(comm), n_(count), text_(text) {
    MPI_Comm_rank(comm, &rank_);
    MPI_Comm_size(comm, &size_);
    root_ = size_ - 1;
    // Magnitudes far apart, so that a sum in another order has other bits.
    std::mt19937 random(rank_ * 977 + count);
    in_.resize(static_cast<size_t>(size_ + 1) * (n_ > kMany ? 1 : 2) * (n_ + size_ + 2));
    for (float& value : in_) {
      value = std::ldexp(static_cast<float>(random()), static_cast<int>(random() % 20) - 40);
    }
    out_.assign(in_.rbegin(), in_.rend());
    // Blocks of unequal sizes, in reverse order, with gaps between them.
    for (int i = 0; i < size_; ++i) {
      counts_.push_back(n_ + i);
      pair_counts_.push_back(n_ + (i + rank_) % size_);
      offsets_.push_back((size_ - 1 - i) * (n_ + size_ + 1) + 1);
    }
    text_ += fmt::format("rank {} of {}, {} elements\n", rank_, size_, n_);
  }

  void reductions(bool in_place, MPI_Op op) {
    const void* in = in_place ? MPI_IN_PLACE : in_.data();
    float* out = out_.data();
    note("allreduce", EITHER(MPI_Allreduce, MPI_Iallreduce, in, out, n_, MPI_FLOAT, op, comm_));
    note("reduce", rank_ == root_
                       ? EITHER(MPI_Reduce, MPI_Ireduce, in, out, n_, MPI_FLOAT, op, root_, comm_)
                       : EITHER(MPI_Reduce, MPI_Ireduce, in_.data(), nullptr, n_, MPI_FLOAT, op,
                                root_, comm_));
    note("scan", EITHER(MPI_Scan, MPI_Iscan, in, out, n_, MPI_FLOAT, op, comm_));
    note("exscan", EITHER(MPI_Exscan, MPI_Iexscan, in, out, n_, MPI_FLOAT, op, comm_));
    note("reduce_scatter", EITHER(MPI_Reduce_scatter, MPI_Ireduce_scatter, in, out, counts_.data(),
                                  MPI_FLOAT, op, comm_));
    note("reduce_scatter_block", EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, in,
                                        out, n_, MPI_FLOAT, op, comm_));
  }

  void movements(bool in_place, MPI_Datatype type) {
    const void* in = in_place ? MPI_IN_PLACE : in_.data();
    const void* to_root = rank_ == root_ ? in : in_.data();
    float* out = out_.data();
    void* from_root = in_place && rank_ == root_ ? MPI_IN_PLACE : out;
    const int own = counts_[rank_];
    const int* counts = counts_.data();
    const int* at = offsets_.data();
    note("bcast", EITHER(MPI_Bcast, MPI_Ibcast, out, n_, type, root_, comm_));
    note("gather", EITHER(MPI_Gather, MPI_Igather, to_root, n_, type, out, n_, type, root_, comm_));
    note("gatherv", EITHER(MPI_Gatherv, MPI_Igatherv, to_root, own, type, out, counts, at, type,
                           root_, comm_));
    note("scatter", EITHER(MPI_Scatter, MPI_Iscatter, in_.data(), n_, type, from_root, n_, type,
                           root_, comm_));
    note("scatterv", EITHER(MPI_Scatterv, MPI_Iscatterv, in_.data(), counts, at, type, from_root,
                            own, type, root_, comm_));
    note("allgather", EITHER(MPI_Allgather, MPI_Iallgather, in, n_, type, out, n_, type, comm_));
    note("allgatherv",
         EITHER(MPI_Allgatherv, MPI_Iallgatherv, in, own, type, out, counts, at, type, comm_));
    note("alltoall", EITHER(MPI_Alltoall, MPI_Ialltoall, in, n_, type, out, n_, type, comm_));
    note("alltoallv", EITHER(MPI_Alltoallv, MPI_Ialltoallv, in, pair_counts_.data(), at, type, out,
                             pair_counts_.data(), at, type, comm_));
  }

  void messages() {
    const int next = (rank_ + 1) % size_;
    const int previous = (rank_ + size_ - 1) % size_;
    float* out = out_.data();
    MPI_Status status;
    note("sendrecv", MPI_Sendrecv(in_.data(), n_, MPI_FLOAT, next, 7 + rank_, out, n_ + 1,
                                  MPI_FLOAT, previous, MPI_ANY_TAG, comm_, &status));
    note(status);
    note("replace",
         MPI_Sendrecv_replace(out, n_, MPI_FLOAT, previous, 1, MPI_ANY_SOURCE, 1, comm_, &status));
    note(status);
    note("null", MPI_Sendrecv(in_.data(), n_, MPI_FLOAT, MPI_PROC_NULL, 0, out, n_, MPI_FLOAT,
                              MPI_PROC_NULL, 0, comm_, &status));
    note(status);
    if (rank_ > 0) {
      MPI_Probe(previous, MPI_ANY_TAG, comm_, &status);
      note(status);
      note("recv", MPI_Recv(out, n_, MPI_FLOAT, previous, 2, comm_, MPI_STATUS_IGNORE));
    }
    if (rank_ < root_) MPI_Ssend(in_.data(), n_, MPI_FLOAT, next, 2, comm_);
    note("barrier", MPI_Barrier(comm_));
  }

  bool nonblocking = false;

 private:
  int wait(int code) { return code != MPI_SUCCESS ? code : MPI_Wait(&request_, MPI_STATUS_IGNORE); }
  void note(const char* name, int code) {
    const size_t hash = std::hash<std::string_view>()(text_of(std::as_bytes(std::span(out_))));
    text_ += fmt::format("{}{} {} {:x}\n", nonblocking ? "i" : "", name, code, hash);
    std::copy(in_.rbegin(), in_.rend(), out_.begin());
  }
  void note(const MPI_Status& status) {
    int floats = 0;
    int doubles = 0;
    MPI_Get_count(&status, MPI_FLOAT, &floats);
    MPI_Get_count(&status, MPI_DOUBLE, &doubles);
    text_ +=
        fmt::format("status {} {} {} {}\n", status.MPI_SOURCE, status.MPI_TAG, floats, doubles);
  }

  MPI_Comm comm_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  int n_;
  std::string& text_;
  int rank_ = 0;
  int size_ = 0;
  int root_ = 0;
  std::vector<float> in_;
  std::vector<float> out_;
  std::vector<int> counts_;
  std::vector<int> pair_counts_;
  std::vector<int> offsets_;
};

template <int kHalves>
void add_halves(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) {
    static_cast<float*>(in_out)[i] += static_cast<float*>(in)[i] * kHalves / 2;
  }
}

void record_all(MPI_Comm comm, int count, std::string& text) {
  MPI_Op commutative = MPI_OP_NULL;
  MPI_Op ordered = MPI_OP_NULL;
  MPI_Op_create(add_halves<2>, 1, &commutative);
  MPI_Op_create(add_halves<1>, 0, &ordered);
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &spaced);
  MPI_Type_commit(&spaced);

  Recorder recorder(comm, count, text);
  for (const bool nonblocking : {false, true}) {
    recorder.nonblocking = nonblocking;
    for (const bool in_place : {false, true}) {
      recorder.reductions(in_place, MPI_SUM);
      recorder.movements(in_place, MPI_FLOAT);
      if (count > kMany) continue;
      for (MPI_Op op : {commutative, ordered}) recorder.reductions(in_place, op);
      recorder.movements(in_place, spaced);
    }
  }
  recorder.nonblocking = false;
  recorder.messages();
  MPI_Type_free(&spaced);
  MPI_Op_free(&commutative);
  MPI_Op_free(&ordered);
}

template <typename T>
void record_pairs(MPI_Datatype type, int rank, std::string& text) {
  struct Pair {
    T value;
    int index;
  };
  int size = 0;
  MPI_Type_size(type, &size);
  for (MPI_Op op : {MPI_MAXLOC, MPI_MINLOC}) {
    Pair pairs[] = {{static_cast<T>(rank), rank}, {static_cast<T>((rank + 1) % 3), rank}};
    MPI_Allreduce(MPI_IN_PLACE, pairs, 2, type, op, MPI_COMM_WORLD);
    text += fmt::format("pairs of {}: {} {} {} {}\n", size, pairs[0].value, pairs[0].index,
                        pairs[1].value, pairs[1].index);
  }
}

void record_operations(int rank, std::string& text) {
  for (MPI_Op op : {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND,
                    MPI_BOR, MPI_BXOR}) {
    for (MPI_Datatype type : {MPI_INT8_T, MPI_UNSIGNED_SHORT, MPI_INT, MPI_UINT64_T}) {
      uint64_t values[] = {0x8182838485868788U * (rank + 1), static_cast<uint64_t>(rank)};
      MPI_Allreduce(MPI_IN_PLACE, values, 2, type, op, MPI_COMM_WORLD);
      text += fmt::format("{:x} {:x}\n", values[0], values[1]);
    }
  }
  record_pairs<short>(MPI_SHORT_INT, rank, text);
  record_pairs<int>(MPI_2INT, rank, text);
  record_pairs<double>(MPI_DOUBLE_INT, rank, text);
  record_pairs<long double>(MPI_LONG_DOUBLE_INT, rank, text);
}

}  // namespace

std::string mpi_transcript() {
  std::string text;
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  // The largest takes several turns of the mailbox.
  for (const int count : {0, 1, 1001, 300'000}) record_all(MPI_COMM_WORLD, count, text);
  record_all(MPI_COMM_SELF, 5, text);
  record_operations(rank, text);
  text += objects_transcript();

  MPI_Comm made[4];
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &made[0]);
  MPI_Comm_dup(made[0], &made[1]);
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 4, 0, &made[2]);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &made[3]);
  for (MPI_Comm& comm : made) {
    if (comm == MPI_COMM_NULL) continue;
    record_all(comm, 100, text);
    MPI_Comm_free(&comm);
    text += comm == MPI_COMM_NULL ? "freed\n" : "not freed\n";
  }

  char words[MPI_MAX_LIBRARY_VERSION_STRING + MPI_MAX_ERROR_STRING + MPI_MAX_PROCESSOR_NAME];
  int length = 0;
  MPI_Error_string(MPI_ERR_RANK, words, &length);
  text += fmt::format("{} {}\n", words, length);
  MPI_Get_library_version(words, &length);
  return text + words;
}

}  // namespace reprise
