// Data-parallel training of a two-layer network: an ordinary CUDA + NCCL + MPI program.
//
// Each step, every rank draws its own batch and labels it with a fixed random "teacher" layer.
// Gradients are summed over the ranks, and each rank applies the same Adam update. The same
// arguments and number of ranks give the same output, bit for bit.

#include <cuda_runtime.h>
#include <mpi.h>
#include <nccl.h>

#include <cinttypes>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK_CUDA(call) check((call), cudaSuccess, cudaGetErrorString, #call)
#define CHECK_NCCL(call) check((call), ncclSuccess, ncclGetErrorString, #call)

template <typename Code>
void check(Code code, Code success, const char* (*describe)(Code), const char* call) {
  if (code == success) return;
  std::fprintf(stderr, "train: %s failed: %s\n", call, describe(code));
  std::exit(1);
}

constexpr float kLearningRate = 0.01F;
constexpr float kBeta1 = 0.9F;
constexpr float kBeta2 = 0.999F;
constexpr float kEpsilon = 1e-8F;

__host__ __device__ uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

// Fills `out` with numbers in [-scale, scale) that depend only on the seed and the position.
__global__ void fill_uniform(float* out, int n, uint32_t seed, float scale) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = ((scramble(seed + scramble(i)) >> 8) * 0x1p-23F - 1.0F) * scale;
}

// y = x w + bias, with negative values cut off if `relu`. Matrices are row-major.
__global__ void forward(const float* x, const float* w, const float* bias, float* y, int batch,
                        int inputs, int outputs, bool relu) {
  const int o = blockIdx.x * blockDim.x + threadIdx.x;
  const int b = blockIdx.y * blockDim.y + threadIdx.y;
  if (b < batch && o < outputs) {
    float sum = bias[o];
    for (int i = 0; i < inputs; ++i) sum += x[b * inputs + i] * w[i * outputs + o];
    y[b * outputs + o] = relu ? fmaxf(sum, 0.0F) : sum;
  }
}

__global__ void subtract(const float* prediction, const float* target, float* error, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) error[i] = prediction[i] - target[i];
}

// Carries the error `dy` back through a layer and through the ReLU that produced its input `x`.
__global__ void backward(const float* dy, const float* w, const float* x, float* dx, int batch,
                         int inputs, int outputs) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int b = blockIdx.y * blockDim.y + threadIdx.y;
  if (b < batch && i < inputs) {
    float sum = 0;
    for (int o = 0; o < outputs; ++o) sum += dy[b * outputs + o] * w[i * outputs + o];
    dx[b * inputs + i] = x[b * inputs + i] > 0 ? sum : 0;
  }
}

__global__ void add_weight_gradient(const float* x, const float* dy, float* gradient, int batch,
                                    int inputs, int outputs) {
  const int o = blockIdx.x * blockDim.x + threadIdx.x;
  const int i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < inputs && o < outputs) {
    float sum = 0;
    for (int b = 0; b < batch; ++b) sum += x[b * inputs + i] * dy[b * outputs + o];
    gradient[i * outputs + o] += sum;
  }
}

__global__ void add_bias_gradient(const float* dy, float* gradient, int batch, int outputs) {
  const int o = blockIdx.x * blockDim.x + threadIdx.x;
  if (o < outputs) {
    float sum = 0;
    for (int b = 0; b < batch; ++b) sum += dy[b * outputs + o];
    gradient[o] += sum;
  }
}

__global__ void adam(float* weights, float* mean, float* variance, const float* gradient, int n,
                     float gradient_scale, float step_size) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    const float g = gradient[i] * gradient_scale;
    const float m = kBeta1 * mean[i] + (1 - kBeta1) * g;
    const float v = kBeta2 * variance[i] + (1 - kBeta2) * g * g;
    mean[i] = m;
    variance[i] = v;
    weights[i] -= step_size * m / (sqrtf(v) + kEpsilon);
  }
}

struct Options {
  int steps = 200;
  int batch = 64;
  int inputs = 32;
  int hidden = 128;
  int outputs = 16;
  int log_every = 10;
  const char* weights_file = nullptr;
};

[[noreturn]] void usage(const char* bad_argument) {
  std::fprintf(stderr,
               "train: bad argument %s\n"
               "usage: train [--steps N] [--batch N] [--inputs N] [--hidden N] [--outputs N]\n"
               "             [--log-every N] [--weights FILE]\n"
               "Each N is positive; sizes are at most 16384.\n",
               bad_argument);
  std::exit(2);
}

int parse_number(const char* text, long limit) {
  char* end = nullptr;
  const long value = std::strtol(text, &end, 10);
  if (*end != '\0' || value < 1 || value > limit) usage(text);
  return static_cast<int>(value);
}

Options parse_options(int argc, char** argv) {
  constexpr long kMaxSize = 16384;  // So that every index fits an int.
  constexpr long kMaxSteps = 1'000'000'000;
  Options options;
  for (int i = 1; i < argc; i += 2) {
    const auto is = [&](const char* name) { return std::strcmp(argv[i], name) == 0; };
    if (i + 1 == argc) usage(argv[i]);
    const char* value = argv[i + 1];
    if (is("--steps")) {
      options.steps = parse_number(value, kMaxSteps);
    } else if (is("--batch")) {
      options.batch = parse_number(value, kMaxSize);
    } else if (is("--inputs")) {
      options.inputs = parse_number(value, kMaxSize);
    } else if (is("--hidden")) {
      options.hidden = parse_number(value, kMaxSize);
    } else if (is("--outputs")) {
      options.outputs = parse_number(value, kMaxSize);
    } else if (is("--log-every")) {
      options.log_every = parse_number(value, kMaxSteps);
    } else if (is("--weights")) {
      options.weights_file = value;
    } else {
      usage(argv[i]);
    }
  }
  return options;
}

// Floats on the device, zero at first.
struct Buffer {
  Buffer(int count, cudaStream_t stream) : count(count) {
    CHECK_CUDA(cudaMalloc(&data, size_bytes()));
    CHECK_CUDA(cudaMemsetAsync(data, 0, size_bytes(), stream));
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { CHECK_CUDA(cudaFree(data)); }

  size_t size_bytes() const { return count * sizeof(float); }
  std::vector<float> download(cudaStream_t stream) const {
    std::vector<float> host(count);
    CHECK_CUDA(cudaMemcpyAsync(host.data(), data, size_bytes(), cudaMemcpyDeviceToHost, stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
    return host;
  }

  float* data = nullptr;
  int count;
};

// Where one layer lies in a flat array of parameters: its weights, then its biases.
struct Layer {
  int inputs;
  int outputs;
  int start;

  int bias() const { return start + inputs * outputs; }
  int end() const { return bias() + outputs; }
};

constexpr int kBlock = 128;
constexpr dim3 kTile{16, 8};

int blocks(int n) { return (n + kBlock - 1) / kBlock; }
dim3 tiles(int columns, int rows) {
  return {(columns + kTile.x - 1) / kTile.x, (rows + kTile.y - 1) / kTile.y};
}

class Trainer {
 public:
  Trainer(const Options& options, int rank, int ranks, ncclComm_t comm, cudaStream_t stream)
      : options_(options), rank_(rank), ranks_(ranks), comm_(comm), stream_(stream) {
    initialize(teacher_, teacher_layer_, 1);
    initialize(weights_, first_, 2);
    initialize(weights_, second_, 3);
  }

  void step(int number) {
    const uint32_t seed = scramble(scramble(number) + rank_);
    fill_uniform<<<blocks(x_.count), kBlock, 0, stream_>>>(x_.data, x_.count, seed, 1.0F);
    apply(teacher_, teacher_layer_, x_, target_, true);
    apply(weights_, first_, x_, hidden_, true);
    apply(weights_, second_, hidden_, prediction_, false);
    subtract<<<blocks(error_.count), kBlock, 0, stream_>>>(prediction_.data, target_.data,
                                                           error_.data, error_.count);
    backward<<<tiles(second_.inputs, options_.batch), kTile, 0, stream_>>>(
        error_.data, weights_.data + second_.start, hidden_.data, hidden_error_.data,
        options_.batch, second_.inputs, second_.outputs);

    CHECK_CUDA(cudaMemsetAsync(gradient_.data, 0, gradient_.size_bytes(), stream_));
    add_gradient(second_, hidden_, error_);
    add_gradient(first_, x_, hidden_error_);
    CHECK_NCCL(ncclAllReduce(gradient_.data, gradient_.data, gradient_.count, ncclFloat, ncclSum,
                             comm_, stream_));

    const double correction =
        std::sqrt(1 - std::pow(kBeta2, number)) / (1 - std::pow(kBeta1, number));
    adam<<<blocks(weights_.count), kBlock, 0, stream_>>>(
        weights_.data, mean_.data, variance_.data, gradient_.data, weights_.count,
        1.0F / (options_.batch * ranks_), kLearningRate * correction);
    CHECK_CUDA(cudaGetLastError());
  }

  // The mean squared error of this rank's last batch.
  double loss() const {
    double sum = 0;
    for (const double error : error_.download(stream_)) sum += error * error;
    return sum / error_.count;
  }

  std::vector<float> weights() const { return weights_.download(stream_); }

 private:
  void initialize(Buffer& parameters, const Layer& layer, uint32_t seed) {
    const int n = layer.inputs * layer.outputs;
    fill_uniform<<<blocks(n), kBlock, 0, stream_>>>(parameters.data + layer.start, n, seed,
                                                    std::sqrt(6.0F / layer.inputs));
  }

  void apply(const Buffer& parameters, const Layer& layer, const Buffer& x, Buffer& y, bool relu) {
    forward<<<tiles(layer.outputs, options_.batch), kTile, 0, stream_>>>(
        x.data, parameters.data + layer.start, parameters.data + layer.bias(), y.data,
        options_.batch, layer.inputs, layer.outputs, relu);
  }

  void add_gradient(const Layer& layer, const Buffer& x, const Buffer& dy) {
    add_weight_gradient<<<tiles(layer.outputs, layer.inputs), kTile, 0, stream_>>>(
        x.data, dy.data, gradient_.data + layer.start, options_.batch, layer.inputs, layer.outputs);
    add_bias_gradient<<<blocks(layer.outputs), kBlock, 0, stream_>>>(
        dy.data, gradient_.data + layer.bias(), options_.batch, layer.outputs);
  }

  const Options options_;
  const int rank_;
  const int ranks_;
  const ncclComm_t comm_;
  const cudaStream_t stream_;

  const Layer teacher_layer_{options_.inputs, options_.outputs, 0};
  const Layer first_{options_.inputs, options_.hidden, 0};
  const Layer second_{options_.hidden, options_.outputs, first_.end()};

  Buffer teacher_{teacher_layer_.end(), stream_};
  Buffer weights_{second_.end(), stream_};
  Buffer gradient_{weights_.count, stream_};
  Buffer mean_{weights_.count, stream_};
  Buffer variance_{weights_.count, stream_};
  Buffer x_{options_.batch * options_.inputs, stream_};
  Buffer hidden_{options_.batch * options_.hidden, stream_};
  Buffer hidden_error_{hidden_.count, stream_};
  Buffer target_{options_.batch * options_.outputs, stream_};
  Buffer prediction_{target_.count, stream_};
  Buffer error_{target_.count, stream_};
};

// FNV-1a.
uint64_t checksum(const std::vector<float>& values) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < values.size() * sizeof(float); ++i) {
    hash = (hash ^ bytes[i]) * 0x100000001b3;
  }
  return hash;
}

void save(const std::vector<float>& weights, const char* path) {
  std::FILE* file = std::fopen(path, "wb");
  if (file == nullptr ||
      std::fwrite(weights.data(), sizeof(float), weights.size(), file) != weights.size() ||
      std::fclose(file) != 0) {
    std::perror(path);
    std::exit(1);
  }
}

void train(const Options& options, int rank, int ranks, ncclComm_t comm, cudaStream_t stream) {
  Trainer trainer(options, rank, ranks, comm, stream);
  for (int step = 1; step <= options.steps; ++step) {
    trainer.step(step);
    if (step != 1 && step != options.steps && step % options.log_every != 0) continue;
    const double loss = trainer.loss();
    double total = 0;
    MPI_Reduce(&loss, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
      std::printf("step %d loss %.9f\n", step, total / ranks);
      std::fflush(stdout);
    }
  }
  if (rank != 0) return;
  const std::vector<float> weights = trainer.weights();
  if (options.weights_file != nullptr) save(weights, options.weights_file);
  std::printf("weights checksum %016" PRIx64 "\n", checksum(weights));
  std::fflush(stdout);
}

int main(int argc, char** argv) {
  const Options options = parse_options(argc, argv);
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  int devices = 0;
  CHECK_CUDA(cudaGetDeviceCount(&devices));
  CHECK_CUDA(cudaSetDevice(rank % devices));
  cudaStream_t stream = nullptr;
  CHECK_CUDA(cudaStreamCreate(&stream));

  ncclUniqueId id{};
  if (rank == 0) CHECK_NCCL(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t comm = nullptr;
  CHECK_NCCL(ncclCommInitRank(&comm, ranks, id, rank));

  train(options, rank, ranks, comm, stream);

  CHECK_NCCL(ncclCommDestroy(comm));
  CHECK_CUDA(cudaStreamDestroy(stream));
  MPI_Finalize();
  return 0;
}
