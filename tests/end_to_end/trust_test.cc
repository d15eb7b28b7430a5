// What a job keeps from other users, and what it refuses to take from them.
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/files.h"
#include "common/protocol/rpc/coordinator_address.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

namespace fs = std::filesystem;

class Trust : public JobTest {
 protected:
  const Words command_ = {program("stepper"), "8"};
};

TEST_F(Trust, AJobsDirectoryIsPrivateWhateverTheMask) {
  const mode_t mask = umask(0);
  const Outcome outcome = run(2, {"--every", "2launches", "--local-dir", "job/nodes"}, command_);
  umask(mask);
  ASSERT_THAT(outcome, ExitedWith(0));
  std::vector<fs::path> folders{path("job"), fs::canonical(path("job/store/local"))};
  for (const fs::directory_entry& entry : fs::directory_iterator(path("job")))
    folders.push_back(entry);
  for (const fs::path& own : folders)
    EXPECT_EQ(fs::status(own).permissions() & ~fs::perms::owner_all, fs::perms::none) << own;
}

TEST_F(Trust, WhatOthersCanWriteIsRefusedUntilThatIsMended) {
  const Words options = {"--every",   "2launches", "--local-dir",
                         "job/nodes", "--inject",  "preempt:launch=5"};
  const Outcome first = run(1, options, command_);
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  for (const char* name : {"job", "job/store", "job/job.json", "job/store/local"}) {
    fs::permissions(path(name), fs::perms::others_write, fs::perm_options::add);
    EXPECT_THAT(run(1, options, command_), RefusedWith("chmod go-w"));
    if (name == std::string("job")) {
      EXPECT_THAT(verb("gc"), RefusedWith("chmod go-w"));
    }
    fs::permissions(path(name), fs::perms::others_write, fs::perm_options::remove);
  }
  expect_undisturbed(first.out + run(1, options, command_).out, 1, command_);
}

TEST_F(Trust, AnotherUsersDirectoryIsRefused) {
  // Root's own, or else one that root gives away.
  job_directory_ = geteuid() == 0 ? "theirs" : "/tmp";
  if (geteuid() == 0) {
    fs::create_directory(path("theirs"));
    ASSERT_EQ(chown(path("theirs").c_str(), 65534, 65534), 0);
  }
  EXPECT_THAT(run(1, {"--fresh"}, command_), RefusedWith("belongs to user"));
}

TEST_F(Trust, ConnectionsWithoutTheSecretAreClosedAndHoldNothingUp) {
  hold(3);
  Process job = start(2, {}, command_);
  ASSERT_TRUE(reaches(job, 3));
  const CoordinatorAddress address = read_coordinator_address(path("job")).take();
  const auto is_closed = [](const Fd& socket) {
    char byte = 0;
    return wait_readable(socket.get(), Clock::now() + patience()) &&
           ::read(socket.get(), &byte, 1) <= 0;
  };
  CoordinatorAddress wrong = address;
  wrong.secret.back() ^= 1;
  EXPECT_TRUE(is_closed(connect_to_coordinator(wrong).take()));
  std::vector<Fd> silent(300);
  wrong.secret.clear();
  for (Fd& socket : silent) socket = connect_to_coordinator(wrong).take();
  EXPECT_THAT(verb("checkpoint"), ExitedWith(0));
  EXPECT_TRUE(is_closed(silent.front()));

  for (const Descendant& process : descendants()) {
    for (const char* part : {"/cmdline", "/environ"}) {
      const Result<std::string> text = read_file("/proc/" + std::to_string(process.pid) + part);
      EXPECT_THAT(text ? *text : "", Not(HasSubstr(address.secret)));
    }
  }
  let_go(3);
  const Outcome outcome = job.wait();
  expect_undisturbed(outcome.out, 2, command_);
  EXPECT_THAT(outcome.err + read("job/events.jsonl"), Not(HasSubstr(address.secret)));
}

}  // namespace
}  // namespace reprise::end_to_end
