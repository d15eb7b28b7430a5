// waits MILLISECONDS: a thread for each way to wait, each timing out again and again, beside blocked
// transfers and waits that a signal will end. It prints "ready", goes on until a file named "finish"
// exists, and prints a line for each thing that went wrong. Last comes "paused MILLISECONDS": how
// much more time passed on the wall clock than on the monotonic one.
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>
#include <vector>

extern "C" {
int old_cond_timedwait(pthread_cond_t*, pthread_mutex_t*, const timespec*);
asm(".symver old_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
}

namespace {

constexpr long kMillisecond = 1'000'000;
constexpr long kSecond = 1'000'000'000;

long timeout = 0;
std::atomic<bool> finished;
std::vector<std::thread> threads;

void expect(bool holds, const std::string& name, const char* otherwise) {
  if (!holds) std::printf("%s %s\n", name.c_str(), otherwise);
}

long now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

timespec spec(long time) { return {time / kSecond, time % kSecond}; }
timeval micro(long time) { return {time / kSecond, time % kSecond / 1000}; }
timespec due(clockid_t clock) { return spec(now(clock) + timeout); }
int milliseconds() { return static_cast<int>(timeout / kMillisecond); }
bool failed_with(long result, int error) { return result == -1 && errno == error; }

using Ends = std::array<int, 2>;  // To read, and to write.

Ends make_pipe() {
  Ends ends{};
  if (pipe(ends.data()) != 0) std::abort();
  return ends;
}

Ends make_sockets() {
  Ends ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) std::abort();
  return ends;
}

void await_finish() {
  while (!finished) usleep(10'000);
}

// `wait` says whether it timed out. The last one must be on time, however many tries that takes.
void repeat(const std::string& name, const std::function<bool()>& wait) {
  threads.emplace_back([=] {
    for (bool done = false; !done;) {
      const bool is_last = finished;
      const long began = now();
      expect(wait(), name, "did not time out");
      const long took = now() - began;
      // A socket's timeout is in ticks.
      expect(took >= timeout - 20 * kMillisecond, name, "ended early");
      done = is_last && took < timeout + kSecond;
    }
  });
}

void start_sleeps() {
  repeat("usleep", [] { return usleep(timeout / 1000) == 0; });
  repeat("nanosleep", [length = spec(timeout)] { return nanosleep(&length, nullptr) == 0; });
  for (const clockid_t clock : {CLOCK_MONOTONIC, CLOCK_BOOTTIME}) {
    repeat("clock_nanosleep", [=] {
      const timespec time = due(clock);
      return clock_nanosleep(clock, TIMER_ABSTIME, &time, nullptr) == 0;
    });
  }
  repeat("sigtimedwait", [length = spec(timeout)] {
    const sigset_t none{};
    return failed_with(sigtimedwait(&none, nullptr, &length), EAGAIN);
  });
}

void mask_alarms(int how) {
  sigset_t alarms{};
  sigaddset(&alarms, SIGALRM);
  pthread_sigmask(how, &alarms, nullptr);
}

// Call it first: they are for its thread alone.
void start_alarms() {
  mask_alarms(SIG_BLOCK);
  static std::atomic<bool> rang;
  repeat("an alarm", [] {
    const itimerval once{.it_value = micro(timeout)};
    rang = false;
    sysv_signal(SIGALRM, [](int) { rang = true; });  // For one signal only.
    setitimer(ITIMER_REAL, &once, nullptr);
    sigset_t others{};
    sigfillset(&others);
    sigdelset(&others, SIGALRM);
    sigsuspend(&others);
    return rang.load();
  });
}

void start_descriptor_waits() {
  const int quiet = make_pipe()[0];
  repeat("poll", [=] {
    pollfd state{quiet, POLLIN};
    return poll(&state, 1, milliseconds()) == 0;
  });
  repeat("ppoll", [length = spec(timeout)] { return ppoll(nullptr, 0, &length, nullptr) == 0; });
  repeat("select", [=] {
    fd_set in{};
    FD_SET(quiet, &in);
    timeval length = micro(timeout);
    return select(quiet + 1, &in, nullptr, nullptr, &length) == 0 && !FD_ISSET(quiet, &in);
  });
  repeat("epoll_wait", [fd = epoll_create1(0)] {
    epoll_event event{};
    return epoll_wait(fd, &event, 1, milliseconds()) == 0;
  });
  const int socket = make_sockets()[0];
  const timeval length = micro(timeout);
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &length, sizeof length);
  static char byte;
  repeat("recv", [=] { return failed_with(recv(socket, &byte, 1, 0), EAGAIN); });
  repeat("read", [=] { return failed_with(read(socket, &byte, 1), EAGAIN); });
}

// `wait` takes a condition, a mutex and a deadline.
void repeat_on_condition(const std::string& name, clockid_t clock, clockid_t own_clock, auto wait) {
  repeat(name, [=] {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, own_clock);
    pthread_cond_t condition;
    pthread_cond_init(&condition, &attributes);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    const timespec time = due(clock);
    int error = 0;
    while (error == 0) error = wait(&condition, &mutex, &time);
    return error == ETIMEDOUT;
  });
}

void start_waits_on(clockid_t clock) {
  const std::string on = clock == CLOCK_REALTIME ? " on the wall clock" : "";
  repeat_on_condition("pthread_cond_timedwait" + on, clock, clock, pthread_cond_timedwait);
  repeat_on_condition("pthread_cond_clockwait" + on, clock, CLOCK_REALTIME,
                      [=](auto condition, auto mutex, auto time) {
                        return pthread_cond_clockwait(condition, mutex, clock, time);
                      });
  repeat("a semaphore" + on, [=] {
    sem_t empty;
    sem_init(&empty, 0, 0);
    const timespec time = due(clock);
    return failed_with(clock == CLOCK_REALTIME ? sem_timedwait(&empty, &time)
                                               : sem_clockwait(&empty, clock, &time),
                       ETIMEDOUT);
  });
  static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
  (void)pthread_mutex_trylock(&held);
  repeat("a mutex" + on, [=] {
    const timespec time = due(clock);
    return (clock == CLOCK_REALTIME ? pthread_mutex_timedlock(&held, &time)
                                    : pthread_mutex_clocklock(&held, clock, &time)) == ETIMEDOUT;
  });
  repeat("a futex" + on, [=] {
    int word = 0;
    const timespec time = due(clock);
    const int operation = FUTEX_WAIT_BITSET | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    return failed_with(syscall(SYS_futex, &word, operation, 0, &time, nullptr, ~0), ETIMEDOUT);
  });
}

void start_other_waits() {
  repeat("FUTEX_WAIT", [length = spec(timeout)] {
    int word = 0;
    return failed_with(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &length), ETIMEDOUT);
  });
  repeat("std::condition_variable", [] {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    return !std::condition_variable().wait_for(lock, std::chrono::nanoseconds(timeout),
                                               [] { return false; });
  });
  // That version takes the first word for a pointer, and the other for a count.
  repeat_on_condition("the first pthread_cond_timedwait", CLOCK_REALTIME, CLOCK_REALTIME,
                      [](pthread_cond_t* condition, auto mutex, auto time) {
                        const int error = old_cond_timedwait(condition, mutex, time);
                        return *reinterpret_cast<volatile long*>(condition) > 4096 ? error : EINVAL;
                      });
  repeat("cnd_timedwait", [] {
    cnd_t condition;
    mtx_t mutex;
    cnd_init(&condition);
    mtx_init(&mutex, mtx_plain);
    mtx_lock(&mutex);
    const timespec time = due(CLOCK_REALTIME);
    int result = thrd_success;
    while (result == thrd_success) result = cnd_timedwait(&condition, &mutex, &time);
    return result == thrd_timedout;
  });
}

void watch_clock(clockid_t clock) {
  threads.emplace_back([=] {
    const long first = now(clock) - now();
    for (long last = 0, turn = 0; !finished; ++turn) {
      const long time = now(clock);
      expect(time >= last, "clock " + std::to_string(clock), "went back");
      last = time;
      if (turn % 1000 == 0) usleep(1000);
    }
    // They stay together. A thread may be held up between two readings, so it tries again.
    bool together = false;
    for (int i = 0; i < 100; ++i) together |= std::abs(now(clock) - now() - first) < kSecond;
    expect(together, "clock " + std::to_string(clock), "left the others");
  });
}

const std::string kBytes = [] {
  std::string bytes(1 << 20, 0);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  return bytes;
}();

std::array<iovec, 3> parts_of(const std::string& bytes) {
  char* data = const_cast<char*>(bytes.data());
  return {{{data, 10}, {data + 10, bytes.size() - 20}, {data + bytes.size() - 10, 10}}};
}

// One call must write all the bytes, which nobody reads until the end.
void start_writing(const std::string& name, Ends ends, const std::function<ssize_t(int)>& put) {
  threads.emplace_back([=] {
    expect(put(ends[1]) == std::ssize(kBytes), name, "was short");
    expect(write(ends[1], "end", 3) == 3, name, "cannot go on");
  });
  threads.emplace_back([=] {
    await_finish();
    std::string got;
    for (std::array<char, 65536> some{}; !got.ends_with("end");) {
      got.append(some.data(), read(ends[0], some.data(), some.size()));
    }
    expect(got == kBytes + "end", name, "gave other bytes");
  });
}

// One call must read all the bytes, of which most come at the end.
void start_reading(const std::string& name, const std::function<ssize_t(int, std::string&)>& get) {
  const Ends ends = make_sockets();
  expect(write(ends[1], kBytes.data(), 100) == 100, name, "cannot begin");
  threads.emplace_back([=] {
    std::string got(1000, 0);
    expect(get(ends[0], got) == 1000 && kBytes.starts_with(got), name, "was short");
  });
  threads.emplace_back([=] {
    await_finish();
    expect(write(ends[1], kBytes.data() + 100, 900) == 900, name, "cannot go on");
  });
}

void start_transfers() {
  start_writing("write", make_pipe(), [](int fd) { return write(fd, kBytes.data(), kBytes.size()); });
  start_writing("writev", make_pipe(), [](int fd) { return writev(fd, parts_of(kBytes).data(), 3); });
  start_writing("send", make_sockets(), [](int fd) { return send(fd, kBytes.data(), kBytes.size(), 0); });
  start_writing("sendmsg", make_sockets(), [](int fd) {
    std::array<iovec, 3> parts = parts_of(kBytes);
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    return sendmsg(fd, &message, 0);
  });
  start_reading("MSG_WAITALL", [](int fd, std::string& got) { return recv(fd, got.data(), got.size(), MSG_WAITALL); });
  start_reading("recvmsg", [](int fd, std::string& got) {
    std::array<iovec, 3> parts = parts_of(got);
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    return recvmsg(fd, &message, MSG_WAITALL);
  });
}

void on_signal(int) {}

// `wait` says whether it was interrupted, which one signal at the end must do and nothing before.
void start_interrupted(const std::string& name, const std::function<bool()>& wait) {
  threads.emplace_back([=] {
    std::thread waiter([=] { expect(wait() && finished, name, "was not ended by its signal"); });
    await_finish();
    usleep(200'000);
    pthread_kill(waiter.native_handle(), SIGUSR1);
    waiter.join();
  });
}

void start_signalled() {
  std::signal(SIGUSR1, on_signal);
  struct sigaction action{};
  sigaction(SIGUSR1, nullptr, &action);
  expect(action.sa_handler == on_signal, "sigaction", "shows another handler");
  start_interrupted("poll", [] { return failed_with(poll(nullptr, 0, -1), EINTR); });
  start_interrupted("sleep", [] { return sleep(1000) > 800; });
  start_interrupted("write", [] {
    const ssize_t count = write(make_pipe()[1], kBytes.data(), kBytes.size());
    return count > 0 && count < std::ssize(kBytes);
  });
  threads.emplace_back([] {
    std::thread waiter([] { poll(nullptr, 0, -1); });
    await_finish();
    pthread_cancel(waiter.native_handle());
    waiter.join();
  });
}

// What is set up after the pauses must be on the job's time too.
void check_latecomers(const std::string& self) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  bool on_time = false;
  // A checkpoint that falls in it makes it early.
  for (int tries = 0; tries < 20 && !on_time; ++tries) {
    const long time = now() + 20 * kMillisecond;
    const itimerspec setting{.it_value = spec(time)};
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, nullptr);
    long count = 0;
    on_time = read(timer, &count, sizeof count) > 0 && now() >= time;
  }
  expect(on_time, "timerfd", "was early");

  const long before = now();
  long childs = 0;
  std::FILE* child = popen(("'" + self + "'").c_str(), "r");
  expect(std::fscanf(child, "%ld", &childs) == 1 && before <= childs && childs <= now(), "a child", "has another time");
  pclose(child);

  std::array<char, 120> ring{};
  expect(failed_with(syscall(SYS_io_uring_setup, 4, ring.data()), ENOSYS), "io_uring", "is allowed");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 1) return std::printf("%ld\n", now()) < 0;
  timeout = std::atol(argv[1]) * kMillisecond;
  const long lag = now(CLOCK_REALTIME) - now();
  // Each freeze stops and continues this child, which is no cause to interrupt its parent.
  const pid_t child = fork();
  while (child == 0) pause();
  std::signal(SIGCHLD, on_signal);
  std::signal(SIGCONT, on_signal);

  start_alarms();
  start_sleeps();
  start_descriptor_waits();
  start_waits_on(CLOCK_MONOTONIC);
  start_waits_on(CLOCK_REALTIME);
  start_other_waits();
  for (const clockid_t clock : {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME}) {
    watch_clock(clock);
  }
  start_transfers();
  start_signalled();
  usleep(100'000);
  std::puts("ready");
  std::fflush(stdout);

  while (access("finish", F_OK) != 0) expect(usleep(20'000) == 0, "main", "was interrupted");
  finished = true;
  for (std::thread& thread : threads) thread.join();
  check_latecomers(argv[0]);
  kill(child, SIGKILL);
  std::printf("paused %ld\n", (now(CLOCK_REALTIME) - now() - lag) / kMillisecond);
}
