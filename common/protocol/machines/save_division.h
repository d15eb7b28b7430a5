// Who stores what in one checkpoint. No I/O.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/protocol/job.h"

namespace reprise::coordinator {

// Fills in `use_recipe` and `elsewhere` of each rank's Save, which has its base. A recipe is used
// if it saves `bytes_per_operation`, and none without that. A chunk that several ranks hold goes to
// the one that has least to write.
void divide_save(std::span<const msg::Offer> offers, std::optional<double> bytes_per_operation,
                 bool share, std::span<msg::Save> saves);

// Gives the chunks that ranks left to each other their places.
Status join_images(std::span<msg::RankImage> images);

}  // namespace reprise::coordinator
