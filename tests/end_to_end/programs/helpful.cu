// helpful [MODE]: twelve steps of a program that uses reprise.h, and checks each against the host.
//
//   nan        rejects the result of step 6 whatever it is, and aborts if that stands
//   overflow   rejects that of step 2 with a launch for each try, and goes on
//   hold       holds checkpoints off in step 4, while a file named hold.4 exists
//   holds      holds them off through every step, whose length differs between ranks
//   scratch    declares its workspace as that after each step
//   callback   begins with a callback that waits for the host
#include <mpi.h>
#include <unistd.h>

#include <atomic>
#include <string>

#include "include/reprise.h"
#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 256;
constexpr int kWorkWords = 1 << 20;

__host__ __device__ uint32_t next(uint32_t word) { return word * 1664525 + 1013904223; }

__global__ void spread(uint32_t* work, const uint32_t* state) {
  const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  work[i] = (state[threadIdx.x] + blockIdx.x) * 2654435761U;
}

__global__ void advance(uint32_t* state) { state[threadIdx.x] = next(state[threadIdx.x]); }

std::vector<uint32_t> download(const uint32_t* state) {
  std::vector<uint32_t> words(kWords);
  CHECK(cudaMemcpy(words.data(), state, kWords * sizeof *state, cudaMemcpyDeviceToHost));
  return words;
}

void overflow(const uint32_t* state) {
  uint32_t* loss = device_words(kWords, 0);
  do {
    spread<<<1, kWords>>>(loss, state);
    download(loss);
  } while (reprise_report_bad_result("overflow"));
}

void launch_beside_a_callback() {
  static std::atomic<bool> launched = false;
  cudaStream_t stream = nullptr;
  uint32_t* spare = device_words(kWords, 0);
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const auto wait = [](void*) {
    while (!launched) usleep(1000);
  };
  CHECK(cudaLaunchHostFunc(stream, wait, nullptr));
  advance<<<1, kWords>>>(spare);
  launched = true;
  CHECK(cudaDeviceSynchronize());
}

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  uint32_t* state = device_words(kWords, rank);
  uint32_t* work = mode == "scratch" ? device_words(kWorkWords, 7) : nullptr;
  if (mode == "callback") launch_beside_a_callback();
  std::vector<uint32_t> expected = download(state);
  for (int step = 0; step < 12; ++step) {
    if (mode == "hold" && step == 4) {
      reprise_hold_checkpoints();
      std::fprintf(stderr, "holding\n");
      while (access("hold.4", F_OK) == 0) usleep(5000);
    }
    if (mode == "holds") reprise_hold_checkpoints();
    if (work != nullptr) spread<<<kWorkWords / kWords, kWords>>>(work, state);
    advance<<<1, kWords>>>(state);
    for (uint32_t& word : expected) word = next(word);
    const auto is_bad = [&] { return download(state) != expected || (mode == "nan" && step == 6); };
    while (is_bad()) {
      if (reprise_report_bad_result("not as on the host") == 0) return MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (mode == "overflow" && step == 2) overflow(state);
    if (mode == "hold" && step == 4) reprise_allow_checkpoints();
    uint32_t sum = work != nullptr ? checksum(work, kWorkWords) : expected[0];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) std::printf("step %d sum %08x\n", step, sum);
    if (work != nullptr) reprise_declare_scratch(work, kWorkWords * sizeof *work);
    if (mode == "holds") {
      usleep(10'000 + 50'000 * rank);
      reprise_allow_checkpoints();
    }
    reprise_mark_step();
  }
  MPI_Finalize();
}
