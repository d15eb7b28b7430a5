// halo STEPS: ranks on a ring that pass device buffers to MPI. At every launch there are requests
// pending: persistent ones, a wildcard receive and a reduction from the step before. One launch a
// step.
#include <mpi.h>

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 128;

__global__ void mix(uint32_t* state, const uint32_t* halo, uint32_t salt) {
  state[threadIdx.x] = state[threadIdx.x] * 22695477 + halo[threadIdx.x] + salt;
}

void in_order(void* in, void* in_out, int* count, MPI_Datatype*) {
  for (int i = 0; i < *count; ++i)
    static_cast<uint32_t*>(in_out)[i] += 3 * static_cast<uint32_t*>(in)[i];
}

// With "staged" as a second argument it copies through the host itself, for an MPI that must.
struct Array {
  Array(uint32_t seed, bool staged)
      : device(device_words(kWords, seed)), host(staged ? kWords : 0) {
    download();
  }
  uint32_t* for_mpi() { return host.empty() ? device : host.data(); }
  void download() {
    if (!host.empty())
      CHECK(cudaMemcpy(host.data(), device, kWords * sizeof *device, cudaMemcpyDeviceToHost));
  }
  void upload() {
    if (!host.empty())
      CHECK(cudaMemcpy(device, host.data(), kWords * sizeof *device, cudaMemcpyHostToDevice));
  }

  uint32_t* device;
  std::vector<uint32_t> host;
};

int main(int argc, char** argv) {
  CHECK(argc < 2);
  const int steps = std::atoi(argv[1]);
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  int devices = 0;
  int previous = 0;
  int next = 0;
  const int periodic = 1;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring);
  MPI_Cart_shift(ring, 0, 1, &previous, &next);
  CHECK(cudaGetDeviceCount(&devices));
  CHECK(cudaSetDevice(rank % devices));
  Array state(rank, argc > 2);
  Array halo(10 + rank, argc > 2);

  MPI_Datatype columns = MPI_DATATYPE_NULL;
  MPI_Type_vector(4, 8, kWords / 4, MPI_UINT32_T, &columns);
  MPI_Type_commit(&columns);
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(in_order, 0, &op);
  MPI_Request pending[5] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL,
                            MPI_REQUEST_NULL};
  MPI_Recv_init(halo.for_mpi() + 3, 1, columns, previous, 0, ring, &pending[0]);
  MPI_Ssend_init(state.for_mpi(), 32, MPI_UINT32_T, next, 0, ring, &pending[1]);

  uint32_t sum = 0;
  uint32_t sent = 0;
  uint32_t heard = 0;
  uint32_t total = 0;
  uint32_t salt = 0;
  for (int step = 0; step < steps; ++step) {
    MPI_Irecv(&heard, 1, MPI_UINT32_T, MPI_ANY_SOURCE, 1, ring, &pending[2]);
    MPI_Start(&pending[0]);
    mix<<<1, kWords>>>(state.device, state.device, salt);
    CHECK(cudaDeviceSynchronize());
    state.download();
    MPI_Start(&pending[1]);
    sent = checksum(state.device, kWords);
    MPI_Isend(&sent, 1, MPI_UINT32_T, previous, 1, ring, &pending[3]);
    MPI_Waitall(5, pending, MPI_STATUSES_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, halo.for_mpi(), kWords, MPI_UINT32_T, op, ring);
    halo.upload();
    salt = heard + total + checksum(halo.device, kWords);
    sum = salt;
    MPI_Iallreduce(&sum, &total, 1, MPI_UINT32_T, MPI_SUM, ring, &pending[4]);
    if (rank == 0) std::printf("step %d salt %08x\n", step, salt);
  }
  MPI_Wait(&pending[4], MPI_STATUS_IGNORE);
  MPI_Finalize();
}
