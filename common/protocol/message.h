// What every struct generated from a schema has in common: it is a plain value, `encode` turns it
// into a Cap'n Proto message, and `decode` reads one, refusing bytes that are damaged.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::msg {

template <typename T>
Result<T> decode(ByteView bytes);

template <typename... Kinds>
bool is_one_of(const auto& body) {
  return (std::holds_alternative<Kinds>(body) || ...);
}

}  // namespace reprise::msg
