#include <cuda_fp16.h>

#include <cstdio>

#include "tests/contracts/reference/kernels.h"

using namespace reference;

namespace {

struct Index {
  int64_t at[4];
};

__device__ __noinline__ Index index_in(const View& view, int64_t number) {
  Index index;
  for (int i = 3; i >= 0; --i) {
    index.at[i] = number % view.size[i];
    number /= view.size[i];
  }
  return index;
}

// The printf keeps every kernel from the analysis, as a closed library's may be.
__device__ bool take_index(const View& view, Index& index) {
  if (view.count() < 0) printf("a negative size\n");
  const int64_t number = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  index = index_in(view, number);
  return number < view.count();
}

__device__ int64_t offset_of(const View& view, const Index& index) {
  int64_t offset = 0;
  for (int i = 0; i < 4; ++i) offset += view.size[i] == 1 ? 0 : index.at[i] * view.stride[i];
  return offset;
}

__device__ void* address_of(const View& view, const Index& index) {
  void* start = view.starts != nullptr ? view.starts[index.at[1]] : view.start;
  return static_cast<char*>(start) + offset_of(view, index) * bytes_of(view.type);
}

__device__ __noinline__ double load(const View& view, Index index) {
  if (!view.exists()) return view.constant;
  void* at = address_of(view, index);
  if (view.type == Type::kDouble) return *static_cast<double*>(at);
  if (view.type == Type::kHalf) return __half2float(*static_cast<__half*>(at));
  return view.type == Type::kInt ? *static_cast<int*>(at) : *static_cast<float*>(at);
}

// Blends as the libraries do: the old value is not read if `beta` is 0.
__device__ __noinline__ void store(const View& view, Index index, double value, double beta = 0) {
  if (!view.exists()) return;
  if (beta != 0) value += beta * load(view, index);
  void* at = address_of(view, index);
  if (view.type == Type::kDouble) {
    *static_cast<double*>(at) = value;
  } else if (view.type == Type::kHalf) {
    *static_cast<__half*>(at) = __float2half(static_cast<float>(value));
  } else {
    *static_cast<float*>(at) = static_cast<float>(value);
  }
}

__device__ Index with(Index index, int64_t row, int64_t column) {
  return {{index.at[0], index.at[1], row, column}};
}

// Visits the elements of `all` that `part` broadcasts its element at `index` to.
template <typename Visit>
__device__ int64_t for_each_under(const View& all, const View& part, Index index, Visit visit) {
  View rest;
  for (int i = 0; i < 4; ++i) rest.size[i] = part.size[i] == 1 ? all.size[i] : 1;
  for (int64_t number = 0; number < rest.count(); ++number) {
    Index each = index_in(rest, number);
    for (int i = 0; i < 4; ++i) each.at[i] += part.size[i] == 1 ? 0 : index.at[i];
    visit(each);
  }
  return rest.count();
}

__device__ double dot(const Product& p, Index i) {
  double sum = 0;
  for (int64_t k = p.first; k < p.end; ++k)
    sum += load(p.a, with(i, i.at[2], k)) * load(p.b, with(i, k, i.at[3]));
  return sum;
}

__device__ float sigmoid(double x) { return 1 / (1 + expf(static_cast<float>(-1.702 * x))); }

__device__ double score(const Attention& p, Index i, int64_t query, int64_t key) {
  double sum = 0;
  for (int64_t f = 0; f < p.q.size[3]; ++f)
    sum += load(p.q, with(i, query, f)) * load(p.k, with(i, key, f));
  return sum * load(p.scale, i);
}

__device__ int64_t length_of(const View& lengths, const View& all, Index i) {
  return lengths.exists() ? static_cast<int64_t>(load(lengths, i)) : all.size[2];
}

}  // namespace

extern "C" __global__ void add_products(const Product p) {
  if (Index i; take_index(p.d, i))
    p.sums[blockIdx.x * blockDim.x + threadIdx.x] += static_cast<float>(dot(p, i));
}

extern "C" __global__ void finish_product(const Product p) {
  Index i;
  if (!take_index(p.d, i)) return;
  double value = 0;
  if (p.sums != nullptr) {
    float& sum = p.sums[blockIdx.x * blockDim.x + threadIdx.x];
    value = sum;
    sum = 0;
  }
  if (i.at[2] >= length_of(p.rows, p.d, i)) return;
  if (p.sums == nullptr) value = dot(p, i);
  value *= load(p.alpha, i) * load(p.a_scale, i) * load(p.b_scale, i);
  if (const double beta = load(p.beta, i); beta != 0) value += beta * load(p.c, i);
  value += load(p.bias, i);
  if (p.activation == Activation::kRelu) value = value > 0 ? value : 0;
  if (p.activation == Activation::kGelu) {
    store(p.auxiliary, i, value);
    value *= sigmoid(value);
  }
  if (p.activation == Activation::kGeluGradient) value *= sigmoid(load(p.auxiliary, i));
  if (p.activation == Activation::kReluGradient) {
    const int64_t bit = offset_of(p.auxiliary, i);
    value *= static_cast<unsigned char*>(p.auxiliary.start)[bit / 8] >> bit % 8 & 1;
  }
  if (p.amax != nullptr)
    atomicMax(reinterpret_cast<int*>(p.amax), __float_as_int(fabsf(static_cast<float>(value))));
  store(p.d, i, value * load(p.d_scale, i));
}

extern "C" __global__ void write_mask(const Product p) {
  Index i;
  if (!take_index(p.d, i) || i.at[2] % 8 != 0) return;
  unsigned bits = 0;
  for (int64_t bit = 0; bit < 8 && i.at[2] + bit < p.d.size[2]; ++bit)
    bits |= (load(p.d, with(i, i.at[2] + bit, i.at[3])) > 0) << bit;
  static_cast<unsigned char*>(p.auxiliary.start)[offset_of(p.auxiliary, i) / 8] = bits;
}

// Every pass sums the products of two of x, w and y whose third index is the thread's.
extern "C" __global__ void convolve(const Convolution p) {
  Index own;
  if (!take_index(p.out, own)) return;
  double sum = 0;
  const auto add = [&](Index y, Index w) {
    const Index x{{y.at[0], w.at[1], y.at[2] * p.step + w.at[2] - p.padding,
                   y.at[3] * p.step + w.at[3] - p.padding}};
    if (x.at[2] < 0 || x.at[2] >= p.x.size[2] || x.at[3] < 0 || x.at[3] >= p.x.size[3]) return;
    if (p.pass == Pass::kForward) sum += load(p.x, x) * load(p.w, w);
    if (p.pass == Pass::kFilter) sum += load(p.x, x) * load(p.y, y);
    if (p.pass == Pass::kData && x.at[2] == own.at[2] && x.at[3] == own.at[3])
      sum += load(p.w, w) * load(p.y, y);
  };
  const View by_first{.size = {2, 1, 1, 1}};
  const View by_second{.size = {1, 2, 1, 1}};
  const View by_both{.size = {2, 2, 1, 1}};
  if (p.pass == Pass::kForward) {
    for_each_under(p.w, by_first, {{own.at[1]}}, [&](Index w) { add(own, w); });
  } else if (p.pass == Pass::kFilter) {
    for_each_under(p.y, by_second, {{0, own.at[0]}}, [&](Index y) { add(y, own); });
  } else {
    for_each_under(p.w, by_second, own, [&](Index w) {
      for_each_under(p.y, by_both, {{own.at[0], w.at[0]}}, [&](Index y) { add(y, w); });
    });
  }
  store(p.out, own, p.alpha * sum, p.beta);
}

extern "C" __global__ void map(const Pointwise p) {
  Index i;
  if (!take_index(p.out, i)) return;
  double value = load(p.a, i);
  if (p.function == Function::kAdd) value += load(p.b, i);
  if (p.function == Function::kReluGradient) value = value > 0 ? load(p.b, i) : 0;
  if (p.function == Function::kRandom) value = sigmoid(value + load(p.b, i) + threadIdx.x % 7);
  store(p.out, i, value);
}

extern "C" __global__ void reduce(const Reduction p) {
  Index i;
  if (!take_index(p.out, i)) return;
  double sum = 0;
  for_each_under(p.in, p.out, i, [&](Index each) { sum += load(p.in, each); });
  store(p.out, i, sum, p.beta);
}

extern "C" __global__ void normalise(const Norm p) {
  Index i;
  if (!take_index(p.groups, i)) return;
  double mean = 0;
  double inverse = 0;
  if (p.trains) {
    double squares = 0;
    const int64_t count = for_each_under(p.x, p.groups, i, [&](Index each) {
      const double x = load(p.x, each);
      mean += p.centres ? x : 0;
      squares += x * x;
    });
    mean /= count;
    const double variance = squares / count - mean * mean;
    const double factor = load(p.factor, i);
    inverse = rsqrtf(static_cast<float>(variance + load(p.epsilon, i)));
    store(p.mean, i, mean);
    store(p.inverse, i, inverse);
    store(p.new_mean, i, factor * mean + (1 - factor) * load(p.old_mean, i));
    store(p.new_variance, i, factor * variance + (1 - factor) * load(p.old_variance, i));
    store(p.reserve, i, 1);
  } else {
    mean = load(p.mean, i);
    inverse = p.inverse.exists()
                  ? load(p.inverse, i)
                  : rsqrtf(static_cast<float>(load(p.old_variance, i) + load(p.epsilon, i)));
  }
  for_each_under(p.x, p.groups, i, [&](Index each) {
    const double normal = (load(p.x, each) - mean) * inverse;
    store(p.y, each, normal * load(p.scale, each) + load(p.bias, each) + load(p.z, each), p.beta);
  });
}

extern "C" __global__ void normalise_backward(const NormGradient p) {
  Index i;
  if (!take_index(p.out, i)) return;
  const auto normal = [&](Index at) {
    return (load(p.x, at) - load(p.mean, at)) * load(p.inverse, at);
  };
  double plain = 0;
  double weighted = 0;
  const bool is_x = p.of == NormGradient::kX;
  const int64_t count = for_each_under(p.x, is_x ? p.groups : p.out, i, [&](Index each) {
    const double dy = load(p.dy, each) * (is_x ? load(p.scale, each) : 1);
    plain += dy;
    weighted += dy * normal(each);
  });
  double value = p.of == NormGradient::kScale ? weighted : plain;
  if (is_x) {
    value = load(p.inverse, i) *
            (load(p.dy, i) * load(p.scale, i) - (plain + normal(i) * weighted) / count);
  }
  store(p.out, i, p.reserve.exists() ? value * load(p.reserve, i) : value, p.beta);
}

extern "C" __global__ void attend(const Attention p) {
  Index i;
  if (!take_index(p.out, i)) return;
  const int64_t queries = length_of(p.q_lengths, p.q, i);
  const int64_t keys = length_of(p.k_lengths, p.k, i);
  const bool by_query = p.of != Attention::kK && p.of != Attention::kV;
  if (i.at[2] >= (by_query ? queries : keys)) return;
  double sum = 0;
  double total = 0;
  for (int64_t other = 0; other < (by_query ? keys : queries); ++other) {
    const int64_t query = by_query ? i.at[2] : other;
    const int64_t key = by_query ? other : i.at[2];
    const double weight =
        expf(static_cast<float>(score(p, i, query, key) - load(p.statistics, with(i, query, 0))));
    total += weight;
    if (p.of == Attention::kOutput) sum += weight * load(p.v, with(i, key, i.at[3]));
    if (p.of == Attention::kV) sum += weight * load(p.d_o, with(i, query, i.at[3]));
    if (p.of != Attention::kQ && p.of != Attention::kK) continue;
    double slope = 0;
    for (int64_t f = 0; f < p.v.size[3]; ++f) {
      slope += load(p.d_o, with(i, query, f)) *
               (load(p.v, with(i, key, f)) - load(p.o, with(i, query, f)));
    }
    sum += weight * slope * load(p.scale, i) * load(by_query ? p.k : p.q, with(i, other, i.at[3]));
  }
  if (p.of == Attention::kOutput) sum /= total;
  store(p.out, i, p.of == Attention::kStatistics ? logf(static_cast<float>(total)) : sum);
}

extern "C" __global__ void write_plan(const Plan p) { *p.slot = static_cast<float*>(p.one.start); }

extern "C" __global__ void follow_plan(const Plan p) { **p.slot = 1; }

extern "C" __global__ void note_time(const Plan p) {
  if (threadIdx.x == 0) *static_cast<int*>(p.one.start) = static_cast<int>(clock());
}
