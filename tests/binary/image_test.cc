#include <gtest/gtest.h>

#include "analysis/binary/elf.h"
#include "analysis/binary/fatbin.h"
#include "analysis/binary/ptx.h"
#include "common/base/files.h"
#include "common/base/image_format.h"

namespace reprise::binary {
namespace {

std::string built(const std::string& name) { return REPRISE_BUILD_DIR "/tests/binary/" + name; }

Bytes fatbin_with_ptx(const std::string& program) {
  const std::string file = read_file(built(program)).take();
  for (const ByteView fatbin : module_images(bytes_of(file)).take()) {
    if (!ptx_entries(fatbin)->empty()) return {fatbin.begin(), fatbin.end()};
  }
  return {};
}

Result<std::string> first_text(ByteView image) {
  const std::vector<PtxEntry> entries = REPRISE_TRY(ptx_entries(image));
  if (entries.empty()) return Error{"no PTX"};
  return ptx_text(entries[0]);
}

TEST(Fatbin, GivesThePtxHoweverItIsStored) {
  for (const auto& [program, arch, compression] :
       {std::tuple("binary_zstd", 75U, Compression::kZstd),
        std::tuple("binary_lz4", 80U, Compression::kLz4),
        std::tuple("binary_static", 90U, Compression::kNone)}) {
    const Bytes fatbin = fatbin_with_ptx(program);
    const std::vector<PtxEntry> entries = ptx_entries(fatbin).take();
    ASSERT_EQ(entries.size(), 1) << program;
    EXPECT_EQ(entries[0].arch, arch);
    EXPECT_EQ(entries[0].compression, compression);
    const ptx::Module module = ptx::parse(*ptx_text(entries[0])).take();
    EXPECT_EQ(module.arch, arch);
    EXPECT_NE(module.find_function("scale"), nullptr);
  }
}

TEST(Fatbin, FindsTheImageBehindAPointer) {
  const Bytes fatbin = fatbin_with_ptx("binary_zstd");
  const struct {
    uint32_t magic;
    uint32_t version;
    const void* data;
  } wrapper{0x466243b1, 1, fatbin.data()};
  EXPECT_EQ(image_at(fatbin.data())->size(), fatbin.size());
  EXPECT_EQ(image_at(&wrapper)->data(), fatbin.data());
  const char* text = ".version 8.0\n.target sm_86\n";
  EXPECT_EQ(*first_text(*image_at(text)), text);
  EXPECT_FALSE(image_at(nullptr));
  EXPECT_FALSE(ptx_entries(*image_at("no")));
}

TEST(Fatbin, ChoosesTheNewestEntryThatTheDeviceCanRun) {
  const std::vector<PtxEntry> entries = {{.arch = 80}, {.arch = 120}, {.arch = 75}};
  EXPECT_EQ(best_entry(entries, 90), entries.data());
  EXPECT_EQ(best_entry(entries, 70), nullptr);
}

TEST(Fatbin, ACubinRunsOnLaterGpusOfItsMajorVersionUnlessItIsForOne) {
  using image_format::cubin_runs_on;
  EXPECT_TRUE(cubin_runs_on(86, 80, '\0'));
  EXPECT_FALSE(cubin_runs_on(80, 86, '\0'));
  EXPECT_FALSE(cubin_runs_on(90, 86, '\0'));
  EXPECT_TRUE(cubin_runs_on(103, 100, 'f'));
  EXPECT_TRUE(cubin_runs_on(100, 100, 'a'));
  EXPECT_FALSE(cubin_runs_on(103, 100, 'a'));
}

TEST(Fatbin, DamageIsAnError) {
  for (const char* program : {"binary_zstd", "binary_lz4"}) {
    const Bytes fatbin = fatbin_with_ptx(program);
    size_t noticed = 0;
    for (size_t at = 0; at < fatbin.size(); ++at) {
      EXPECT_FALSE(first_text(Bytes(fatbin.begin(), fatbin.begin() + at))) << at;
      Bytes damaged = fatbin;
      damaged[at] ^= std::byte{0x80};
      noticed += !first_text(damaged);
    }
    EXPECT_GT(noticed, 32);  // Many bytes, such as those of a cubin, are never looked at.
  }
}

TEST(Elf, TellsAStaticRuntimeFromASharedOne) {
  EXPECT_TRUE(*has_static_cuda_runtime(built("binary_static")));
  EXPECT_FALSE(*has_static_cuda_runtime(built("binary_zstd")));
  EXPECT_FALSE(*has_static_cuda_runtime("/bin/sh"));
}

TEST(Elf, OtherFilesAreErrorsThatNameThem) {
  const std::string cut = built("cut_short");
  const std::string source = REPRISE_SOURCE_DIR "/tests/binary/program.cu";
  ASSERT_TRUE(publish_file(cut, bytes_of(read_file(built("binary_zstd"))->substr(0, 5000))));
  EXPECT_TRUE(is_elf_file(cut));
  EXPECT_FALSE(is_elf_file(source));
  for (const std::string& path : {cut, source, built("missing"), built("")}) {
    const Result<bool> is_static = has_static_cuda_runtime(path);
    ASSERT_FALSE(is_static) << path;
    EXPECT_NE(is_static.error().cause.find(path), std::string::npos);
  }
}

}  // namespace
}  // namespace reprise::binary
