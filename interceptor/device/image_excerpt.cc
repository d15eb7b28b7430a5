#include "interceptor/device/image_excerpt.h"

#include "common/base/image_format.h"

namespace reprise::interceptor {
namespace {

using namespace image_format;

struct Entry {
  int arch;
  bool is_cubin;
  ByteView bytes;
};

// Nothing unless it is a sound fatbin.
std::optional<std::vector<Entry>> entries_of(ByteView image) {
  const auto fatbin = header_of<FatbinHeader>(image);
  if (!fatbin || fatbin->magic != kFatbinMagic) return std::nullopt;
  std::vector<Entry> entries;
  for (ByteView rest = image.subspan(fatbin->header_bytes, fatbin->payload_bytes); !rest.empty();
       rest = rest.subspan(entries.back().bytes.size())) {
    const auto header = header_of<EntryHeader>(rest);
    if (!header) return std::nullopt;
    entries.push_back({static_cast<int>(header->arch), header->kind == kCubinKind,
                       rest.first(header->header_bytes + header->payload_bytes)});
  }
  return entries;
}

void keep_relevant(std::vector<Entry>& entries, const msg::Summarize& request) {
  const bool has_source = std::ranges::any_of(entries, [&](const Entry& entry) {
    return !entry.is_cubin && entry.arch == request.ptx_target;
  });
  std::erase_if(entries, [&](const Entry& entry) {
    if (has_source && entry.arch == request.ptx_target) return false;
    if (!entry.is_cubin || request.listing == msg::ListingChoice::kPtx) return true;
    const bool may_run =
        entry.arch / 10 == request.binary_target / 10 && entry.arch <= request.binary_target;
    const bool may_be_sibling = request.listing == msg::ListingChoice::kSass && has_source &&
                                entry.arch > request.ptx_target;
    return !may_run && !may_be_sibling;
  });
}

}  // namespace

Result<Fd> excerpt_of(ByteView image, const msg::Summarize& request) {
  Fd file = REPRISE_TRY(make_memory_file("module", 0));
  std::optional<std::vector<Entry>> entries = entries_of(image);
  if (!entries) {
    REPRISE_TRY(write_all(file.get(), image));
    return file;
  }
  keep_relevant(*entries, request);
  FatbinHeader header{kFatbinMagic, 1, sizeof header, 0};
  for (const Entry& entry : *entries) header.payload_bytes += entry.bytes.size();
  REPRISE_TRY(write_all(file.get(), std::as_bytes(std::span(&header, 1))));
  for (const Entry& entry : *entries) REPRISE_TRY(write_all(file.get(), entry.bytes));
  return file;
}

}  // namespace reprise::interceptor
