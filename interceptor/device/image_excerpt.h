// What the agent gets of a module's image. A library's fatbin has code for many GPUs, and only the
// entries that can bear on a request are copied, or even paged in.
#pragma once

#include "common/base/fd.h"
#include "common/protocol/rank.h"

namespace reprise::interceptor {

// A memory file with an image from which the agent makes the same summary. It depends on the
// request's targets and listing alone.
Result<Fd> excerpt_of(ByteView image, const msg::Summarize& request);

}  // namespace reprise::interceptor
