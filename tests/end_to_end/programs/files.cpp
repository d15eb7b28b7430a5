// files FEATURE: 30 steps of a program whose state is in a file that its ranks share. It waits before
// step N while a file named hold.N exists.
#include <fcntl.h>
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

namespace {

using Step = std::function<unsigned long(int)>;
constexpr size_t kPage = 4096;
constexpr int kWritable = PROT_READ | PROT_WRITE;

int rank = 0;
int ranks = 0;

void require(bool holds) {
  if (!holds) std::abort();
}

int open_data() {
  const int fd = open("data", O_RDWR | O_CREAT, 0600);
  require(fd >= 0 && (lseek(fd, 0, SEEK_END) > 0 || ftruncate(fd, kPage) == 0));
  return fd;
}

unsigned long* map(int fd, int protection) {
  void* start = mmap(nullptr, kPage, protection, MAP_SHARED, fd, 0);
  require(start != MAP_FAILED);
  return static_cast<unsigned long*>(start);
}

unsigned long* map_and_close(int protection) {
  const int fd = open_data();
  unsigned long* cells = map(fd, protection);
  close(fd);
  return cells;
}

// The ranks take turns, so each reads what another wrote.
unsigned long stir(unsigned long* cell, int step) {
  for (int turn = 0; turn < ranks; ++turn) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (turn == rank) *cell = *cell * 3 + step + rank + 1;
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return *cell;
}

Step mapped_open() {
  return [cells = map(open_data(), kWritable)](int step) { return stir(cells, step); };
}

Step mapped_closed() {
  return [cells = map_and_close(kWritable)](int step) { return stir(cells, step); };
}

Step mapped_each_step() {
  return [](int step) {
    unsigned long* cells = map_and_close(kWritable);
    const unsigned long value = stir(cells, step);
    munmap(cells, kPage);
    return value;
  };
}

Step protected_between_steps() {
  return [cells = map_and_close(PROT_READ)](int step) {
    require(mprotect(cells, kPage, kWritable) == 0);
    const unsigned long value = stir(cells, step);
    require(mprotect(cells, kPage, PROT_READ) == 0);
    return value;
  };
}

Step grown() {
  const int fd = open_data();
  return [fd, cells = map(fd, kWritable)](int step) mutable {
    if (rank == 0) require(ftruncate(fd, (step + 2) * kPage) == 0);
    cells = static_cast<unsigned long*>(mremap(cells, (step + 1) * kPage, (step + 2) * kPage, MREMAP_MAYMOVE));
    require(cells != MAP_FAILED);
    return stir(cells, step) + stir(cells + (step + 1) * kPage / sizeof *cells, step);
  };
}

// No mapping: a file updated in place, and two logs, of which one is opened each step.
Step written() {
  return [fd = open_data(), held = std::fopen("held.log", "a")](int step) {
    unsigned long value = 0;
    for (int turn = 0; turn < ranks; ++turn) {
      MPI_Barrier(MPI_COMM_WORLD);
      if (turn != rank) continue;
      require(pread(fd, &value, sizeof value, 0) > 0);
      value = value * 3 + step;
      require(pwrite(fd, &value, sizeof value, 0) > 0);
      std::FILE* reopened = std::fopen("reopened.log", "a");
      for (std::FILE* log : {held, reopened}) std::fprintf(log, "rank %d: %lu\n", rank, value);
      require(std::fflush(held) == 0 && std::fclose(reopened) == 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return value;
  };
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(argc == 2);
  const std::map<std::string, Step (*)()> features = {{"mapped_open", mapped_open},
                                                      {"mapped_closed", mapped_closed},
                                                      {"mapped_each_step", mapped_each_step},
                                                      {"protected", protected_between_steps},
                                                      {"grown", grown},
                                                      {"written", written}};
  const Step step = features.at(argv[1])();
  for (int i = 0; i < 30; ++i) {
    while (access(("hold." + std::to_string(i)).c_str(), F_OK) == 0) usleep(5000);
    const unsigned long value = step(i);
    if (rank == 0) std::printf("step %d gives %lu\n", i, value);
    std::fflush(stdout);
  }
  MPI_Finalize();
}
