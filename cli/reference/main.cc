// write_reference VERSION FOLDER: writes the man page and the completions, for the build.
#include <fstream>
#include <iostream>

#include "cli/reference/completion.h"
#include "cli/reference/man_page.h"

int main(int argc, char** argv) {
  using namespace reprise::cli::reference;
  if (argc != 3) {
    std::cerr << "usage: write_reference VERSION FOLDER\n";
    return 2;
  }
  const Outline outline = outline_of_reprise(argv[1]);
  for (const auto& [name, text] : {std::pair{"reprise.1", man_page(outline)},
                                   {"reprise.bash", bash_completion(outline)},
                                   {"reprise.zsh", zsh_completion(outline)},
                                   {"reprise.fish", fish_completion(outline)}}) {
    const std::string path = std::string(argv[2]) + "/" + name;
    if (std::ofstream(path) << text << std::flush) continue;
    std::cerr << "write_reference: cannot write " << path << "\n";
    return 1;
  }
}
