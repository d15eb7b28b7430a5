// graph_scratch inside|outside|kept|foreign|twice|cloned: twelve launches of a graph that needs
// scratch memory, and is captured anew three times. `inside` takes it in the capture, and `outside`
// gives the same result without. The other modes do what Reprise refuses.
#include <string>

#include "tests/end_to_end/programs/stir.h"

constexpr size_t kScratchBytes = 4 << 20;

std::string mode;
cudaStream_t stream;
uint32_t* words;
uint32_t* standing;
std::vector<uint32_t*> taken;

uint32_t* take(int which) {
  if (mode == "outside") return standing + which * kWords;
  CHECK(cudaMallocAsync(&taken.emplace_back(), kScratchBytes, stream));
  return taken.back();
}

void give_back(uint32_t* block) {
  if (mode == "foreign") block = standing;
  if (mode != "outside" && mode != "kept") CHECK(cudaFreeAsync(block, stream));
}

cudaGraph_t capture(int salt) {
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  uint32_t* first = nullptr;
  for (int round = 0; round < 2; ++round) {
    uint32_t* copy = take(0);
    uint32_t* other = take(1);
    if (round == 0) first = copy;
    CHECK(mode == "inside" && copy != first);
    CHECK(cudaMemcpyAsync(copy, words, kBytes, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaMemsetAsync(other, salt + round, kBytes, stream));
    stir(other, copy, salt, stream);
    give_back(copy);
    stir(words, other, salt, stream);
    give_back(other);
  }
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

void trim() {
  cudaMemPool_t pool = nullptr;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK(cudaMemPoolTrimTo(pool, 0));
}

bool is_allocated(const void* pointer) {
  cudaPointerAttributes attributes{};
  CHECK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type == cudaMemoryTypeDevice;
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  mode = argv[1];
  CHECK(cudaStreamCreate(&stream));
  words = device_words(kWords, 1);
  standing = device_words(2 * kWords, 2);
  cudaGraphExec_t instance = nullptr;
  for (int step = 0; step < 12; ++step) {
    if (step % 4 == 0) {
      cudaGraph_t graph = capture(step);
      cudaGraph_t clone = nullptr;
      cudaGraphExecUpdateResultInfo update{};
      CHECK(step == 0 ? cudaGraphInstantiate(&instance, graph, 0)
                      : cudaGraphExecUpdate(instance, graph, &update));
      if (mode == "twice") CHECK(cudaGraphInstantiate(&instance, graph, 0));
      if (mode == "cloned") CHECK(cudaGraphClone(&clone, graph));
      CHECK(cudaGraphDestroy(graph));
    }
    CHECK(cudaGraphLaunch(instance, stream));
  }
  CHECK(cudaGraphExecDestroy(instance));
  std::printf("%08x\n", checksum(words, kWords));
  trim();
  for (const uint32_t* block : taken) CHECK(is_allocated(block));
}
