// Programs that nvcc built against NVIDIA's libraries, run on ours.

#include <gmock/gmock.h>

#include <cstdio>
#include <sstream>
#include <string>

#include "common/base/fd.h"

namespace reprise::cpu_test {
namespace {

constexpr const char* kSearched = "LD_LIBRARY_PATH='" CPU_DEVICE_DIR "' ";
constexpr const char* kPreloaded =
    "LD_PRELOAD='libcuda.so.1 libcudart.so.13 libnccl.so.2' LD_LIBRARY_PATH='" CPU_DEVICE_DIR "' ";

std::string output_of(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "r");
  const Result<std::string> output = read_to_end(fileno(pipe));
  EXPECT_EQ(pclose(pipe), 0) << command;
  return output ? *output : output.error().text();
}

TEST(Programs, UseTheRuntimeWithEitherDefaultStream) {
  for (const char* name : {"runtime_calls", "runtime_calls_per_thread"}) {
    EXPECT_EQ(
        output_of(std::string(kSearched) + "'" REPRISE_BUILD_DIR "'/tests/cpu_device/" + name),
        "kernel says 7\ndone\n");
  }
}

TEST(Programs, NarrowTypesHaveTheBitsOfTheirHostTwins) {
  EXPECT_EQ(
      output_of(std::string(kSearched) + "'" REPRISE_BUILD_DIR "'/tests/cpu_device/narrow_types"),
      "done\n");
}

TEST(Programs, PreloadingStartsNoThreadAndOpensNothing) {
  const std::string count = "sh -c 'set -- /proc/$$/task/* /proc/$$/fd/*; echo $#'";
  EXPECT_EQ(output_of(kPreloaded + count), output_of(count));
}

TEST(Programs, TheRuntimeAndNcclImportNoDriverSymbol) {
  const std::string imports =
      output_of("cd '" CPU_DEVICE_DIR "' && nm -Du libcudart.so.13 libnccl.so.2");
  EXPECT_THAT(imports, testing::HasSubstr("dlsym"));
  EXPECT_THAT(imports, testing::Not(testing::ContainsRegex(" cu[A-Z]")));
}

// Preloaded by path, as `run` does.
std::string output_of_module(const std::string& name) {
  return output_of("cd '" REPRISE_BUILD_DIR "/tests/cpu_device/framework' && d='" CPU_DEVICE_DIR
                   "' && REPRISE_CPU_DEVICES=1 "
                   "LD_PRELOAD=$d/libcudart.so.13:$d/libnccl.so.2:$d/libcuda.so.1 " +
                   std::string(kSearched) + "./interpreter ./lib" + name + ".so");
}

TEST(Programs, AModuleMayBringALaterNccl) {
  EXPECT_EQ(output_of_module("plain_module"), "cudaSuccess, 1 devices, 7\n");
}

TEST(Programs, AFrameworkOnCublasIsShownNoDevice) {
  EXPECT_EQ(output_of_module("cublas_module"), "cudaErrorNoDevice, 0 devices, 7\n");
}

std::vector<double> losses_in(const std::string& output) {
  std::vector<double> losses;
  std::istringstream words(output);
  for (std::string word; words >> word;) {
    if (word == "loss") words >> losses.emplace_back();
  }
  return losses;
}

class Training : public testing::TestWithParam<int> {};

TEST_P(Training, LowersTheLossAndRepeatsExactly) {
  const std::string command = MPIRUN " --allow-run-as-root --oversubscribe -n " +
                              std::to_string(GetParam()) +
                              " '" REPRISE_BUILD_DIR "/examples/train/train' --steps 40";
  const std::string output = output_of(kSearched + command);
  const std::vector<double> losses = losses_in(output);
  ASSERT_EQ(losses.size(), 5) << output;
  EXPECT_LT(losses.back(), losses.front() / 2);
  EXPECT_THAT(output, testing::HasSubstr("weights checksum "));
  EXPECT_EQ(output_of("REPRISE_CPU_DEVICES=4 " + (kPreloaded + command)), output);
}

INSTANTIATE_TEST_SUITE_P(Ranks, Training, testing::Values(1, 4));

}  // namespace
}  // namespace reprise::cpu_test
