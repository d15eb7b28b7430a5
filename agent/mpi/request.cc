#include "agent/mpi/request.h"

#include <cstring>

#include "common/base/result.h"

namespace reprise::mpi {

Request::Request(Storage bytes) : bytes_(std::move(bytes)) {
  REPRISE_CHECK(bytes_.size() >= sizeof call_);
  std::memcpy(&call_, bytes_.data(), sizeof call_);
  REPRISE_CHECK(offset_of(kSections) == bytes_.size());
}

std::span<std::byte> Request::section(Section section) {
  return bytes_.bytes().subspan(offset_of(section), call_.section_bytes[section]);
}

std::span<const int> Request::numbers(Section section) {
  const ByteView bytes = this->section(section);
  return {reinterpret_cast<const int*>(bytes.data()), bytes.size() / sizeof(int)};
}

size_t Request::offset_of(Section section) const {
  size_t offset = sizeof(Call);
  for (size_t i = 0; i < section; ++i) {
    offset += round_up(call_.section_bytes[i], kSectionAlignment);
  }
  return offset;
}

}  // namespace reprise::mpi
