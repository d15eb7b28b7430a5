// Twelve launches of a graph that is built by hand, and whose kernel gets a new argument each time.
#include "tests/end_to_end/programs/stir.h"

uint32_t* pinned;
uint32_t total = 0;

void add_up(void* /*unused*/) { total = total * 33 + pinned[5]; }

int main() {
  uint32_t* words = device_words(kWords, 1);
  uint32_t* filled = device_words(kWords, 2);
  CHECK(cudaMallocHost(&pinned, kBytes));
  uint32_t salt = 0;
  void* arguments[] = {&words, &filled, &salt};
  const cudaKernelNodeParams launch{
      reinterpret_cast<void*>(stir_words), 1, kWords, 0, arguments, nullptr};
  const cudaMemsetParams fill{filled, 0, 9, sizeof *filled, kWords, 1};
  const cudaHostNodeParams call{add_up, nullptr};

  cudaGraph_t graph = nullptr;
  cudaGraphNode_t nodes[5];
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddMemsetNode(&nodes[0], graph, nullptr, 0, &fill));
  CHECK(cudaGraphAddKernelNode(&nodes[1], graph, nullptr, 0, &launch));
  CHECK(cudaGraphAddDependencies(graph, &nodes[0], &nodes[1], nullptr, 1));
  CHECK(cudaGraphAddEmptyNode(&nodes[2], graph, nodes, 2));
  CHECK(cudaGraphAddMemcpyNode1D(&nodes[3], graph, &nodes[2], 1, pinned, words, kBytes,
                                 cudaMemcpyDeviceToHost));
  CHECK(cudaGraphAddHostNode(&nodes[4], graph, &nodes[3], 1, &call));
  cudaGraphExec_t instance = nullptr;
  CHECK(cudaGraphInstantiate(&instance, graph, 0));

  uint32_t word = 0;
  uint32_t expected = 0;
  CHECK(cudaMemcpy(&word, words + 5, sizeof word, cudaMemcpyDeviceToHost));
  for (; salt < 12; ++salt) {
    CHECK(cudaGraphExecKernelNodeSetParams(instance, nodes[1], &launch));
    CHECK(cudaGraphLaunch(instance, nullptr));
    word = word * 31 + fill.value + salt;
    word ^= word >> 13;
    expected = expected * 33 + word;
  }
  std::printf("%08x\n", checksum(words, kWords));
  CHECK(total != expected);
}
