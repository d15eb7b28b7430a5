// What a benchmark's program defines. tool.cc has its main, which prints an error and exits 1.
#pragma once

#include <span>

#include "common/base/result.h"

namespace reprise::bench {

// Given the words after the program's name.
Status run(std::span<char*> words);

}  // namespace reprise::bench
