// host FEATURE: 30 steps of a program with no CUDA and no MPI, each a line that depends on one kind of
// state. It waits before step N while a file named hold.N exists.
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <map>
#include <string>
#include <thread>

namespace {

using Step = std::function<long(int)>;

void require(bool holds) {
  if (!holds) std::abort();
}

int requests[2];
int answers[2];

// A worker keeps a sum, and is always one request behind, so bytes are in the pipes at every cut.
Step ask_worker(void (*start)(std::function<void()>)) {
  require(pipe(requests) == 0 && pipe(answers) == 0);
  start([] {
    for (long sum = 0, value = 0; write(answers[1], &sum, sizeof sum) > 0 && read(requests[0], &value, sizeof value) > 0;) {
      sum = sum * 3 + value;
    }
  });
  return [](long step) {
    require(write(requests[1], &step, sizeof step) > 0 && read(answers[0], &step, sizeof step) > 0);
    return step;
  };
}

Step threads() {
  return ask_worker([](std::function<void()> work) { std::thread(std::move(work)).detach(); });
}

Step children() {
  return ask_worker([](std::function<void()> work) {
    if (fork() != 0) return;
    close(requests[1]);
    work();
    _exit(0);
  });
}

// A step ends only if the timer and its handler are still there.
Step timers() {
  static std::atomic<long> ticks;
  std::signal(SIGALRM, [](int) { ++ticks; });
  const itimerval period{{0, 2000}, {0, 2000}};
  setitimer(ITIMER_REAL, &period, nullptr);
  return [](int step) {
    for (const long before = ticks; ticks == before;) pause();
    return step;
  };
}

Step clocks() {
  return [last = std::map<clockid_t, long>()](int) mutable {
    long backwards = 0;
    for (const clockid_t clock : {CLOCK_MONOTONIC, CLOCK_BOOTTIME}) {
      timespec now{};
      clock_gettime(clock, &now);
      const long nanoseconds = now.tv_sec * 1'000'000'000 + now.tv_nsec;
      backwards += nanoseconds < last[clock];
      last[clock] = nanoseconds;
    }
    return backwards;
  };
}

// The state lives only in a file, which each step replaces, leaving the one before as a spare.
Step renames() {
  return [](int step) {
    long sum = 0;
    if (std::FILE* old = std::fopen("state", "r")) require(std::fscanf(old, "%ld", &sum) == 1 && std::fclose(old) == 0);
    std::FILE* draft = std::fopen("state.new", "w");
    std::fprintf(draft, "%ld", sum = sum * 3 + step);
    require(std::fclose(draft) == 0);
    unlink("state.old");
    std::rename("state", "state.old");
    require(std::rename("state.new", "state") == 0);
    return sum;
  };
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 2);
  const std::map<std::string, Step (*)()> features = {
      {"threads", threads}, {"children", children}, {"timers", timers}, {"clocks", clocks}, {"renames", renames}};
  const Step step = features.at(argv[1])();
  for (int i = 0; i < 30; ++i) {
    while (access(("hold." + std::to_string(i)).c_str(), F_OK) == 0) usleep(5000);
    std::printf("step %d gives %ld\n", i, step(i));
    std::fflush(stdout);
  }
}
