// The field conversions that generated codecs are made of. Only generated code includes this.
#pragma once

#include <capnp/message.h>
#include <capnp/serialize.h>
#include <kj/debug.h>

#include <cstring>
#include <type_traits>

#include "common/protocol/message.h"

namespace reprise::msg {

template <typename T>
constexpr bool kIsScalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <typename T>
constexpr bool kIsBlob = std::is_same_v<T, std::string> || std::is_same_v<T, Bytes>;
template <typename T>
constexpr bool kIsList = !kIsBlob<T> && requires(T list) { list.resize(0); };

inline capnp::Text::Reader blob(const std::string& text) { return {text.c_str(), text.size()}; }
inline capnp::Data::Reader blob(const Bytes& bytes) {
  return {reinterpret_cast<const capnp::byte*>(bytes.data()), bytes.size()};
}

template <typename T, typename List>
void put_list(const std::vector<T>& values, List out) {
  for (unsigned i = 0; i < values.size(); ++i) {
    if constexpr (kIsScalar<T>) {
      out.set(i, static_cast<decltype(out[i])>(values[i]));
    } else if constexpr (kIsBlob<T>) {
      out.set(i, blob(values[i]));
    } else {
      to_wire(values[i], out[i]);
    }
  }
}

#define REPRISE_PUT(builder, Field, field)                            \
  [](auto out, const auto& value) {                                   \
    using T = std::remove_cvref_t<decltype(value)>;                   \
    if constexpr (kIsScalar<T>) {                                     \
      out.set##Field(static_cast<decltype(out.get##Field())>(value)); \
    } else if constexpr (kIsBlob<T>) {                                \
      out.set##Field(blob(value));                                    \
    } else if constexpr (kIsList<T>) {                                \
      put_list(value, out.init##Field(value.size()));                 \
    } else {                                                          \
      to_wire(value, out.init##Field());                              \
    }                                                                 \
  }(builder, field)

template <typename Reader, typename T>
void get(Reader in, T& value) {
  if constexpr (kIsScalar<T>) {
    value = static_cast<T>(in);
  } else if constexpr (kIsBlob<T>) {
    const auto* start = reinterpret_cast<const typename T::value_type*>(in.begin());
    value.assign(start, start + in.size());
  } else if constexpr (kIsList<T>) {
    value.resize(in.size());
    for (unsigned i = 0; i < in.size(); ++i) get(in[i], value[i]);
  } else {
    from_wire(in, value);
  }
}

template <typename Wire, typename T>
Bytes encode_as(const T& value) {
  capnp::MallocMessageBuilder builder;
  to_wire(value, builder.initRoot<Wire>());
  const auto words = capnp::messageToFlatArray(builder);
  const ByteView bytes = std::as_bytes(std::span(words.begin(), words.size()));
  return {bytes.begin(), bytes.end()};
}

template <typename Wire, typename T>
Result<T> decode_as(ByteView bytes) {
  if (bytes.empty() || bytes.size() % sizeof(capnp::word) != 0) {
    return Error{"damaged message: it is not a whole number of words"};
  }
  try {
    auto words = kj::heapArray<capnp::word>(bytes.size() / sizeof(capnp::word));
    std::memcpy(words.asBytes().begin(), bytes.data(), bytes.size());
    // Each word is read about once, so a small multiple also bounds what a forged list can claim.
    capnp::FlatArrayMessageReader reader(words, {.traversalLimitInWords = 8 * words.size() + 64});
    T value;
    from_wire(reader.getRoot<Wire>(), value);
    return value;
  } catch (const kj::Exception& exception) {
    return Error{std::string("damaged message: ") + exception.getDescription().cStr()};
  }
}

}  // namespace reprise::msg
