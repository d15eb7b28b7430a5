// Compresses a chunk where that pays: where it is quicker than writing the bytes that it saves.
#pragma once

#include "common/base/types.h"

namespace reprise {

// An LZ4 block in `scratch`, or nothing. Weights cost only a look at a few samples.
[[nodiscard]] ByteView compress_if_it_pays(ByteView chunk, Bytes& scratch);
// False unless the block fills `chunk` exactly.
[[nodiscard]] bool decompress(ByteView block, std::span<std::byte> chunk);

}  // namespace reprise
