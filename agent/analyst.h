// Makes the summary that a request asks for: from the cubin that runs, from PTX, or from whichever
// is understood. What it has made, it finds again here or in the cache, unless the disassembler was
// missing or failed. For one thread, on which it may wait for the disassembler and for other ranks.
#pragma once

#include <map>
#include <optional>

#include "agent/summary_cache.h"
#include "analysis/summary/module_analysis.h"
#include "common/base/function_ref.h"
#include "common/protocol/rank.h"

namespace reprise {

class Analyst {
 public:
  explicit Analyst(SummaryCache cache) : cache_(std::move(cache)) {}

  // `image` is empty if an earlier request has given it.
  [[nodiscard]] KernelSummary summarize(const msg::Summarize& request, const Fd& image);
  // The requests that follow number their images anew.
  void forget_names() { named_.clear(); }

 private:
  void name_image(uint64_t id, const Fd& image);
  KernelSummary from_either(const ContentHash& image, const msg::Summarize& request);
  KernelSummary from_ptx(const ContentHash& image, const msg::Summarize& request);
  KernelSummary from_sass(const ContentHash& image, const msg::Summarize& request);
  KernelSummary find_or_make(const SummaryCache::Key& key,
                             FunctionRef<Result<KernelSummary>()> make);

  const SummaryCache cache_;
  std::optional<binary::Disassembler> disassembler_;
  std::map<uint64_t, ContentHash> named_;
  std::map<ContentHash, ModuleAnalysis> modules_;
  std::map<SummaryCache::Key, KernelSummary> summaries_;
};

}  // namespace reprise
