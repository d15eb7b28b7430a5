extern "C" int cublasGemmStridedBatchedEx(long, int, int, int, int, int, long, long, int, int, long,
                                          long, int, int, long, long, long, int, int, long, int,
                                          int, int);

// 0 if every argument arrived.
extern "C" [[gnu::visibility("default")]] int multiply() {
  constexpr int kSumOfSquares = 23 * 24 * 47 / 6;
  return cublasGemmStridedBatchedEx(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18,
                                    19, 20, 21, 22, 23) -
         kSumOfSquares;
}
