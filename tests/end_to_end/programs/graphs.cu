// graphs plain|slow|nccl: twelve launches of a graph of two streams, which is captured anew
// three times. Each capture has an ordinary launch beside it, and with `slow` a long pause.
#include <nccl.h>
#include <unistd.h>

#include <string>

#include "tests/end_to_end/programs/stir.h"

std::string mode;
cudaStream_t streams[3];
uint32_t* words;
uint32_t* pinned;
uint32_t total = 0;

void add_up(void* /*unused*/) { total = total * 33 + pinned[5]; }

cudaGraph_t capture(int salt, ncclComm_t comm) {
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreate(&event));
  CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  CHECK(cudaEventRecord(event, streams[0]));
  CHECK(cudaStreamWaitEvent(streams[1], event));
  CHECK(cudaMemsetAsync(words + kWords, salt, 64, streams[1]));
  stir(words + kWords, words + kWords, salt, streams[1]);
  stir(words + 3 * kWords, words + 3 * kWords, salt, streams[2]);
  if (mode == "slow") usleep(400'000);
  if (comm != nullptr) CHECK(ncclAllReduce(words, words, 1, ncclUint32, ncclSum, comm, streams[1]));
  CHECK(cudaMemcpyAsync(words + 2 * kWords, words, kBytes, cudaMemcpyDeviceToDevice, streams[0]));
  CHECK(cudaEventRecord(event, streams[1]));
  CHECK(cudaStreamWaitEvent(streams[0], event));
  stir(words, words + kWords, salt, streams[0]);
  CHECK(cudaMemcpyAsync(pinned, words, kBytes, cudaMemcpyDeviceToHost, streams[0]));
  CHECK(cudaLaunchHostFunc(streams[0], add_up, nullptr));
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(streams[0], &graph));
  CHECK(cudaEventDestroy(event));
  size_t nodes = 0;
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes != 6);
  return graph;
}

// A capture that fails has ended too, and runs nothing.
void leave_a_stream_unjoined() {
  cudaEvent_t event = nullptr;
  cudaGraph_t graph = nullptr;
  CHECK(cudaEventCreate(&event));
  CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  CHECK(cudaEventRecord(event, streams[0]));
  CHECK(cudaStreamWaitEvent(streams[1], event));
  stir(words, words, 0, streams[1]);
  CHECK(cudaStreamEndCapture(streams[0], &graph) != cudaErrorStreamCaptureUnjoined);
  cudaGetLastError();
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  mode = argv[1];
  ncclComm_t comm = nullptr;
  if (mode == "nccl") CHECK(ncclCommInitAll(&comm, 1, nullptr));
  for (cudaStream_t& stream : streams) CHECK(cudaStreamCreate(&stream));
  words = device_words(4 * kWords, 1);
  CHECK(cudaMallocHost(&pinned, kBytes));
  const uint32_t before = checksum(words, 4 * kWords);
  leave_a_stream_unjoined();
  CHECK(checksum(words, 4 * kWords) != before);

  cudaGraphExec_t instance = nullptr;
  for (int step = 0; step < 12; ++step) {
    if (step % 4 == 0) {
      cudaGraph_t graph = capture(step, comm);
      cudaGraphExecUpdateResultInfo update{};
      CHECK(step == 0 ? cudaGraphInstantiate(&instance, graph, 0)
                      : cudaGraphExecUpdate(instance, graph, &update));
      CHECK(cudaGraphDestroy(graph));
    }
    CHECK(cudaGraphLaunch(instance, streams[0]));
  }
  CHECK(cudaDeviceSynchronize());
  CHECK(total == 0);
  std::printf("%08x %08x\n", checksum(words, 4 * kWords), total);
  CHECK(cudaGraphExecDestroy(instance));
}
