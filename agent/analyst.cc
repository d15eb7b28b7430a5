#include "agent/analyst.h"

#include <fmt/core.h>

#include "common/base/mapping.h"

namespace reprise {
namespace {

// After this, a rank disassembles a kernel itself, though another has claimed it.
constexpr std::chrono::seconds kClaimLimit{10};

ModuleAnalysis::Loaded loaded_as(const msg::Summarize& request) {
  ModuleAnalysis::Loaded loaded{
      .code = {static_cast<unsigned>(request.ptx_target),
               static_cast<unsigned>(request.binary_target), request.prefers_ptx},
      .takes_sibling = request.listing == msg::ListingChoice::kSass};
  for (const msg::KernelParameter& parameter : request.parameters)
    loaded.parameters.push_back({parameter.offset, parameter.size_bytes});
  return loaded;
}

std::string key_text(const ModuleAnalysis::Loaded& loaded,
                     const binary::Disassembler& disassembler) {
  std::string text = fmt::format("{} {} {} {}", disassembler.version(), loaded.code.binary_target,
                                 loaded.code.prefers_ptx, loaded.takes_sibling);
  for (const auto& [offset, size_bytes] : loaded.parameters)
    text += fmt::format(" {}+{}", offset, size_bytes);
  return text;
}

}  // namespace

KernelSummary Analyst::summarize(const msg::Summarize& request, const Fd& image) try {
  if (image) name_image(request.image, image);
  const auto named = named_.find(request.image);
  if (named == named_.end()) return KernelSummary::unknown("the kernel's module could not be read");
  if (request.listing == msg::ListingChoice::kPtx) return from_ptx(named->second, request);
  if (request.listing == msg::ListingChoice::kSass) return from_sass(named->second, request);
  return from_either(named->second, request);
} catch (const std::bad_alloc&) {
  return KernelSummary::unknown("its analysis ran out of memory");
}

void Analyst::name_image(uint64_t id, const Fd& image) {
  named_.erase(id);
  const Result<Mapping> contents = Mapping::of(image.get());
  if (!contents) return;
  const ContentHash hash = content_hash(contents->bytes());
  if (!modules_.contains(hash)) modules_.emplace(hash, ModuleAnalysis::of(contents->bytes()));
  named_[id] = hash;
}

KernelSummary Analyst::from_either(const ContentHash& image, const msg::Summarize& request) {
  if (!modules_.at(image).may_have_cubin(loaded_as(request))) return from_ptx(image, request);
  KernelSummary sass = from_sass(image, request);
  const bool is_understood = sass.unknown_reason.empty();
  if (is_understood && sass.arithmetic.known) return sass;

  KernelSummary ptx = from_ptx(image, request);
  const bool has_ptx = ptx.atomics != KernelSummary::Atomics::kUnseen;
  if (!has_ptx) return sass;
  if (!is_understood) {
    if (!ptx.unknown_reason.empty())
      ptx.unknown_reason += "; as for its SASS, " + sass.unknown_reason;
    return ptx;
  }
  sass.arithmetic = std::move(ptx.arithmetic);
  return sass;
}

KernelSummary Analyst::from_ptx(const ContentHash& image, const msg::Summarize& request) {
  return find_or_make({image, request.kernel, request.ptx_target}, [&]() -> Result<KernelSummary> {
    return modules_.at(image).summarize(request.kernel, request.ptx_target);
  });
}

KernelSummary Analyst::from_sass(const ContentHash& image, const msg::Summarize& request) {
  if (!disassembler_) {
    Result<binary::Disassembler> found = binary::Disassembler::find();
    if (!found) return KernelSummary::unknown(found.error().text());
    disassembler_ = found.take();
  }
  const binary::Disassembler& disassembler = *disassembler_;
  const ModuleAnalysis::Loaded loaded = loaded_as(request);
  return find_or_make(
      {image, request.kernel, request.ptx_target, key_text(loaded, disassembler)},
      [&] { return modules_.at(image).summarize_sass(request.kernel, loaded, disassembler); });
}

KernelSummary Analyst::find_or_make(const SummaryCache::Key& key,
                                    FunctionRef<Result<KernelSummary>()> make) {
  if (const auto known = summaries_.find(key); known != summaries_.end()) return known->second;
  // PTX is analysed too quickly to wait for.
  const Fd claim = key.sass.empty() ? Fd() : cache_.claim(key, Clock::now() + kClaimLimit);
  if (const std::optional<Bytes> kept = cache_.find(key)) {
    if (Result<KernelSummary> parsed = KernelSummary::parse(*kept))
      return summaries_[key] = parsed.take();
  }
  Result<KernelSummary> made = make();
  if (!made) return KernelSummary::unknown(made.error().text());
  cache_.keep(key, made->serialize());
  return summaries_[key] = made.take();
}

}  // namespace reprise
