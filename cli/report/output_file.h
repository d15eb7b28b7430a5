// The files that verbs write for their user. An empty path is stdout.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string>

#include "common/base/function_ref.h"
#include "common/base/result.h"

namespace reprise::cli {

// Absolute and without links, as far as it exists.
[[nodiscard]] std::filesystem::path resolved(const std::string& path);

// Refuses a file that could not be written, or that belongs to the job or profile in `directory`.
Status check_output_file(const std::string& directory, const std::string& path);

Status write_output(const std::string& path, FunctionRef<void(std::FILE*)> write);
Status write_output(const std::string& path, const std::string& text);

}  // namespace reprise::cli
