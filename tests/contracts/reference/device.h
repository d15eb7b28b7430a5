// What the reference libraries run on: the driver when they are built as libraries, and the oracle
// in contract_test.
#pragma once

#include <cstddef>

#include "tests/contracts/reference/kernels.h"

#define REFERENCE_EXPORT extern "C" [[gnu::visibility("default")]] int

namespace reference {

constexpr int kSuccess = 0;
constexpr int kInvalid = 7;
constexpr unsigned kBlockThreads = 64;

void launch(const char* kernel, const void* arguments, size_t size_bytes, int64_t threads,
            void* stream);
void zero(void* start, size_t size_bytes, void* stream);
void upload(void* to, const void* from, size_t size_bytes, void* stream);
// Zeroed, and the library's own.
void* allocate(size_t size_bytes);

template <typename Arguments>
void launch(const char* kernel, const Arguments& arguments, void* stream) {
  launch(kernel, &arguments, sizeof arguments, reinterpret_cast<const View&>(arguments).count(),
         stream);
}

// Splits k in two where `sums` are given, which must be zero, as they are left.
inline void multiply(Product product, float* sums, void* stream) {
  const int64_t k = product.a.size[3];
  product.sums = sums;
  for (int64_t half = 0; half < 2 && sums != nullptr; ++half) {
    product.first = half * k / 2;
    product.end = (half + 1) * k / 2;
    launch("add_products", product, stream);
  }
  product.first = 0;
  product.end = k;
  launch("finish_product", product, stream);
}

}  // namespace reference
