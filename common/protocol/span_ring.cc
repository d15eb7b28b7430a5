#include "common/protocol/span_ring.h"

#include <algorithm>
#include <cstring>

namespace reprise {
namespace {

struct Head {
  SpanRing::Record record;
  uint32_t size_bytes;
};

void put(SpanRing& ring, uint64_t& at, ByteView bytes) {
  const size_t start = at % SpanRing::kCapacityBytes;
  const size_t fits = std::min(bytes.size(), SpanRing::kCapacityBytes - start);
  std::copy_n(bytes.begin(), fits, &ring.bytes[start]);
  std::ranges::copy(bytes.subspan(fits), ring.bytes.begin());
  at += bytes.size();
}

void take(const SpanRing& ring, uint64_t& at, std::span<std::byte> bytes) {
  const size_t start = at % SpanRing::kCapacityBytes;
  const size_t fits = std::min(bytes.size(), SpanRing::kCapacityBytes - start);
  std::copy_n(&ring.bytes[start], fits, bytes.begin());
  std::ranges::copy_n(ring.bytes.begin(), bytes.size() - fits, bytes.subspan(fits).begin());
  at += bytes.size();
}

}  // namespace

bool SpanRing::write(Record record, ByteView first, ByteView second) {
  const Head head{record, static_cast<uint32_t>(first.size() + second.size())};
  uint64_t at = written_bytes.load(std::memory_order_relaxed);
  if (at + sizeof head + head.size_bytes > read_bytes.load() + kCapacityBytes) return false;
  put(*this, at, std::as_bytes(std::span(&head, 1)));
  put(*this, at, first);
  put(*this, at, second);
  written_bytes.store(at, std::memory_order_release);
  return true;
}

void SpanRing::read_all(FunctionRef<void(Record, ByteView)> visit) {
  const uint64_t end = written_bytes.load();
  std::array<std::byte, sizeof(uint64_t) + kMostNameBytes> body;
  // A stray store of the application's may have hit any of this.
  for (uint64_t at = read_bytes.load(); at < end && end - at <= kCapacityBytes;) {
    Head head{};
    take(*this, at, std::as_writable_bytes(std::span(&head, 1)));
    if (head.size_bytes > body.size()) break;
    take(*this, at, std::span(body).first(head.size_bytes));
    visit(head.record, std::span(body).first(head.size_bytes));
  }
  read_bytes.store(end);
}

uint64_t name_id(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  for (const unsigned char letter : text) hash = (hash ^ letter) * 0x100000001b3;
  return hash;
}

}  // namespace reprise
