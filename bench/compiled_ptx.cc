#include "bench/compiled_ptx.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>

#include "analysis/binary/ptx.h"
#include "common/base/fd.h"
#include "common/base/files.h"
#include "common/base/spawn.h"

namespace reprise::bench {
namespace {

constexpr const char* kPtxas = REPRISE_PTXAS;
constexpr const char* kCachingDisassembler = REPRISE_SOURCE_DIR "/bench/cached_nvdisasm.sh";
constexpr unsigned kOldestArch = 75;
constexpr unsigned kHighestLevel = 3;

bool parse_number(std::string_view text, unsigned& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end();
}

std::string cubin_path(const std::string& folder, ByteView key) {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return fmt::format("{}/{:016x}{:016x}.cubin", folder, hash.high64, hash.low64);
}

Bytes copy_of(std::string_view text) { return {bytes_of(text).begin(), bytes_of(text).end()}; }

Result<std::string> contents_of(const Fd& file) {
  return read_file(fmt::format("/proc/self/fd/{}", file.get()));
}

Result<Toolchain::Output> run_ptxas(std::vector<std::string> words, std::string_view ptx) {
  const Fd input = REPRISE_TRY(make_memory_file("ptx", 0));
  REPRISE_TRY(write_all(input.get(), bytes_of(ptx)));
  const Fd output = REPRISE_TRY(make_memory_file("cubin", 0));
  const Fd complaints = REPRISE_TRY(make_memory_file("ptxas", 0));
  words.insert(words.end(), {"-o", "/proc/self/fd/1", "/proc/self/fd/0"});
  const Result<pid_t> child = spawn(words, {input.get(), output.get(), complaints.get()});
  if (!child) return child.error().within(kPtxas);
  int status = -1;
  while (waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return Toolchain::Output{copy_of(REPRISE_TRY(contents_of(output)))};
  std::string said = REPRISE_TRY(contents_of(complaints));
  said.resize(std::min(said.find('\n'), said.size()));
  if (const size_t at = said.find(": "); at != std::string::npos) said.erase(0, at + 2);
  return Toolchain::Output{{}, said.empty() ? fmt::format("wait status {}", status) : said};
}

Result<binary::Disassembler> caching(const binary::Disassembler& real, const std::string& cache) {
  REPRISE_TRY(make_directories(cache));
  setenv("CACHED_NVDISASM", real.path().c_str(), 1);
  setenv("CACHED_LISTINGS", cache.c_str(), 1);
  setenv("REPRISE_NVDISASM", kCachingDisassembler, 1);
  Result<binary::Disassembler> wrapped = binary::Disassembler::find();
  setenv("REPRISE_NVDISASM", real.path().c_str(), 1);
  return wrapped;
}

void retarget(std::string& ptx, unsigned from, unsigned to) {
  const std::string old = fmt::format(".target sm_{}", from);
  const size_t at = ptx.find(old);
  if (at != std::string::npos) ptx.replace(at, old.size(), fmt::format(".target sm_{}", to));
}

}  // namespace

Result<Target> Target::parse(std::string_view arch, std::string_view level) {
  Target target;
  if (!parse_number(arch, target.arch) || target.arch < kOldestArch)
    return Error{fmt::format("'{}' is not an architecture", arch), "give 80, 90 or 100"};
  if (!parse_number(level, target.level) || target.level > kHighestLevel)
    return Error{fmt::format("'{}' is not a level of optimisation", level), "give 0, 1, 2 or 3"};
  return target;
}

std::string Target::name() const { return fmt::format("sm_{} -O{}", arch, level); }

Result<Toolchain> Toolchain::find(const std::string& cache) {
  struct stat ptxas{};
  if (stat(kPtxas, &ptxas) != 0) return errno_error(kPtxas, "run deploy/setup.sh, and build again");
  binary::Disassembler disassembler = REPRISE_TRY(binary::Disassembler::find());
  if (!cache.empty()) disassembler = REPRISE_TRY(caching(disassembler, cache));
  return Toolchain(cache, fmt::format("{} {}", ptxas.st_size, ptxas.st_mtime),
                   std::move(disassembler));
}

Result<Toolchain::Output> Toolchain::assemble(std::string_view ptx, Target target,
                                              const std::vector<std::string>& kernels) const {
  const std::vector<std::string> words{
      kPtxas, "--disable-warnings", fmt::format("-arch=sm_{}", target.arch),
      fmt::format("-O{}", target.level), fmt::format("--entry={}", fmt::join(kernels, ","))};
  if (cache_.empty()) return run_ptxas(words, ptx);
  const std::string path =
      cubin_path(cache_, bytes_of(fmt::format("{} {}\n{}", version_, fmt::join(words, " "), ptx)));
  if (const Result<std::string> known = read_file(path)) return Output{copy_of(*known)};
  Output output = REPRISE_TRY(run_ptxas(words, ptx));
  if (output.rejection.empty()) REPRISE_TRY(publish_file(path, output.cubin));
  return output;
}

Result<std::string> Toolchain::keep(ByteView cubin) const {
  const char* temporary = std::getenv("TMPDIR");
  std::string path = cubin_path(!cache_.empty()        ? cache_
                                : temporary != nullptr ? temporary
                                                       : "/tmp",
                                cubin);
  REPRISE_TRY(publish_file(path, cubin));
  return path;
}

Bytes CompiledKernel::repack(ByteView arguments) const {
  Bytes packed;
  for (const auto& [ptx_offset, in_cubin] : parameters) {
    if (ptx_offset + in_cubin.size_bytes > arguments.size()) break;
    packed.resize(std::max<size_t>(packed.size(), size_t{in_cubin.offset} + in_cubin.size_bytes));
    std::ranges::copy(arguments.subspan(ptx_offset, in_cubin.size_bytes),
                      packed.begin() + in_cubin.offset);
  }
  return packed;
}

Result<CompiledModule> CompiledModule::of(const Toolchain& tools, std::string ptx, Target target,
                                          const std::vector<std::string>& kernels) {
  CompiledModule module;
  const ptx::Module parsed = REPRISE_TRY(ptx::parse(ptx));
  for (const ptx::Function& function : parsed.functions) {
    module.ptx_offsets_[function.name] = ptx::pack(function.params).offsets;
  }
  if (parsed.arch > target.arch) retarget(ptx, parsed.arch, target.arch);
  module.output_ = REPRISE_TRY(tools.assemble(ptx, target, kernels));
  if (!module.rejection().empty()) return module;
  CubinAnalysis& analysis = module.analysis_.emplace(
      REPRISE_TRY(CubinAnalysis::of(module.output_.cubin, tools.disassembler())));
  std::vector<const binary::Cubin::Kernel*> wanted;
  wanted.reserve(kernels.size());
  for (const std::string& name : kernels) wanted.push_back(REPRISE_TRY(module.find(name)));
  REPRISE_TRY(analysis.read_ahead(wanted));
  return module;
}

Result<const binary::Cubin::Kernel*> CompiledModule::find(const std::string& kernel) const {
  if (analysis_) {
    for (const binary::Cubin::Kernel& each : analysis_->cubin().kernels) {
      if (each.name == kernel) return &each;
    }
  }
  return Error{"ptxas made no kernel " + kernel};
}

Result<CompiledKernel> CompiledModule::summarize(const std::string& kernel) {
  const binary::Cubin::Kernel& found = *REPRISE_TRY(find(kernel));
  const std::vector<uint64_t>& offsets = ptx_offsets_[kernel];
  if (!analysis_ || offsets.size() != found.parameters.size())
    return Error{"the cubin and the PTX differ in the parameters of " + kernel};
  CompiledKernel compiled{REPRISE_TRY(analysis_->summarize(found)), found.symbol};
  for (size_t i = 0; i < offsets.size(); ++i) {
    compiled.parameters.push_back({offsets[i], found.parameters[i]});
  }
  return compiled;
}

}  // namespace reprise::bench
