#include <fmt/format.h>
#include <mpi.h>

#include <array>
#include <numeric>
#include <vector>

#include "tests/mpi/transcript.h"

namespace reprise {
namespace {

template <typename T, size_t N>
const T* list(const T (&values)[N]) {
  return values;
}

int handled = 0;

void handle_error(MPI_Comm* /*comm*/, int* code, ...) { handled = *code; }

class Objects {
 public:
  Objects() {
    MPI_Comm_rank(world_, &rank_);
    MPI_Comm_size(world_, &size_);
    next_ = (rank_ + 1) % size_;
    previous_ = (rank_ + size_ - 1) % size_;
  }

  void datatypes() {
    std::array<MPI_Datatype, 14> t{};
    MPI_Type_contiguous(3, MPI_SHORT_INT, &t[0]);
    MPI_Type_vector(3, 2, 5, MPI_INT, &t[1]);
    MPI_Type_create_hvector(2, 1, 70, t[1], &t[2]);
    MPI_Type_indexed(3, list({2, 0, 1}), list({4, 9, -3}), MPI_DOUBLE, &t[3]);
    MPI_Type_create_hindexed(2, list({1, 2}), list<MPI_Aint>({40, 3}), MPI_INT, &t[4]);
    MPI_Type_create_indexed_block(2, 2, list({5, 1}), MPI_SHORT, &t[5]);
    MPI_Type_create_hindexed_block(2, 1, list<MPI_Aint>({32, 0}), MPI_DOUBLE_INT, &t[6]);
    MPI_Type_create_struct(3, list({1, 2, 1}), list<MPI_Aint>({0, 8, 24}),
                           list({MPI_INT, MPI_DOUBLE, MPI_CHAR}), &t[7]);
    MPI_Type_create_resized(t[7], -4, 40, &t[8]);
    MPI_Type_create_struct(2, list({2, 1}), list<MPI_Aint>({0, -12}), list({t[8], MPI_INT}), &t[9]);
    MPI_Type_create_subarray(3, list({3, 4, 5}), list({2, 2, 3}), list({1, 0, 2}), MPI_ORDER_C,
                             MPI_SHORT, &t[10]);
    MPI_Type_create_subarray(2, list({4, 5}), list({2, 3}), list({1, 2}), MPI_ORDER_FORTRAN,
                             MPI_INT, &t[11]);
    MPI_Type_dup(t[3], &t[12]);
    MPI_Type_vector(3, 1, -2, MPI_INT, &t[13]);
    for (MPI_Datatype& type : t) {
      MPI_Type_commit(&type);
      describe(type);
      carry(type);
    }
    reduce_structs(t[1]);
    for (MPI_Datatype& type : t) MPI_Type_free(&type);
    describe(MPI_DOUBLE_INT);
    carry(MPI_DOUBLE_INT);
    MPI_Type_get_name(MPI_DOUBLE, words_, &a_);
    note("name", words_, a_);
  }

  void groups() {
    std::array<MPI_Group, 8> g{};
    int ranges[][3] = {{size_ - 1, 0, -2}};
    MPI_Comm_group(world_, &g[0]);
    MPI_Group_incl(g[0], 2, list({2, 0}), &g[1]);
    MPI_Group_excl(g[0], 1, list({0}), &g[2]);
    MPI_Group_union(g[1], g[2], &g[3]);
    MPI_Group_intersection(g[3], g[2], &g[4]);
    MPI_Group_difference(g[1], g[0], &g[5]);
    MPI_Group_range_incl(g[0], 1, ranges, &g[6]);
    MPI_Group_range_excl(g[0], 1, ranges, &g[7]);
    for (MPI_Group group : g) {
      std::array<int, 3> ranks{};
      MPI_Group_size(group, &a_);
      MPI_Group_rank(group, &b_);
      MPI_Group_compare(group, g[0], &c_);
      MPI_Group_translate_ranks(g[0], 3, list({0, 2, a_ == 0 ? 1 : MPI_PROC_NULL}), group,
                                ranks.data());
      note("group", a_, b_, c_, fmt::join(ranks, ","));
      MPI_Comm comm = MPI_COMM_NULL;
      MPI_Comm_create(world_, group, &comm);
      use_and_free(comm);
      if (b_ == MPI_UNDEFINED) continue;
      MPI_Comm_create_group(world_, group, 3, &comm);
      use_and_free(comm);
    }
    for (MPI_Group& group : g) MPI_Group_free(&group);
  }

  void grids() {
    for (const int nodes : {1, 6, 7, 36, 72, 360, 1024}) {
      std::array sizes{0, nodes % 3 == 0 ? 3 : 0, 0};
      MPI_Dims_create(nodes, 3, sizes.data());
      note("dims", fmt::join(sizes, ","));
    }
    MPI_Comm grid = MPI_COMM_NULL;
    MPI_Cart_create(world_, 2, list({size_ / 2, 2}), list({0, 1}), 1, &grid);
    if (grid == MPI_COMM_NULL) return;
    std::array<int, 6> shape{};
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(grid, &copy);
    MPI_Cart_get(copy, 2, &shape[0], &shape[2], &shape[4]);
    MPI_Cart_rank(copy, list({0, -3}), &a_);
    MPI_Topo_test(copy, &b_);
    note("grid", fmt::join(shape, ","), a_, b_);
    for (const int direction : {0, 1}) {
      MPI_Cart_shift(grid, direction, 1, &a_, &b_);
      MPI_Comm line = MPI_COMM_NULL;
      MPI_Cart_sub(grid, list({direction, 1 - direction}), &line);
      MPI_Cartdim_get(line, &c_);
      MPI_Cart_coords(grid, 1, 2, shape.data());
      note("shift", a_, b_, c_, shape[0], shape[1]);
      use_and_free(line);
    }
    use_and_free(copy);
    use_and_free(grid);
  }

  void attributes() {
    const auto on_delete = [](MPI_Comm, int, void* value, void* self) {
      static_cast<Objects*>(self)->note("deleted", *static_cast<int*>(value));
      return MPI_SUCCESS;
    };
    int keyval = 0;
    int* value = nullptr;
    std::array<MPI_Comm, 2> comms{};
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, on_delete, &keyval, this);
    MPI_Comm_set_attr(world_, keyval, &rank_);
    MPI_Comm_set_attr(world_, keyval, &size_);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_dup(world_, &comms[0]);
    MPI_Comm_idup(world_, &comms[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_delete_attr(world_, keyval);
    MPI_Comm_get_attr(comms[1], keyval, &value, &a_);
    MPI_Comm_get_attr(world_, keyval, &value, &b_);
    note("attribute", a_, b_, *value);
    MPI_Comm_free_keyval(&keyval);
    MPI_Comm_get_attr(world_, MPI_TAG_UB, &value, &a_);
    MPI_Comm_get_name(world_, words_, &b_);
    note("world", a_, *value, words_, b_);

    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_create_errhandler(handle_error, &handler);
    MPI_Comm_set_errhandler(comms[0], handler);
    MPI_Errhandler_free(&handler);
    a_ = MPI_Send(&rank_, 1, MPI_INT, size_, 0, comms[0]);
    note("handled", a_, handled);
    for (MPI_Comm comm : comms) use_and_free(comm);

    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    for (const char* key : {"b", "a", "b", "c"}) MPI_Info_set(info, key, "value");
    MPI_Info_delete(info, "a");
    MPI_Info_get_nkeys(info, &a_);
    MPI_Info_get_nthkey(info, 1, words_);
    MPI_Info_get_valuelen(info, words_, &b_, &c_);
    note("info", a_, b_, c_, words_);
    MPI_Info_get(info, "b", 20, words_, &a_);
    note("info", a_, words_);
    MPI_Info_free(&info);
  }

  void requests() {
    int in = -1;
    int out = 0;
    std::array<MPI_Request, 3> r{MPI_REQUEST_NULL};
    std::array<MPI_Status, 3> statuses{};
    std::array<int, 3> indices{};
    MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, 4, world_, &r[1]);
    MPI_Ssend_init(&out, 1, MPI_INT, next_, 4, world_, &r[2]);
    for (out = rank_; out < rank_ + 2; ++out) {
      MPI_Startall(2, &r[1]);
      for (a_ = 0; a_ == 0;) MPI_Testall(3, r.data(), &a_, statuses.data());
      note("persistent", in, statuses[0].MPI_SOURCE, statuses[1].MPI_SOURCE, statuses[1].MPI_TAG);
    }
    MPI_Waitany(3, r.data(), &a_, MPI_STATUS_IGNORE);
    MPI_Testsome(3, r.data(), &b_, indices.data(), MPI_STATUSES_IGNORE);
    note("inactive", a_, b_);
    MPI_Start(&r[1]);
    MPI_Testany(3, r.data(), &a_, &b_, MPI_STATUS_IGNORE);
    MPI_Cancel(&r[1]);
    MPI_Wait(&r[1], &statuses[0]);
    MPI_Test_cancelled(&statuses[0], &c_);
    note("cancelled", a_, b_, c_);
    MPI_Request_free(&r[1]);
    MPI_Request_free(&r[2]);
    MPI_Barrier(world_);

    for (const int* value : {&rank_, &size_}) {
      MPI_Issend(value, 1, MPI_INT, next_, 6, world_, &r[0]);
      MPI_Request_free(&r[0]);
    }
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world_, &message, &statuses[0]);
    for (a_ = 0; a_ == 0;) MPI_Iprobe(previous_, 6, world_, &a_, MPI_STATUS_IGNORE);
    MPI_Irecv(&out, 1, MPI_INT, previous_, 6, world_, &r[2]);
    MPI_Waitsome(3, r.data(), &a_, indices.data(), MPI_STATUSES_IGNORE);
    MPI_Mrecv(&in, 1, MPI_INT, &message, &statuses[1]);
    note("claimed", in, out, a_, indices[0], statuses[0].MPI_SOURCE, statuses[1].MPI_TAG);
    MPI_Irecv(&in, 1, MPI_INT, MPI_PROC_NULL, 0, world_, &r[0]);
    MPI_Wait(&r[0], &statuses[0]);
    note("nobody", statuses[0].MPI_SOURCE, statuses[0].MPI_TAG, r[0] == MPI_REQUEST_NULL);
    MPI_Barrier(world_);
  }

  std::string text;

 private:
  static constexpr int kRoom = 4096;
  static constexpr int kMiddle = 512;

  void note(auto... values) {
    ((text += fmt::format("{} ", std::move(values))), ...);
    text += '\n';
  }

  [[nodiscard]] std::string pattern() const {
    std::string bytes(kRoom, '\0');
    std::iota(bytes.begin(), bytes.end(), static_cast<char>(rank_ * 7));
    return bytes;
  }
  static size_t hash(const std::string& bytes) { return std::hash<std::string>()(bytes); }

  void describe(MPI_Datatype type) {
    std::array<MPI_Aint, 4> bounds{};
    MPI_Type_get_extent(type, &bounds[0], &bounds[1]);
    MPI_Type_get_true_extent(type, &bounds[2], &bounds[3]);
    MPI_Type_size(type, &a_);
    MPI_Pack_size(2, type, world_, &b_);
    std::array<int, 4> envelope{};
    MPI_Type_get_envelope(type, &envelope[0], &envelope[1], &envelope[2], &envelope[3]);
    note("type", a_, b_, fmt::join(bounds, ","), fmt::join(envelope, ","));
  }

  void carry(MPI_Datatype type) {
    const std::string in = pattern();
    std::string out(kRoom, '\0');
    std::string packed(kRoom, '\0');
    int size = 0;
    MPI_Pack(&in[kMiddle], 2, type, packed.data(), kRoom, &size, world_);
    MPI_Status status;
    MPI_Sendrecv(packed.data(), size, MPI_PACKED, next_, 0, &out[kMiddle], 3, type, previous_, 0,
                 world_, &status);
    MPI_Get_count(&status, type, &a_);
    MPI_Get_elements(&status, type, &b_);
    note("packed", size, hash(packed), hash(out), a_, b_);
    MPI_Unpack(packed.data(), kRoom, &(a_ = 0), &out[kMiddle], 1, type, world_);
    note("unpacked", a_, hash(out));
    MPI_Allgather(&in[kMiddle], 1, type, &out[kMiddle], 1, type, world_);
    note("gathered", hash(out));

    MPI_Type_size(type, &size);
    const std::vector<int> ones(size_, 1);
    const std::vector<int> sizes(size_, size);
    std::vector<int> offsets(size_);
    for (int i = 0; i < size_; ++i) offsets[i] = kMiddle + 256 * i + 8 * (i % 3);
    MPI_Alltoallw(in.data(), ones.data(), offsets.data(), std::vector(size_, type).data(),
                  out.data(), sizes.data(), offsets.data(), std::vector(size_, MPI_PACKED).data(),
                  world_);
    note("transposed", hash(out));
  }

  // Of three pairs of ints, five apart.
  void reduce_structs(MPI_Datatype type) {
    MPI_Op op = MPI_OP_NULL;
    const auto mix = [](void* in, void* in_out, int* count, MPI_Datatype*) {
      for (int element = 0; element < *count; ++element) {
        for (const int i : {0, 1, 5, 6, 10, 11}) {
          static_cast<unsigned*>(in_out)[12 * element + i] +=
              3 * static_cast<unsigned*>(in)[12 * element + i];
        }
      }
    };
    MPI_Op_create(mix, 0, &op);
    const std::string in = pattern();
    std::string out(kRoom, '\0');
    MPI_Allreduce(in.data(), out.data(), 4, type, op, world_);
    MPI_Reduce_local(in.data(), out.data(), 2, type, op);
    MPI_Reduce_local(in.data(), out.data(), 9, MPI_UNSIGNED, MPI_MAX);
    note("reduced", hash(out));
    MPI_Op_free(&op);
  }

  void use_and_free(MPI_Comm comm) {
    if (comm == MPI_COMM_NULL) return note("no communicator");
    std::vector<int> members(size_, -1);
    int likeness = 0;
    MPI_Allgather(&rank_, 1, MPI_INT, members.data(), 1, MPI_INT, comm);
    MPI_Comm_compare(comm, world_, &likeness);
    note("members", fmt::join(members, ","), likeness);
    MPI_Comm_free(&comm);
  }

  MPI_Comm world_ = MPI_COMM_WORLD;
  int rank_ = 0;
  int size_ = 0;
  int next_ = 0;
  int previous_ = 0;
  // For results.
  int a_ = 0;
  int b_ = 0;
  int c_ = 0;
  char words_[MPI_MAX_OBJECT_NAME] = {};
};

}  // namespace

std::string objects_transcript() {
  Objects objects;
  objects.datatypes();
  objects.groups();
  objects.grids();
  objects.attributes();
  objects.requests();
  return objects.text;
}

}  // namespace reprise
