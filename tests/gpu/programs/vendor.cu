// vendor cublas|cublaslt|cudnn|cufft|curand: calls of the kinds that jobs make of that library, on
// buffers that are longer than the calls need, so that a footprint which ends too soon shows. The
// libraries are loaded at run time, so that building needs none, and so their constants are here.
#include <dlfcn.h>
#include <library_types.h>

#include <string>

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 1 << 20;
constexpr size_t kWorkspaceBytes = 16 << 20;
const float kOne = 1;
const float kZero = 0;
constexpr int kPlain = 0;  // cublasOperation_t
constexpr int kTransposed = 1;
constexpr int kCompute32F = 68;  // cublasComputeType_t
constexpr int kDefaultAlgorithm = -1;

struct Buffers {
  float* a;
  float* b;
  float* c;
  float* d;
  float* workspace;
};

void load(const char* library) { CHECK(dlopen(library, RTLD_NOW | RTLD_GLOBAL) == nullptr); }

// Finds the function as linking to it would.
template <typename... Args>
void call(const char* name, Args... args) {
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(RTLD_DEFAULT, name));
  if (const int status = function != nullptr ? function(args...) : -1; status != 0) {
    std::fprintf(stderr, "%s failed with status %d\n", name, status);
    std::exit(1);
  }
}

template <typename... Args>
void* create(const char* name, Args... args) {
  void* made = nullptr;
  call(name, &made, args...);
  return made;
}

// Small numbers, whether they are read as floats or as pairs of halves.
float* numbers(size_t count, uint32_t seed) {
  std::vector<uint32_t> words(count);
  for (size_t i = 0; i < count; ++i)
    words[i] = ((i + seed) * 2654435761U & 0x83ff83ff) | 0x3c003c00;
  float* data = nullptr;
  CHECK(cudaMalloc(&data, count * sizeof *data));
  CHECK(cudaMemcpy(data, words.data(), count * sizeof *data, cudaMemcpyHostToDevice));
  return data;
}

struct Shape {
  int m;
  int n;
  int k;
};
// Whole tiles, ragged ones, and a long sum that is split among blocks.
const std::vector<Shape> kShapes{{512, 512, 256}, {200, 72, 136}, {32, 32, 8192}};

void use_cublas(const Buffers& x) {
  load("libcublas.so.13");
  void* handle = create("cublasCreate_v2");
  for (const auto [m, n, k] : kShapes) {
    for (const float* beta : {&kZero, &kOne}) {
      call("cublasSgemm_v2", handle, kPlain, kPlain, m, n, k, &kOne, x.a, m, x.b, k, beta, x.c,
           m + 8);
      call("cublasGemmEx", handle, kTransposed, kPlain, m, n, k, &kOne, x.a, CUDA_R_16BF, k, x.b,
           CUDA_R_16BF, k, beta, x.d, CUDA_R_16BF, m, kCompute32F, kDefaultAlgorithm);
    }
  }
  call("cublasSgemmStridedBatched", handle, kPlain, kTransposed, 48, 40, 24, &kOne, x.a, 48, 2000LL,
       x.b, 40, 1000LL, &kZero, x.c, 48, 2048LL, 7);
  call("cublasSgemv_v2", handle, kPlain, 300, 200, &kOne, x.a, 300, x.b, 1, &kZero, x.c, 2);
  call("cublasSgeam", handle, kTransposed, kPlain, 100, 90, &kOne, x.a, 90, &kOne, x.b, 100, x.c,
       104);
  call("cublasSaxpy_v2", handle, 5000, &kOne, x.a, 1, x.c, 3);
  call("cublasScopy_v2", handle, 5000, x.a, 2, x.c, 1);
}

void use_cublaslt(const Buffers& x) {
  load("libcublasLt.so.13");
  void* handle = create("cublasLtCreate");
  void* product = create("cublasLtMatmulDescCreate", kCompute32F, CUDA_R_32F);
  for (const cudaDataType type : {CUDA_R_16F, CUDA_R_32F}) {
    const auto layout = [&](uint64_t rows, uint64_t columns) {
      return create("cublasLtMatrixLayoutCreate", type, rows, columns, rows);
    };
    for (const auto [m, n, k] : kShapes) {
      for (const float* beta : {&kZero, &kOne}) {
        call("cublasLtMatmul", handle, product, &kOne, x.a, layout(m, k), x.b, layout(k, n), beta,
             x.c, layout(m, n), x.d, layout(m, n), nullptr, x.workspace, kWorkspaceBytes, nullptr);
      }
    }
  }
}

void use_cudnn(const Buffers& x) {
  constexpr int kNchw = 0;
  constexpr int kFloat = 0;
  constexpr int kCrossCorrelation = 1;
  constexpr int kSpatial = 1;
  constexpr int kAccurate = 1;
  constexpr int kOverChannels = 1;
  load("libcudnn.so.9");
  void* handle = create("cudnnCreate");
  const auto tensor = [](int images, int channels, int side) {
    void* made = create("cudnnCreateTensorDescriptor");
    call("cudnnSetTensor4dDescriptor", made, kNchw, kFloat, images, channels, side, side);
    return made;
  };
  void* images = tensor(4, 16, 30);
  void* channels = tensor(1, 16, 1);
  void* filter = create("cudnnCreateFilterDescriptor");
  call("cudnnSetFilter4dDescriptor", filter, kFloat, kNchw, 16, 16, 3, 3);
  void* convolution = create("cudnnCreateConvolutionDescriptor");
  call("cudnnSetConvolution2dDescriptor", convolution, 1, 1, 1, 1, 1, 1, kCrossCorrelation, kFloat);
  for (const int algorithm : {0, 1}) {  // Backwards, the first uses atomics.
    call("cudnnConvolutionForward", handle, &kOne, images, x.a, filter, x.b, convolution, algorithm,
         x.workspace, kWorkspaceBytes, &kZero, images, x.c);
    call("cudnnConvolutionBackwardData", handle, &kOne, filter, x.b, images, x.c, convolution,
         algorithm, x.workspace, kWorkspaceBytes, &kZero, images, x.d);
    call("cudnnConvolutionBackwardFilter", handle, &kOne, images, x.a, images, x.c, convolution,
         algorithm, x.workspace, kWorkspaceBytes, &kZero, filter, x.d);
  }
  call("cudnnBatchNormalizationForwardTraining", handle, kSpatial, &kOne, &kZero, images, x.a,
       images, x.c, channels, x.b, x.b + 64, 0.1, x.d, x.d + 64, 1e-5, x.d + 128, x.d + 192);
  call("cudnnSoftmaxForward", handle, kAccurate, kOverChannels, &kOne, images, x.a, &kZero, images,
       x.c);
}

void use_cufft(const Buffers& x) {
  constexpr int kComplex = 0x29;
  constexpr int kForward = -1;
  load("libcufft.so.12");
  for (const int length : {256, 1000, 8192}) {
    int plan = 0;
    call("cufftPlan1d", &plan, length, kComplex, 5);
    call("cufftExecC2C", plan, x.a, x.c, kForward);
    call("cufftExecC2C", plan, x.c, x.c, kForward);
  }
}

void use_curand(const Buffers& x) {
  constexpr int kXorwow = 101;
  constexpr int kPhilox = 161;
  load("libcurand.so.10");
  for (const int kind : {kXorwow, kPhilox}) {
    void* generator = create("curandCreateGenerator", kind);
    call("curandGenerateUniform", generator, x.c, size_t{100'000});
    call("curandGenerateNormal", generator, x.d, size_t{5'000}, 0.0F, 1.0F);
  }
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  const std::string library = argv[1];
  const auto use = library == "cublas"     ? use_cublas
                   : library == "cublaslt" ? use_cublaslt
                   : library == "cudnn"    ? use_cudnn
                   : library == "cufft"    ? use_cufft
                   : library == "curand"   ? use_curand
                                           : nullptr;
  CHECK(use == nullptr);
  const Buffers x{numbers(kWords, 1), numbers(kWords, 2), numbers(kWords, 3), numbers(kWords, 4),
                  numbers(kWorkspaceBytes / sizeof(float), 5)};
  use(x);
  CHECK(cudaDeviceSynchronize());
  for (float* result : {x.c, x.d})
    std::printf("%08x\n", checksum(reinterpret_cast<uint32_t*>(result), kWords));
}
