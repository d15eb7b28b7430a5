#include "bench/tool.h"

#include <cstdio>

int main(int argc, char** argv) {
  const reprise::Status status = reprise::bench::run({argv + 1, argv + argc});
  if (!status) std::fprintf(stderr, "%s: %s\n", argv[0], status.error().text().c_str());
  return status ? 0 : 1;
}
