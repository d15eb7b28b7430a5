#include "tests/end_to_end/process.h"

#include <fcntl.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <sstream>
#include <thread>

#include "common/base/files.h"

namespace reprise::end_to_end {
namespace {

constexpr uid_t kNobody = 65534;

std::vector<char*> pointers(const Words& words) {
  std::vector<char*> result;
  for (const std::string& word : words) result.push_back(const_cast<char*>(word.c_str()));
  result.push_back(nullptr);
  return result;
}

Fd capture_file() {
  Fd file = make_memory_file("output", 0).take();
  REPRISE_CHECK(fcntl(file.get(), F_SETFL, O_APPEND) == 0);
  return file;
}

std::string captured(const Fd& file) {
  std::string text(size_of(file.get()).take(), '\0');
  REPRISE_CHECK(read_exactly_at(file.get(), std::as_writable_bytes(std::span(text)), 0).ok());
  return text;
}

}  // namespace

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Process::Process(const Words& command, const Surroundings& surroundings)
    : out_(capture_file()), err_(capture_file()) {
  REPRISE_CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  Words environment = surroundings.environment + Words{"PATH=/usr/local/bin:/usr/bin:/bin"};
  for (const std::string name : {"LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "NCCL_DEBUG",
                                 "NCCL_DEBUG_FILE", "REPRISE_CRIU", "XDG_CACHE_HOME"}) {
    if (const char* value = std::getenv(name.c_str())) environment.push_back(name + "=" + value);
  }
  pid_ = fork();
  REPRISE_CHECK(pid_ >= 0);
  if (pid_ > 0) return;

  REPRISE_CHECK(dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0);
  REPRISE_CHECK(dup2(out_.get(), STDOUT_FILENO) >= 0 && dup2(err_.get(), STDERR_FILENO) >= 0);
  if (surroundings.unprivileged && geteuid() == 0) {
    REPRISE_CHECK(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0);
  }
  REPRISE_CHECK(chdir(surroundings.directory.c_str()) == 0);
  execve(command[0].c_str(), pointers(command).data(), pointers(environment).data());
  perror(command[0].c_str());
  _exit(127);
}

std::string Process::out() const { return captured(out_); }

std::string Process::err() const { return captured(err_); }

bool Process::ended() const {
  siginfo_t info{};
  return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

bool Process::says(const std::string& words) const {
  const auto said = [&] { return err().find(words) != std::string::npos; };
  return eventually([&] { return said() || ended(); }) && said();
}

Outcome Process::wait() {
  if (!eventually([&] { return ended(); })) {
    ADD_FAILURE() << "the command did not end:\n" << err();
    kill_descendants();
  }
  int status = 0;
  REPRISE_CHECK(waitpid(pid_, &status, 0) == pid_);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out(), err()};
}

std::vector<Descendant> descendants() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    if (pid == 0) continue;
    const Result<std::string> stat = read_file(entry.path() / "stat");
    if (!stat || stat->empty()) continue;
    char state = 0;
    pid_t parent = 0;
    std::istringstream(stat->substr(stat->rfind(')') + 1)) >> state >> parent;
    if (state != 'Z') children.emplace(parent, pid);
  }
  std::vector<Descendant> found{{getpid()}};
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [first, last] = children.equal_range(found[i].pid);
    for (auto child = first; child != last; ++child) {
      std::error_code gone;
      const std::string link = "/proc/" + std::to_string(child->second) + "/exe";
      found.push_back({child->second, child->first, std::filesystem::read_symlink(link, gone)});
    }
  }
  found.erase(found.begin());
  return found;
}

std::vector<pid_t> running(const std::string& name) {
  std::vector<pid_t> found;
  for (const Descendant& process : descendants()) {
    if (std::filesystem::path(process.program).filename().string().starts_with(name))
      found.push_back(process.pid);
  }
  return found;
}

bool signal_first(const std::string& name, int signal) {
  const std::vector<pid_t> found = running(name);
  return !found.empty() && kill(found.front(), signal) == 0;
}

void kill_descendants() {
  EXPECT_TRUE(eventually([] {
    const std::vector<Descendant> all = descendants();
    for (const int signal : {SIGSTOP, SIGKILL}) {
      for (const Descendant& process : all) kill(process.pid, signal);
    }
    return all.empty();
  }));
}

std::chrono::seconds patience() {
  const char* seconds = std::getenv("REPRISE_TEST_SECONDS");
  return std::chrono::seconds(seconds == nullptr ? 120 : std::atoi(seconds));
}

bool eventually(const std::function<bool()>& condition, std::chrono::seconds limit) {
  const Deadline deadline = Clock::now() + limit;
  while (!condition()) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

}  // namespace reprise::end_to_end
