// Scripts with which shells complete verbs, options, their values, and the command after `--`.
// None needs another script, or runs `reprise`.
#pragma once

#include <string>

#include "cli/reference/outline.h"

namespace reprise::cli::reference {

std::string bash_completion(const Outline& outline);
std::string zsh_completion(const Outline& outline);
std::string fish_completion(const Outline& outline);

}  // namespace reprise::cli::reference
