#include "interceptor/device/image_excerpt.h"

#include "common/base/image_format.h"

namespace reprise::interceptor {
namespace {

using namespace image_format;

void keep_relevant(std::vector<FatbinEntry>& entries, const msg::Summarize& request) {
  const auto ptx_target = static_cast<unsigned>(request.ptx_target);
  const bool has_source = std::ranges::any_of(entries, [&](const FatbinEntry& entry) {
    return !entry.is_cubin() && entry.header.arch == ptx_target;
  });
  std::erase_if(entries, [&](const FatbinEntry& entry) {
    const unsigned arch = entry.header.arch;
    if (has_source && arch == ptx_target) return false;
    if (!entry.is_cubin() || request.listing == msg::ListingChoice::kPtx) return true;
    const bool may_be_sibling =
        request.listing == msg::ListingChoice::kSass && has_source && arch > ptx_target;
    return !may_be_sibling && !cubin_runs_on(request.binary_target, arch, entry.suffix());
  });
}

}  // namespace

Result<Fd> excerpt_of(ByteView image, const msg::Summarize& request) {
  Fd file = REPRISE_TRY(make_memory_file("module", 0));
  std::optional<std::vector<FatbinEntry>> entries = entries_of(image);
  if (!entries) {
    REPRISE_TRY(write_all(file.get(), image));
    return file;
  }
  keep_relevant(*entries, request);
  FatbinHeader header{kFatbinMagic, kFatbinVersion, sizeof header, 0};
  for (const FatbinEntry& entry : *entries) header.payload_bytes += entry.bytes.size();
  REPRISE_TRY(write_all(file.get(), std::as_bytes(std::span(&header, 1))));
  for (const FatbinEntry& entry : *entries) REPRISE_TRY(write_all(file.get(), entry.bytes));
  return file;
}

}  // namespace reprise::interceptor
