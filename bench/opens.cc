// opens FILE LOG: the microseconds to open a file, write a line and close it, as JSON. FILE is
// written in place, and LOG is appended to. Each figure is a median.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

double microseconds_for_a_line(const char* path, int flags) {
  using Clock = std::chrono::system_clock;  // The steady one would leave out a checkpoint.
  constexpr std::string_view kLine = "step 100 loss 0.25\n";
  std::vector<double> times(2001);
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    const int file = open(path, O_WRONLY | O_CREAT | flags, 0600);
    if (file < 0 || write(file, kLine.data(), kLine.size()) < 0 || close(file) != 0) {
      std::perror(path);
      std::exit(1);
    }
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("use: opens FILE LOG\n", stderr);
    return 1;
  }
  const double file = microseconds_for_a_line(argv[1], 0);
  const double log = microseconds_for_a_line(argv[2], O_APPEND);
  std::printf("{\"a file\": %f, \"a log\": %f}\n", file, log);
}
