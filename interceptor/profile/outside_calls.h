// How a library that is preloaded beside the interceptor records a call.
#pragma once

#include "common/base/function_ref.h"

// `symbol` must live as long as the process.
extern "C" [[gnu::visibility("default")]] void reprise_time_call(const char* symbol,
                                                                 reprise::FunctionRef<void()> call);
