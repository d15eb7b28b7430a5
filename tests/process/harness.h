// A scratch folder, and an application in it that a test talks to by lines.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "checkpoint/process/process_tree.h"

namespace reprise::test {

inline Deadline soon() { return Clock::now() + std::chrono::seconds(60); }

// A failure ends the test, with the error's text.
template <typename T>
auto must(Result<T>&& result) {
  if (!result) throw std::runtime_error(result.error().text());
  return result.take();
}

template <typename T>
std::string failure_of(const Result<T>& result) {
  return result ? "(no failure)" : result.error().text();
}

// A file that was built beside this program.
std::string beside_test(const std::string& name);
const Criu& criu();

class Application {
 public:
  explicit Application(const ProcessSpec& spec);
  // From an image, with new pipes.
  explicit Application(const std::string& image_dir);

  void tell(const std::string& line);
  std::string ask(const std::string& line);
  std::string answer();
  std::string output_line();
  ProcessEnd wait();
  // Whether every process has let go of its standard output, which they do only by dying.
  bool all_gone(Deadline deadline);

  ProcessTree* operator->() { return tree_.get(); }

 private:
  std::vector<InheritedPipe> far_ends();
  void close_far_ends();

  Pipe commands_ = must(make_pipe());
  Pipe answers_ = must(make_pipe());
  Pipe output_ = must(make_pipe());
  std::unique_ptr<ProcessTree> tree_;
};

class ScratchTest : public testing::Test {
 protected:
  ScratchTest();
  ~ScratchTest() override;

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }
  [[nodiscard]] ProcessSpec spec(std::vector<std::string> argv) const;
  [[nodiscard]] ProcessSpec subject() const { return spec({beside_test("process_subject")}); }
  // A shell that runs each line that it is told, and answers with the line's status.
  [[nodiscard]] ProcessSpec shell() const;

 private:
  std::string folder_;
};

}  // namespace reprise::test
