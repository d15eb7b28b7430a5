// Brings one rank's device memory and snapshot files back from the store.
#pragma once

#include <string>

#include "agent/memory/device_memory.h"
#include "checkpoint/store/file_system.h"
#include "common/base/function_ref.h"
#include "common/base/result.h"
#include "common/protocol/job.h"

namespace reprise {

// Called now and then on the caller's thread.
using TransferWatcher = FunctionRef<void(msg::Transfer)>;

// Makes the slabs those of `image`, loads the chunks that differ, checks every chunk on the device
// against its hash, and writes the image's files into `folder`, which is made if need be. No Saver
// and no application may be running. An error names the damaged pack, if that is the cause; memory
// and folder then hold anything, and another image may be restored into them.
//
// If the image has a recipe, its chunks hold anything, and nothing has been checked on the device.
Status restore(const std::string& store, const msg::RankImage& image, DeviceMemory& memory,
               const std::string& folder, TransferWatcher watcher,
               FileSystem& files = real_file_system());

// Loads again the stored chunks that the recipe has spoiled, and then checks every chunk.
Status restore_after_recipe(const std::string& store, const msg::RankImage& image,
                            DeviceMemory& memory, FileSystem& files = real_file_system());

}  // namespace reprise
