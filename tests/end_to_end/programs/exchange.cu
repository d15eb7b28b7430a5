// exchange STEPS: ranks that keep MPI messages in flight across every step, reduce within split
// communicators, and pass device memory round a ring by NCCL. Three launches a step, on two
// streams.
#include <mpi.h>
#include <nccl.h>

#include "tests/end_to_end/programs/ranks.h"

constexpr int kWords = 128;
constexpr int kLag = 3;  // The steps between sending a message and receiving it.

__global__ void mix(uint32_t* state, const uint32_t* other, uint32_t salt) {
  state[threadIdx.x] = state[threadIdx.x] * 22695477 + other[threadIdx.x] + salt;
}

struct Ring {
  int rank;
  int next;
  int previous;
  ncclComm_t nccl;
  cudaStream_t streams[2];
  cudaEvent_t side_done;
  uint32_t* state;
  uint32_t* side;
  uint32_t* incoming;
};

Ring join_ring() {
  Ring ring{};
  int ranks = 0;
  ring.rank = choose_device();
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  ring.next = (ring.rank + 1) % ranks;
  ring.previous = (ring.rank + ranks - 1) % ranks;
  ring.nccl = join_all(ring.rank, ranks);
  for (cudaStream_t& stream : ring.streams) CHECK(cudaStreamCreate(&stream));
  CHECK(cudaEventCreate(&ring.side_done));
  ring.state = device_words(kWords, ring.rank);
  ring.side = device_words(kWords, 10 + ring.rank);
  ring.incoming = device_words(kWords, 20 + ring.rank);
  return ring;
}

uint32_t device_step(const Ring& ring, uint32_t salt) {
  cudaStream_t main = ring.streams[0];
  mix<<<1, kWords, 0, ring.streams[1]>>>(ring.side, ring.side, salt);
  CHECK(cudaEventRecord(ring.side_done, ring.streams[1]));
  CHECK(ncclGroupStart());
  CHECK(ncclSend(ring.state, kWords, ncclUint32, ring.next, ring.nccl, main));
  CHECK(ncclRecv(ring.incoming, kWords, ncclUint32, ring.previous, ring.nccl, main));
  CHECK(ncclGroupEnd());
  mix<<<1, kWords, 0, main>>>(ring.state, ring.incoming, 1);
  CHECK(cudaStreamWaitEvent(main, ring.side_done));
  mix<<<1, kWords, 0, main>>>(ring.state, ring.side, 2);
  CHECK(cudaStreamSynchronize(main));
  return checksum(ring.state, kWords);
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  const int steps = std::atoi(argv[1]);
  MPI_Init(&argc, &argv);
  const Ring ring = join_ring();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, ring.rank % 2, -ring.rank, &half);
  std::vector<char> room((kLag + 1) * (MPI_BSEND_OVERHEAD + sizeof(uint32_t)) * 2);
  MPI_Buffer_attach(room.data(), room.size());

  uint32_t salt = 0;
  for (int step = 0; step < steps; ++step) {
    uint32_t sum = device_step(ring, salt);
    if (step + kLag < steps) MPI_Bsend(&sum, 1, MPI_UINT32_T, ring.next, 0, MPI_COMM_WORLD);
    if (step >= kLag) {
      MPI_Recv(&salt, 1, MPI_UINT32_T, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Sendrecv_replace(&sum, 1, MPI_UINT32_T, ring.previous, 1, ring.next, 1, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    // The halves make different numbers of collectives.
    for (int i = 0; i <= ring.rank % 2; ++i) {
      MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT32_T, MPI_SUM, half);
    }
    salt += sum;
    if (ring.rank == 0) std::printf("step %d sum %08x\n", step, salt);
  }
  CHECK(ncclCommDestroy(ring.nccl));
  MPI_Comm_free(&half);
  MPI_Finalize();
}
