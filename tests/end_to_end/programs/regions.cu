// regions MODE: six steps. Each mixes launches, copies and fills that overwrite each other's
// inputs, and ends with a download.
//
//   events, legacy, host  Four launches on two streams, which are ordered by events, through the
//                         legacy default stream, or by the host's waiting.
//   graph                 Those of `events` as a graph, launched twice with a kernel between.
//   changed               A graph of one kernel, launched three times: it is given new arguments
//                         after the first, updated after the second, and destroyed after the third.
//   variables             Four launches that use module variables.
//   mixed                 A hundred pairs of launches, of which the second is unknown.
//   calming               One such step, and then steps of a hundred launches, each with a
//   download.
#include <string>

#include "tests/end_to_end/programs/stir.h"

constexpr int kSteps = 6;
constexpr size_t kPitchBytes = 64;
constexpr size_t kRows = kBytes / kPitchBytes;

std::string mode;
cudaStream_t streams[2];
cudaEvent_t event;
uint32_t* a;
uint32_t* b;
uint32_t* c;
uint32_t* d;

void order(cudaStream_t first, cudaStream_t second) {
  if (mode == "legacy") return;
  if (mode == "host") {
    CHECK(cudaStreamSynchronize(first));
    return;
  }
  CHECK(cudaEventRecord(event, first));
  CHECK(cudaStreamWaitEvent(second, event));
}

void fork_and_join(uint32_t salt) {
  stir(a, b, salt, streams[0]);
  order(streams[0], streams[1]);
  CHECK(cudaMemcpyAsync(c, a, kBytes, cudaMemcpyDeviceToDevice, streams[1]));
  CHECK(cudaMemset2DAsync(c, kPitchBytes, salt, kPitchBytes / 4, kRows, streams[1]));
  stir(c, a, salt, streams[1]);
  CHECK(cudaMemsetAsync(d, salt, kBytes / 2, streams[0]));
  stir(d, a, salt, streams[0]);
  order(streams[1], streams[0]);
  CHECK(cudaMemcpy2DAsync(b, kPitchBytes, c, kPitchBytes / 2, kPitchBytes / 2, kRows,
                          cudaMemcpyDeviceToDevice, streams[0]));
  stir(b, d, salt, streams[0]);
}

void launch_a_graph(uint32_t salt) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  fork_and_join(salt);
  CHECK(cudaStreamEndCapture(streams[0], &graph));
  CHECK(cudaGraphInstantiate(&instance, graph, 0));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaGraphLaunch(instance, streams[0]));
  order(streams[0], streams[1]);
  stir(a, c, salt, streams[1]);
  CHECK(cudaGraphLaunch(instance, streams[1]));
  CHECK(cudaGraphExecDestroy(instance));
}

void change_a_graph(uint32_t salt) {
  uint32_t* to = a;
  void* arguments[] = {&to, &d, &salt};
  const cudaKernelNodeParams launch{
      reinterpret_cast<void*>(stir_words), 1, kWords, 0, arguments, nullptr};
  cudaGraph_t graphs[2];
  cudaGraphNode_t nodes[2];
  for (int i = 0; i < 2; ++i) {
    to = i == 0 ? a : c;
    CHECK(cudaGraphCreate(&graphs[i], 0));
    CHECK(cudaGraphAddKernelNode(&nodes[i], graphs[i], nullptr, 0, &launch));
  }
  cudaGraphExec_t instance = nullptr;
  CHECK(cudaGraphInstantiate(&instance, graphs[0], 0));
  CHECK(cudaGraphLaunch(instance, streams[0]));
  to = b;
  CHECK(cudaGraphExecKernelNodeSetParams(instance, nodes[0], &launch));
  CHECK(cudaGraphLaunch(instance, streams[0]));
  cudaGraphExecUpdateResultInfo info;
  CHECK(cudaGraphExecUpdate(instance, graphs[1], &info));
  CHECK(cudaGraphLaunch(instance, streams[0]));
  CHECK(cudaGraphExecDestroy(instance));
  for (cudaGraph_t graph : graphs) CHECK(cudaGraphDestroy(graph));
}

__device__ uint32_t table[kWords];
__constant__ uint32_t factor;

__global__ void load_table(uint32_t* to) { to[threadIdx.x] = table[threadIdx.x] * 5 + factor; }
__global__ void store_table(const uint32_t* from) { table[threadIdx.x] = from[threadIdx.x] ^ 77; }
__global__ void raise_table() { table[threadIdx.x] += threadIdx.x + 1; }

void use_variables() {
  uint32_t* alias = nullptr;
  CHECK(cudaGetSymbolAddress(reinterpret_cast<void**>(&alias), table));
  load_table<<<1, kWords, 0, streams[0]>>>(a);
  store_table<<<1, kWords, 0, streams[0]>>>(a);
  raise_table<<<1, kWords, 0, streams[0]>>>();
  load_table<<<1, kWords, 0, streams[0]>>>(alias);
  CHECK(cudaGetLastError());
  // No footprint need show a constant, so a replay must not come after this.
  CHECK(cudaMemcpyToSymbolAsync(factor, a + 9, sizeof factor, 0, cudaMemcpyDeviceToDevice,
                                streams[0]));
}

__global__ void raise_through(uint32_t* const* pointer) { (*pointer)[threadIdx.x] += 1; }

void alternate(uint32_t salt, bool with_unknown) {
  static auto* const pointer = reinterpret_cast<uint32_t**>(device_words(kWords, 0));
  CHECK(cudaMemcpy(pointer, &b, sizeof b, cudaMemcpyHostToDevice));
  for (int i = 0; i < 100; ++i) {
    stir(a, b, salt);
    if (with_unknown) {
      raise_through<<<1, kWords>>>(pointer);
    } else {
      salt += checksum(a, kWords);
    }
  }
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  mode = argv[1];
  for (cudaStream_t& stream : streams) {
    CHECK(cudaStreamCreateWithFlags(&stream, mode == "legacy" ? 0 : cudaStreamNonBlocking));
  }
  if (mode == "legacy") streams[0] = cudaStreamLegacy;
  CHECK(cudaEventCreate(&event));
  uint32_t seed = 0;
  for (uint32_t** words : {&a, &b, &c, &d}) *words = device_words(kWords, ++seed);
  CHECK(cudaDeviceSynchronize());
  for (int step = 0; step < kSteps; ++step) {
    if (mode == "graph") {
      launch_a_graph(step);
    } else if (mode == "changed") {
      change_a_graph(step);
    } else if (mode == "mixed" || mode == "calming") {
      alternate(step, mode == "mixed" || step == 0);
    } else if (mode == "variables") {
      use_variables();
    } else {
      fork_and_join(step);
    }
    CHECK(cudaDeviceSynchronize());
    for (uint32_t* words : {a, b, c, d}) std::printf("%08x ", checksum(words, kWords));
    std::printf("\n");
  }
}
