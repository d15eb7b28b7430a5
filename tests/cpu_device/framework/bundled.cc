// Built as the libraries that come with a framework: a later NCCL than ours, and cuBLAS.

extern "C" __attribute__((visibility("default"))) int ncclOfALaterVersion() { return 7; }
