// Makes the file `ready`, and once there is a file `go`, launches a kernel for the first time and
// makes `launched`. It then launches it every millisecond until there is a file `stop`.
#include <unistd.h>

#include "tests/end_to_end/programs/stir.h"

bool exists(const char* name) {
  usleep(1000);
  return access(name, F_OK) == 0;
}

void make(const char* name) { CHECK(std::fclose(std::fopen(name, "w"))); }

int main() {
  uint32_t* words = device_words(kWords, 1);
  make("ready");
  while (!exists("go")) continue;
  stir(words, words, 0);
  CHECK(cudaDeviceSynchronize());
  make("launched");
  while (!exists("stop")) stir(words, words, 0);
}
