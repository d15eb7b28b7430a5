// kernels SCALE: times the example's kernels against the same loops in scalar C++, on one core.
//
// The sizes are the example's defaults times SCALE. Prints microseconds per step, by kernel, as
// JSON.
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "bench/kernel_twins.h"

// The kernels must be the example's own, and it is one file, as a user's program would be.
#define main example_main
#include "examples/train/train.cu"
#undef main

namespace {

constexpr int kRounds = 9;
constexpr std::chrono::milliseconds kBatchTime{8};

// The same numbers on the device and on the host.
struct Both {
  Both(int count, uint32_t seed) : buffer(count, nullptr), host(count) {
    fill_uniform<<<blocks(count), kBlock>>>(buffer.data, count, seed, 1.0F);
    twin::fill_uniform(host.data(), count, seed, 1.0F);
  }

  Buffer buffer;
  std::vector<float> host;
};

struct Launch {
  std::string kernel;
  Both* result;
  std::function<void()> on_device;
  std::function<void()> on_host;
};

// Sums differ in their last bits, since only the device fuses a product with a sum.
void check_twin(const Launch& launch) {
  launch.on_device();
  launch.on_host();
  const std::vector<float> got = launch.result->buffer.download(nullptr);
  const std::vector<float>& want = launch.result->host;
  float largest = 0;
  for (const float value : want) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - want[i]) <= 1e-4F * largest) continue;
    std::fprintf(stderr, "%s gives %g at %zu, and its twin %g\n", launch.kernel.c_str(), got[i], i,
                 want[i]);
    std::exit(1);
  }
  launch.result->host = got;
}

double microseconds_of(const std::function<void()>& work, int repeats) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) work();
  CHECK_CUDA(cudaDeviceSynchronize());
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         repeats;
}

void print_times(const std::vector<Launch>& step) {
  std::map<std::string, std::array<double, 2>> totals;
  for (const Launch& launch : step) check_twin(launch);
  for (const Launch& launch : step) {
    const int repeats =
        1 + std::chrono::microseconds(kBatchTime).count() / microseconds_of(launch.on_device, 3);
    std::array<std::vector<double>, 2> times;
    for (int round = 0; round < kRounds; ++round) {
      times[0].push_back(microseconds_of(launch.on_host, repeats));
      times[1].push_back(microseconds_of(launch.on_device, repeats));
    }
    for (const int side : {0, 1}) {
      std::sort(times[side].begin(), times[side].end());
      totals[launch.kernel][side] += times[side][kRounds / 2];
    }
  }
  const char* before = "{";
  for (const auto& [kernel, sides] : totals) {
    std::printf("%s\"%s\": [%f, %f]", std::exchange(before, ", "), kernel.c_str(), sides[0],
                sides[1]);
  }
  std::puts("}");
}

// Before the device makes its threads, which inherit this.
void keep_to_one_core() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  if (sched_setaffinity(0, sizeof cores, &cores) == 0) return;
  std::perror("sched_setaffinity");
  std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  const int scale = argc > 1 ? parse_number(argv[1], 64) : 1;
  keep_to_one_core();
  const Options sizes;
  const int batch = sizes.batch * scale, inputs = sizes.inputs * scale;
  const int width = sizes.hidden * scale, outputs = sizes.outputs * scale;
  const Layer taught{inputs, outputs, 0}, first{inputs, width, 0},
      second{width, outputs, first.end()};
  const int count = second.end();
  Both teacher(taught.end(), 1), weights(count, 2), gradient(count, 3), mean(count, 4),
      variance(count, 5);
  Both x(batch * inputs, 6), hidden(batch * width, 7), hidden_error(batch * width, 8);
  Both target(batch * outputs, 9), prediction(batch * outputs, 10), error(batch * outputs, 11);
  CHECK_CUDA(cudaMemset(variance.buffer.data, 0, variance.buffer.size_bytes()));
  variance.host.assign(count, 0);

  std::vector<Launch> step;
  // `arguments` is given a way to find a Both's data, on one side or the other.
  const auto add = [&](const char* name, auto* kernel, auto* twin, dim3 grid, dim3 block,
                       Both& result, auto arguments) {
    const auto on_device = arguments([](Both& both) { return both.buffer.data; });
    const auto on_host = arguments([](Both& both) { return both.host.data(); });
    step.push_back(
        {name, &result,
         [=] { std::apply([&](auto... all) { kernel<<<grid, block>>>(all...); }, on_device); },
         [=] { std::apply(twin, on_host); }});
  };
#define LAUNCH(kernel, grid, block, result, ...)          \
  add(#kernel, kernel, twin::kernel, grid, block, result, \
      [&](auto at) { return std::tuple(__VA_ARGS__); })
  const auto apply = [&](Both& parameters, Layer layer, Both& in, Both& out, bool relu) {
    LAUNCH(forward, tiles(layer.outputs, batch), kTile, out, at(in), at(parameters) + layer.start,
           at(parameters) + layer.bias(), at(out), batch, layer.inputs, layer.outputs, relu);
  };
  const auto add_gradient = [&](Layer layer, Both& in, Both& dy) {
    LAUNCH(add_weight_gradient, tiles(layer.outputs, layer.inputs), kTile, gradient, at(in), at(dy),
           at(gradient) + layer.start, batch, layer.inputs, layer.outputs);
    LAUNCH(add_bias_gradient, blocks(layer.outputs), kBlock, gradient, at(dy),
           at(gradient) + layer.bias(), batch, layer.outputs);
  };
  // As in Trainer::step.
  LAUNCH(fill_uniform, blocks(batch * inputs), kBlock, x, at(x), batch * inputs, 12U, 1.0F);
  apply(teacher, taught, x, target, true);
  apply(weights, first, x, hidden, true);
  apply(weights, second, hidden, prediction, false);
  LAUNCH(subtract, blocks(batch * outputs), kBlock, error, at(prediction), at(target), at(error),
         batch * outputs);
  LAUNCH(backward, tiles(width, batch), kTile, hidden_error, at(error), at(weights) + second.start,
         at(hidden), at(hidden_error), batch, width, outputs);
  add_gradient(second, hidden, error);
  add_gradient(first, x, hidden_error);
  LAUNCH(adam, blocks(count), kBlock, weights, at(weights), at(mean), at(variance), at(gradient),
         count, 1.0F / batch, kLearningRate);
  print_times(step);
}
