// Threads that leave signals to the main one.
#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace reprise {

template <typename Body>
[[nodiscard]] std::thread thread_without_signals(Body body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(body));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace reprise
