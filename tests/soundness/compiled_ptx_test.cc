// The way from PTX to a summary of its machine code, with the real ptxas and nvdisasm.
#include "bench/compiled_ptx.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <map>

namespace reprise::bench {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPtx = R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry fill(.param .u8 flag, .param .align 64 .b8 wide[64]) {
  .reg .b64 %to;
  ld.param.u64 %to, [wide];
  st.global.u32 [%to], 1;
  ret;
}
)";

CompiledModule compile(const std::string& ptx, Target target, const std::string& cache = {}) {
  const Result<Toolchain> tools = Toolchain::find(cache);
  if (!tools) throw std::runtime_error(tools.error().text());
  Result<CompiledModule> module = CompiledModule::of(*tools, ptx, target, {"fill"});
  if (!module) throw std::runtime_error(module.error().text());
  return module.take();
}

TEST(CompiledPtx, ArgumentsMoveToWhereTheCubinHasThem) {
  Bytes arguments(128);
  arguments[0] = std::byte{1};
  arguments[64] = std::byte{2};
  for (const unsigned arch : {80, 90, 100}) {
    CompiledModule module = compile(kPtx, {arch});
    const Result<CompiledKernel> kernel = module.summarize("fill");
    ASSERT_TRUE(kernel.ok()) << kernel.error().text();
    const binary::Cubin::Kernel in_cubin = binary::Cubin::parse(module.cubin())->kernels.at(0);
    const Bytes packed = kernel->repack(arguments);
    EXPECT_EQ(packed.at(in_cubin.parameters.at(0).offset), std::byte{1});
    EXPECT_EQ(packed.at(in_cubin.parameters.at(1).offset), std::byte{2});
    EXPECT_EQ(packed.size(), in_cubin.parameters[1].offset + 64);
  }
}

TEST(CompiledPtx, ARejectionSaysWhy) {
  std::string ptx = kPtx;
  ptx.replace(ptx.find("st.global"), 2, "sx");
  CompiledModule module = compile(ptx, {});
  EXPECT_THAT(module.rejection(), testing::HasSubstr("sx"));
  EXPECT_FALSE(module.summarize("fill").ok());
}

TEST(CompiledPtx, TheCacheIsWrittenOnceForEachTarget) {
  std::string cache = testing::TempDir() + "cubins.XXXXXX";
  ASSERT_NE(mkdtemp(cache.data()), nullptr);
  const auto files_after = [&](Target target) {
    EXPECT_TRUE(compile(kPtx, target, cache).summarize("fill").ok());
    std::map<fs::path, fs::file_time_type> files;
    for (const auto& file : fs::directory_iterator(cache)) files[file] = file.last_write_time();
    return files;
  };
  const auto first = files_after({90, 3});
  EXPECT_EQ(first.size(), 2U);  // A cubin and a listing.
  EXPECT_TRUE(files_after({90, 3}) == first);
  EXPECT_EQ(files_after({90, 0}).size(), 4U);
  fs::remove_all(cache);
}

}  // namespace
}  // namespace reprise::bench
