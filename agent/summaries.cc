#include "agent/summaries.h"

#include <xxhash.h>

#include "common/base/mapping.h"

namespace reprise {

Bytes Summaries::summarize(const msg::Summarize& request, const Fd& image) {
  if (image) {
    const Result<Mapping> contents = Mapping::of(image.get());
    if (!contents) return KernelSummary::unknown(contents.error().text()).serialize();
    const ByteView bytes = contents->bytes();
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    const std::pair key(hash.low64, hash.high64);
    if (!by_hash_.contains(key)) by_hash_.emplace(key, Module{ModuleAnalysis::of(bytes)});
    named_[request.image] = &by_hash_.at(key);
  }
  const auto named = named_.find(request.image);
  if (named == named_.end()) {
    return KernelSummary::unknown("the kernel's module could not be read").serialize();
  }
  Module& module = *named->second;
  Bytes& summary = module.kernels[{request.kernel, request.ptx_target}];
  if (summary.empty()) {
    summary = module.analysis.summarize(request.kernel, request.ptx_target).serialize();
  }
  return summary;
}

}  // namespace reprise
