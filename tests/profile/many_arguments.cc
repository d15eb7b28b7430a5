// Has the name and the 23 parameters of cuBLAS's longest function, and gives their weighted sum.
#include <array>

extern "C" [[gnu::visibility("default")]] int cublasGemmStridedBatchedEx(
    long a, int b, int c, int d, int e, int f, long g, long h, int i, int j, long k, long l, int m,
    int n, long o, long p, long q, int r, int s, long t, int u, int v, int w) {
  long sum = 0;
  long weight = 0;
  for (const long value :
       std::array<long, 23>{a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w})
    sum += ++weight * value;
  return static_cast<int>(sum);
}
