#include "checkpoint/store/envelope.h"

#include <fmt/core.h>

#include <cstring>

#include "common/device/hash.h"

namespace reprise {
namespace {

constexpr std::string_view kMagic = "REPRISE\n";
constexpr size_t kHeadBytes = kMagic.size() + sizeof(uint64_t);
constexpr size_t kTailBytes = sizeof(msg::ChunkHash);

}  // namespace

Bytes seal(ByteView message, uint64_t format) {
  Bytes sealed(kHeadBytes + message.size() + kTailBytes);
  std::memcpy(sealed.data(), kMagic.data(), kMagic.size());
  std::memcpy(&sealed[kMagic.size()], &format, sizeof format);
  std::copy(message.begin(), message.end(), &sealed[kHeadBytes]);
  const ByteView covered = ByteView(sealed).first(sealed.size() - kTailBytes);
  const msg::ChunkHash checksum = digest_of(covered);
  std::memcpy(&sealed[covered.size()], &checksum, kTailBytes);
  return sealed;
}

Result<Unsealed> unseal(ByteView sealed) {
  if (sealed.size() < kHeadBytes + kTailBytes || !text_of(sealed).starts_with(kMagic)) {
    return Error{"damaged: its header is missing"};
  }
  const ByteView covered = sealed.first(sealed.size() - kTailBytes);
  const msg::ChunkHash checksum = digest_of(covered);
  if (std::memcmp(&checksum, &sealed[covered.size()], kTailBytes) != 0) {
    return Error{"damaged: it does not match its checksum"};
  }
  Unsealed unsealed{.message = covered.subspan(kHeadBytes)};
  std::memcpy(&unsealed.format, &sealed[kMagic.size()], sizeof unsealed.format);
  return unsealed;
}

Result<ByteView> Unsealed::readable() const {
  if (format <= kStoreFormat) return message;
  return Error{
      fmt::format("it has format {}, and this Reprise reads up to format {}", format, kStoreFormat),
      "use the newer Reprise that wrote it"};
}

}  // namespace reprise
