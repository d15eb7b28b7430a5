// mpi_staging MODE: two ranks pass a device buffer to MPI while the device is busy.
//   nccl     Behind a receive on a blocking stream, whose peer first needs the message.
//   order    Without waiting for the kernel or the fill that writes it.
//   reduce   No buffer: a reduction's function calls CUDA.
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "tests/end_to_end/programs/ranks.h"

constexpr int kWords = 32;

__global__ void set(uint32_t* words, uint32_t value) { words[threadIdx.x] = value; }

void delay(cudaStream_t stream) {
  CHECK(cudaLaunchHostFunc(
      stream, [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }, nullptr));
}

void pass_on(int rank, uint32_t* words, uint32_t expected) {
  if (rank == 0) {
    MPI_Send(words, kWords, MPI_UINT32_T, 1, 0, MPI_COMM_WORLD);
    return;
  }
  uint32_t got[kWords] = {};
  MPI_Recv(got, kWords, MPI_UINT32_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (const uint32_t word : got) CHECK(word != expected);
}

void exchange_behind_nccl(int rank, uint32_t* words, cudaStream_t stream) {
  ncclComm_t comm = join_all(rank, 2);
  uint32_t* news = device_words(kWords, 2);
  for (uint32_t step = 1; step <= 8; ++step) {
    set<<<1, kWords>>>(words, step);
    if (rank == 0) {
      // The upload is still to come when the receive is queued.
      delay(nullptr);
      uint32_t* pinned = nullptr;
      CHECK(cudaMallocHost(&pinned, kWords * sizeof *pinned));
      std::fill_n(pinned, kWords, 100 + step);
      CHECK(cudaMemcpyAsync(words, pinned, kWords * sizeof *pinned, cudaMemcpyHostToDevice));
      CHECK(ncclRecv(news, kWords, ncclUint32, 1, comm, stream));
    }
    pass_on(rank, words, 100 + step);
    if (rank == 0) {
      MPI_Recv(words, kWords, MPI_UINT32_T, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
      MPI_Ssend(words, kWords, MPI_UINT32_T, 0, 0, MPI_COMM_WORLD);
      CHECK(ncclSend(words, kWords, ncclUint32, 0, comm, stream));
    }
    CHECK(cudaDeviceSynchronize());
    if (rank == 0) CHECK(checksum(words, kWords) != checksum(news, kWords));
  }
  CHECK(ncclCommDestroy(comm));
}

void send_without_waiting(int rank, uint32_t* words, cudaStream_t stream) {
  delay(stream);
  set<<<1, kWords, 0, stream>>>(words, 7);
  pass_on(rank, words, 7);
  delay(nullptr);
  CHECK(cudaMemset(words, 1, kWords * sizeof *words));
  pass_on(rank, words, 0x01010101);
  uint32_t* pinned = nullptr;
  CHECK(cudaMallocHost(&pinned, kWords * sizeof *pinned));
  std::fill_n(pinned, kWords, 9);
  delay(stream);
  CHECK(cudaMemcpyAsync(words, pinned, kWords * sizeof *pinned, cudaMemcpyHostToDevice, stream));
  pass_on(rank, words, 9);
}

void reduce_with_cuda(int value) {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { cudaDeviceSynchronize(); }, 1, &op);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  CHECK(argc < 2);
  const std::string mode = argv[1];
  MPI_Init(&argc, &argv);
  const int rank = choose_device();
  uint32_t* words = device_words(kWords, rank);
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  if (mode == "nccl") exchange_behind_nccl(rank, words, stream);
  if (mode == "order") send_without_waiting(rank, words, stream);
  if (mode == "reduce") reduce_with_cuda(rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) std::printf("%s done\n", mode.c_str());
  MPI_Finalize();
}
