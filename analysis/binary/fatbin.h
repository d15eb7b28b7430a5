// The PTX and the cubins inside a module image, as given to cuModuleLoadData or cuLibraryLoadData.
//
// Nothing that takes a ByteView reads outside it, whatever the bytes are. Views that are returned
// point into the image.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::binary {

enum class Compression { kNone, kLz4, kZstd };

struct PtxEntry {
  unsigned arch = 0;  // 90 for compute_90.
  Compression compression = Compression::kNone;
  ByteView stored;
  uint64_t text_size_bytes = 0;  // After decompression, padding included.
  // The image has other code for this arch, as sm_90a beside compute_90, which may be another
  // program.
  bool has_variant = false;
  char suffix = '\0';  // 'a' for sm_90a and 'f' for sm_100f, if a fatbin says so.
};

// The extent of the image at `pointer`: a fatbin, a cubin, or PTX text that ends in a NUL. nvcc's
// wrapper is followed to its fatbin. The driver API gives no size, so the image's own is trusted.
Result<ByteView> image_at(const void* pointer);

// The fatbins that lie one after another in `section`.
Result<std::vector<ByteView>> split_fatbins(ByteView section);

// In the order of the image. PTX text is one entry; a cubin, or a fatbin of cubins, has none.
Result<std::vector<PtxEntry>> ptx_entries(ByteView image);

// The machine code in the image, each an ELF file. ptx_text() does not apply to them.
Result<std::vector<PtxEntry>> cubin_entries(ByteView image);

// All else in a fatbin, which a driver may compile: PTX, or code for link-time optimisation.
Result<std::vector<PtxEntry>> source_entries(ByteView fatbin);

[[nodiscard]] bool is_fatbin(ByteView bytes);

// The entry that a device of `arch` would compile: the newest that is not newer than the device.
// Null if there is none.
[[nodiscard]] const PtxEntry* best_entry(const std::vector<PtxEntry>& entries, unsigned arch);

// The entry as it was before compression. One that is too long for limits.h is an error.
Result<std::string> decompress(const PtxEntry& entry);
// The same without trailing NULs.
Result<std::string> ptx_text(const PtxEntry& entry);

}  // namespace reprise::binary
