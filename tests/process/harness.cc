#include "tests/process/harness.h"

#include <unistd.h>

#include <filesystem>

#include "common/base/directory.h"
#include "common/base/files.h"

namespace reprise::test {
namespace {

std::string read_line(int fd) {
  std::string line;
  for (char next = 0; wait_readable(fd, soon()) && read(fd, &next, 1) == 1; line += next) {
    if (next == '\n') return line;
  }
  throw std::runtime_error("the application did not finish the line '" + line + "'");
}

}  // namespace

std::string beside_test(const std::string& name) {
  return std::filesystem::path(must(read_link("/proc/self/exe"))).parent_path() / name;
}

const Criu& criu() {
  static const Criu kCriu = must(Criu::locate());
  return kCriu;
}

Application::Application(const ProcessSpec& spec)
    : tree_(must(ProcessTree::start(spec, far_ends()))) {
  close_far_ends();
}

Application::Application(const std::string& image_dir)
    : tree_(must(ProcessTree::restore(criu(), image_dir, far_ends(), soon()))) {
  close_far_ends();
}

std::vector<InheritedPipe> Application::far_ends() {
  return {{1, output_.write_end.get()},
          {2, output_.write_end.get()},
          {1000, commands_.read_end.get()},
          {1001, answers_.write_end.get()}};
}

void Application::close_far_ends() {
  output_.write_end.reset();
  answers_.write_end.reset();
}

void Application::tell(const std::string& line) {
  must(write_all(commands_.write_end.get(), bytes_of(line + "\n")));
}

std::string Application::ask(const std::string& line) {
  tell(line);
  return answer();
}

std::string Application::answer() { return read_line(answers_.read_end.get()); }

std::string Application::output_line() { return read_line(output_.read_end.get()); }

ProcessEnd Application::wait() {
  EXPECT_TRUE(wait_readable(tree_->ended_fd(), soon()));
  return tree_->ended().value();
}

bool Application::all_gone(Deadline deadline) {
  for (char ignored = 0; wait_readable(output_.read_end.get(), deadline);) {
    if (read(output_.read_end.get(), &ignored, 1) == 0) return true;
  }
  return false;
}

ScratchTest::ScratchTest() : folder_(testing::TempDir() + "reprise-process-XXXXXX") {
  REPRISE_CHECK(mkdtemp(folder_.data()) != nullptr);
}

ScratchTest::~ScratchTest() { EXPECT_TRUE(remove_tree(folder_).ok()); }

ProcessSpec ScratchTest::spec(std::vector<std::string> argv) const {
  return {std::move(argv), {"PATH=/usr/bin:/bin"}, folder_};
}

ProcessSpec ScratchTest::shell() const {
  return spec({"bash", "--norc", "-c",
               "while read -r -u 1000 line; do eval \"$line\"; echo $? >&1001; done"});
}

}  // namespace reprise::test
