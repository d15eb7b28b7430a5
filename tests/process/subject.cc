// An application to be dumped. It obeys lines from descriptor 1000, and answers each on 1001.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <map>
#include <sstream>
#include <string>
#include <thread>

namespace {

constexpr int kCommands = 1000;
constexpr int kAnswers = 1001;

std::atomic<long> ticks;
std::atomic<bool> churning;

// Shows that a second thread is alive.
void await_tick() {
  for (const long before = ticks; ticks == before;) usleep(200);
}

// Appends 1, 2, 3 ... with no pause, so that dumps find it in the middle of a hook.
long churn(const std::string& path) {
  long lines = 0;
  while (churning) std::ofstream(path, std::ios::app) << ++lines << '\n';
  return lines;
}

char* mapped = nullptr;

long map_shared(int fd) {
  if (ftruncate(fd, 4096) != 0) return -1;
  void* start = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  mapped = static_cast<char*>(start);
  return start == MAP_FAILED ? -1 : 0;
}

thread_local long allocations = 0;
int log_fd = -1;

template <typename Step>
long allocations_in(Step step) {
  const long before = allocations;
  step();
  return allocations - before;
}

void close_log_in_handler(int flags) {
  struct sigaction action{};
  action.sa_handler = [](int) { close(log_fd); };
  action.sa_flags = flags;
  sigaction(SIGUSR2, &action, nullptr);
  raise(SIGUSR2);
}

}  // namespace

// These serve the hooks too.
[[gnu::noinline]] void* operator new(size_t size_bytes) {
  ++allocations;
  void* block = malloc(size_bytes);
  if (block == nullptr) abort();
  return block;
}
[[gnu::noinline]] void operator delete(void* block) noexcept { free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t) noexcept { free(block); }

int main() {
  std::thread([] {
    for (;; usleep(1000)) ++ticks;
  }).detach();
  const int copy_of_stdout = dup(1);
  long count = 0;
  std::future<long> churned;
  using Word = const std::string&;
  const std::map<std::string, std::function<long(Word)>> commands{
      {"count", [&](Word) { return await_tick(), ++count; }},
      {"print", [&](Word text) { return dprintf(copy_of_stdout, "%s\n", text.c_str()); }},
      {"exit", [](Word code) -> long { _exit(std::stoi(code)); }},
      {"raise", [](Word number) { return raise(std::stoi(number)); }},
      {"memfd", [](Word name) { return map_shared(memfd_create(name.c_str(), 0)); }},
      {"map", [](Word path) { return map_shared(open(path.c_str(), O_RDWR | O_CREAT, 0600)); }},
      {"bump", [](Word) { return ++*mapped; }},
      {"map-removed",
       [](Word path) {
         return map_shared(open(path.c_str(), O_RDWR | O_CREAT, 0600)) + unlink(path.c_str());
       }},
      {"churn",
       [&](Word path) {
         churning = true;
         churned = std::async(std::launch::async, churn, path);
         return 0;
       }},
      {"open-log", [](Word path) { return log_fd = open(path.c_str(), O_WRONLY | O_APPEND); }},
      {"close-log", [](Word) { return allocations_in([] { close(log_fd); }); }},
      {"close-log-in-handler",
       [](Word flags) { return allocations_in([&] { close_log_in_handler(std::stoi(flags)); }); }},
      {"rest", [&](Word) { return churning = false, churned.get(); }},
  };
  FILE* input = fdopen(kCommands, "r");
  char* line = nullptr;
  for (size_t room = 0; getline(&line, &room, input) > 0;) {
    std::string command;
    std::string word;
    std::istringstream(line) >> command >> word;
    dprintf(kAnswers, "%ld\n", commands.at(command)(word));
  }
}
