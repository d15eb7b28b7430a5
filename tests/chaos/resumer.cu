// resumer [forgetful]: twelve steps, with checkpoints of its own in the file `state`.
//
// A forgetful one resumes at the right step, but without the value that it had reached.
#include <cstdio>

#include "tests/end_to_end/programs/program.h"

constexpr unsigned kSteps = 12;

struct State {
  unsigned step = 0;
  unsigned value = 1;
};

__global__ void advance(unsigned* value, unsigned step) { *value = *value * 1664525 + step; }

State load() {
  State state;
  if (std::FILE* file = std::fopen("state", "r")) {
    if (std::fread(&state, sizeof state, 1, file) != 1) std::exit(2);
    std::fclose(file);
  }
  return state;
}

void save(const State& state) {
  std::FILE* file = std::fopen("state.new", "w");
  if (file == nullptr || std::fwrite(&state, sizeof state, 1, file) != 1 ||
      std::fclose(file) != 0 || std::rename("state.new", "state") != 0)
    std::exit(2);
}

int main(int argc, char**) {
  State state = load();
  if (argc > 1) state.value = State().value;
  unsigned* value = nullptr;
  CHECK(cudaMalloc(&value, sizeof *value));
  CHECK(cudaMemcpy(value, &state.value, sizeof *value, cudaMemcpyHostToDevice));
  while (state.step < kSteps) {
    advance<<<1, 1>>>(value, state.step++);
    CHECK(cudaMemcpy(&state.value, value, sizeof *value, cudaMemcpyDeviceToHost));
    save(state);
  }
  std::printf("value %08x\n", state.value);
}
