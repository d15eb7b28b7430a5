// The work of the program `libraries`, in a module that it loads for itself alone, as Python does.
//
//   seeded   Three of each seeded call, found by dlsym, each with a download.
//   threads  The same on two threads, each with a stream.
//   chain    Steps of GEMMs, called by linking, that overwrite each other's inputs.
//   breach   The same, by a library that writes where it should not.
//   hidden   The same, with that write in a kernel.
//   stale    The same, by a library that adds to what it finds in its workspace.
//   graph    The same steps, captured.
//   upload   One call, whose launch adds to what it has uploaded.
//   forward  Steps that compute two activations anew.
//   timed    The same, by a library that notes the time in its workspace.
//   planned  One call, whose first launch leaves an address in the workspace for its second.
//   staged   One call, which uploads a few bytes to its workspace.
//   managed  One call, which also writes to managed memory.
//   forked   One call, on two streams.
//   newer    Three of each seeded call, after an attribute of a later cuBLASLt.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/contracts/rig.h"

extern "C" {
int cublasCreate_v2(void** handle);
int cublasSetStream_v2(void* handle, void* stream);
int cublasSetWorkspace_v2(void* handle, void* workspace, size_t size_bytes);
int cublasSgemm_v2(void* handle, int op_a, int op_b, int m, int n, int k, const float* alpha,
                   const void* a, int lda, const void* b, int ldb, const float* beta, void* c,
                   int ldc);
}

namespace reprise::contract_tests {
namespace {

void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "error %d\n", status);
  std::exit(1);
}

class DeviceRig : public Rig {
 public:
  DeviceRig() {
    CUcontext context = nullptr;
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(reinterpret_cast<CUstream*>(&stream), CU_STREAM_DEFAULT));
  }

  void* buffer(size_t size_bytes) override {
    std::vector<char> contents(size_bytes);
    for (char& each : contents) each = static_cast<char>(dice_.between(0x3c, 0x3f));
    void* start = buffer_of(contents.data(), size_bytes);
    results_.emplace_back(reinterpret_cast<CUdeviceptr>(start), size_bytes);
    return start;
  }
  void* workspace(size_t size_bytes) override {
    void* start = buffer(size_bytes);
    results_.pop_back();
    return start;
  }
  void* buffer_of(const void* contents, size_t size_bytes) override {
    CUdeviceptr start = next_mapped_;
    if (start == 0) check(cuMemAlloc(&start, size_bytes));
    if (next_mapped_ != 0) next_mapped_ += size_bytes;
    check(cuMemcpyHtoD(start, contents, size_bytes));
    return reinterpret_cast<void*>(start);
  }
  void* function(const std::string& symbol) override {
    const char* library = symbol.starts_with("cudnn")      ? "libcudnn.so.9"
                          : symbol.starts_with("cublasLt") ? "libcublasLt.so.13"
                                                           : "libcublas.so.13";
    return dlsym(dlopen(library, RTLD_NOW), symbol.c_str());
  }

  std::string digest() {
    uint64_t hash = 0;
    for (const auto& [start, size_bytes] : results_) {
      std::vector<unsigned char> bytes(size_bytes);
      check(cuMemcpyDtoH(bytes.data(), start, size_bytes));
      for (const unsigned char each : bytes) hash = hash * 1099511628211 + each;
    }
    return std::to_string(hash) + "\n";
  }
  void forget() { results_.clear(); }

  // Later buffers lie side by side in two pages from cuMemCreate, the first of them in both.
  void use_mapped_pages() {
    constexpr size_t kPageBytes = 2 << 20;
    const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start = 0;
    check(cuMemAddressReserve(&start, 8 * kPageBytes, 0, 0, 0));
    for (const CUdeviceptr page : {start, start + kPageBytes}) {
      CUmemGenericAllocationHandle handle = 0;
      check(cuMemCreate(&handle, kPageBytes, &kind, 0));
      check(cuMemMap(page, kPageBytes, 0, handle, 0));
    }
    check(cuMemSetAccess(start, 2 * kPageBytes, &access, 1));
    next_mapped_ = start + kPageBytes - 256;
  }

 private:
  Dice dice_{1};
  CUdeviceptr next_mapped_ = 0;
  std::vector<std::pair<CUdeviceptr, size_t>> results_;
};

std::string run_seeded(uint64_t seed) {
  DeviceRig rig;
  Dice dice(seed);
  std::string out;
  for (int round = 0; round < 3; ++round) {
    for (Scenario* scenario : kScenarios) {
      scenario(rig, dice);
      out += rig.digest();
      rig.forget();
    }
  }
  return out;
}

void multiply(void* handle, int m, int n, int k, void* a, void* b, float beta, void* c) {
  const float alpha = 1.0F / static_cast<float>(k);
  check(cublasSgemm_v2(handle, 0, 0, m, n, k, &alpha, a, m, b, k, &beta, c, m));
}

void* handle_for(DeviceRig& rig, size_t workspace_bytes) {
  void* handle = nullptr;
  check(cublasCreate_v2(&handle));
  check(cublasSetStream_v2(handle, rig.stream));
  if (workspace_bytes != 0)
    check(cublasSetWorkspace_v2(handle, rig.workspace(workspace_bytes), workspace_bytes));
  return handle;
}

void set_habit(DeviceRig& rig, void* handle, std::string_view mode, void* other = nullptr) {
  static constexpr std::array<std::string_view, 9> kModes{
      "", "breach", "hidden", "stale", "planned", "timed", "staged", "managed", "forked"};
  const auto habit = std::ranges::find(kModes, mode) - kModes.begin();
  rig.call("cublasBreachContract", handle, static_cast<int>(habit % kModes.size()), other);
}

// Ten launches a step.
void run_chain(std::string_view mode) {
  const bool is_captured = mode == "graph";
  constexpr int kSide = 12;
  constexpr size_t kBytes = sizeof(float) * kSide * kSide;
  DeviceRig rig;
  if (mode == "mapped") rig.use_mapped_pages();
  void* given = handle_for(rig, kBytes);
  void* own = handle_for(rig, 0);
  set_habit(rig, given, mode);
  void *a = rig.buffer(kBytes), *b = rig.buffer(kBytes), *c = rig.buffer(kBytes);
  void* w = rig.buffer(kBytes);
  const auto step = [&] {
    multiply(given, kSide, kSide, kSide, a, w, 0, b);
    multiply(own, kSide, kSide, kSide, b, w, 0, a);
    multiply(given, kSide, kSide, kSide, a, b, 0.5F, c);
    multiply(own, kSide, kSide, 2, c, w, 1, a);
  };
  auto* const stream = static_cast<CUstream>(rig.stream);
  CUgraphExec instance = nullptr;
  if (is_captured) {
    CUgraph graph = nullptr;
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    step();
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiate(&instance, graph, 0));
  }
  for (int i = 0; i < 12; ++i) {
    is_captured ? check(cuGraphLaunch(instance, stream)) : step();
    std::fputs(rig.digest().c_str(), stdout);
    if (cublasSgemm_v2(own, 0, 0, -1, 1, 1, nullptr, a, 1, b, 1, nullptr, c, 1) != 7) std::exit(1);
  }
}

// Six launches a step.
void run_forward(std::string_view mode) {
  constexpr int kRows = 64;
  constexpr int kWidth = 4;
  constexpr size_t kBytes = sizeof(float) * kRows * kWidth;
  DeviceRig rig;
  void* handle = handle_for(rig, kBytes);
  set_habit(rig, handle, mode);
  void *x = rig.buffer(kBytes), *hidden = rig.buffer(kBytes), *y = rig.buffer(kBytes);
  void* w = rig.buffer(sizeof(float) * kWidth * kWidth);
  for (int i = 0; i < 4; ++i) {
    multiply(handle, kRows, kWidth, kWidth - i, x, w, 0, hidden);
    multiply(handle, kRows, kWidth, kWidth, hidden, w, 0, y);
    std::fputs(rig.digest().c_str(), stdout);
  }
}

// The workspace is too small for sums, and holds the address of a buffer that is no operand.
void run_once(std::string_view mode) {
  constexpr int kSide = 12;
  constexpr size_t kBytes = sizeof(float) * kSide * kSide;
  DeviceRig rig;
  void* handle = handle_for(rig, 0);
  const std::array<void*, 32> stale{rig.buffer(kBytes)};
  check(cublasSetWorkspace_v2(handle, rig.buffer_of(stale.data(), sizeof stale), sizeof stale));
  void* other = nullptr;
  if (mode == "managed")
    check(cuMemAllocManaged(reinterpret_cast<CUdeviceptr*>(&other), kBytes, CU_MEM_ATTACH_GLOBAL));
  if (mode == "forked") check(cuStreamCreate(reinterpret_cast<CUstream*>(&other), 0));
  set_habit(rig, handle, mode, other);
  void *a = rig.buffer(kBytes), *c = rig.buffer(kBytes);
  multiply(handle, kSide, kSide, kSide, a, a, 0, c);
  std::fputs(rig.digest().c_str(), stdout);
}

void run_newer() {
  constexpr int kLaterAttribute = 1000;
  DeviceRig rig;
  void* descriptor = nullptr;
  rig.call("cublasLtMatmulDescCreate", &descriptor, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  rig.call("cublasLtMatmulDescSetAttribute", descriptor, kLaterAttribute, &kLaterAttribute,
           sizeof(int));
  std::fputs(run_seeded(1).c_str(), stdout);
}

void run_upload() {
  DeviceRig rig;
  void* handle = nullptr;
  rig.call("cudnnCreate", &handle);
  const auto shape_of = [&](int batch) {
    void* shape = nullptr;
    rig.call("cudnnCreateTensorDescriptor", &shape);
    rig.call("cudnnSetTensorNdDescriptor", shape, CUDNN_DATA_FLOAT, 4,
             std::array{batch, 64, 1, 1}.data(), std::array{64, 1, 1, 1}.data());
    return shape;
  };
  const float one = 1, zero = 0;
  void* dy = rig.buffer(512);
  rig.call("cudnnConvolutionBackwardBias", handle, &one, shape_of(2), dy, &zero, shape_of(1),
           rig.buffer(256));
  std::fputs(rig.digest().c_str(), stdout);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void run(const char* name) {
  const std::string_view mode = name;
  check(cuInit(0));
  if (mode == "upload") return run_upload();
  if (mode == "newer") return run_newer();
  if (mode == "forward" || mode == "timed") return run_forward(mode);
  if (mode == "planned" || mode == "staged" || mode == "managed" || mode == "forked")
    return run_once(mode);
  if (mode != "seeded" && mode != "threads") return run_chain(mode);
  std::string other;
  std::thread thread([&] { other = mode == "threads" ? run_seeded(2) : ""; });
  std::fputs(run_seeded(1).c_str(), stdout);
  thread.join();
  std::fputs(other.c_str(), stdout);
}

}  // namespace reprise::contract_tests
