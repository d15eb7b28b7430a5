// devices all|grouped|threads|peers|foreign: one process with two GPUs, and two launches a step.
#include <nccl.h>
#include <unistd.h>

#include <string>
#include <thread>

#include "tests/end_to_end/programs/stir.h"

constexpr int kSteps = 12;
uint32_t* words[2];
ncclComm_t comms[2];

void reduce(int device) {
  CHECK(cudaSetDevice(device));
  CHECK(ncclAllReduce(words[device], words[device] + kWords, kWords, ncclUint32, ncclSum,
                      comms[device], nullptr));
}

void advance(int device, int step) {
  CHECK(cudaSetDevice(device));
  stir(words[device], words[device] + kWords, step);
}

void from_one_thread() {
  for (int step = 0; step < kSteps; ++step) {
    CHECK(ncclGroupStart());
    for (const int device : {0, 1}) reduce(device);
    CHECK(ncclGroupEnd());
    CHECK(ncclGroupStart());
    CHECK(ncclSend(words[0], kWords / 2, ncclUint32, 1, comms[0], nullptr));
    CHECK(ncclRecv(words[1] + kWords, kWords / 2, ncclUint32, 0, comms[1], nullptr));
    CHECK(ncclGroupEnd());
    for (const int device : {0, 1}) advance(device, step);
  }
}

void as_a_thread(int device, ncclUniqueId id) {
  CHECK(cudaSetDevice(device));
  CHECK(ncclCommInitRank(&comms[device], 2, id, device));
  for (int step = 0; step < kSteps; ++step) {
    reduce(device);
    CHECK(cudaFree(device_words(1, 0)));  // It waits for the other thread to join.
    advance(device, step);
  }
}

// Device 0 reaches memory of device 1 from before and after access was enabled.
void as_peers() {
  CHECK(cudaSetDevice(0));
  CHECK(cudaDeviceEnablePeerAccess(1, 0));
  CHECK(cudaSetDevice(1));
  uint32_t* later = device_words(1 << 20, 2);
  for (int step = 0; step < kSteps; ++step) {
    CHECK(cudaSetDevice(0));
    stir(later, words[1], step);
    CHECK(cudaMemcpyPeerAsync(words[0], 0, later, 1, kBytes, nullptr));
    CHECK(cudaMemcpyPeer(words[1] + kWords, 1, words[0], 0, kBytes));
    advance(1, step);
    CHECK(cudaDeviceSynchronize());
  }
}

// At each launch, an upload still waits on a stream of the device that is not current.
void on_a_foreign_stream() {
  cudaStream_t stream = nullptr;
  uint32_t* pinned = nullptr;
  CHECK(cudaSetDevice(1));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaSetDevice(0));
  CHECK(cudaHostAlloc(&pinned, kBytes, cudaHostAllocPortable));
  for (int step = 0; step < kSteps; ++step) {
    for (int i = 0; i < kWords; ++i) pinned[i] = step * kWords + i;
    CHECK(cudaLaunchHostFunc(stream, [](void*) { usleep(100'000); }, nullptr));
    CHECK(cudaMemcpyAsync(words[1], pinned, kBytes, cudaMemcpyHostToDevice, stream));
    advance(0, step);
    advance(0, step);
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpyPeer(words[0] + kWords, 0, words[1], 1, kBytes));
  }
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  const std::string mode = argv[1];
  for (const int device : {0, 1}) {
    CHECK(cudaSetDevice(device));
    words[device] = device_words(2 * kWords, device);
  }
  ncclUniqueId id{};
  if (mode == "peers") {
    as_peers();
  } else if (mode == "foreign") {
    on_a_foreign_stream();
  } else if (mode == "threads") {
    CHECK(ncclGetUniqueId(&id));
    std::thread other(as_a_thread, 1, id);
    as_a_thread(0, id);
    other.join();
  } else if (mode == "grouped") {
    CHECK(ncclGetUniqueId(&id));
    CHECK(ncclGroupStart());
    for (const int device : {1, 0}) {
      CHECK(cudaSetDevice(device));
      CHECK(ncclCommInitRank(&comms[device], 2, id, device));
    }
    CHECK(ncclGroupEnd());
    from_one_thread();
  } else {
    CHECK(ncclCommInitAll(comms, 2, nullptr));
    from_one_thread();
  }
  for (const int device : {0, 1}) {
    CHECK(cudaSetDevice(device));
    std::printf("%08x\n", checksum(words[device], 2 * kWords));
  }
  for (ncclComm_t comm : comms) CHECK(ncclCommDestroy(comm));
}
