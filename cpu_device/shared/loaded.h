// What the process has loaded. The CPU device is preloaded into every process of a job, and some of
// those, such as an interpreter, later load a framework that it cannot serve. Such a process is to
// run as on any machine without a GPU.
#pragma once

#include <optional>
#include <string>

namespace reprise::cpu {

// Whether the executable itself is linked against CUDA's runtime or NCCL.
bool is_cuda_program();

// A library that is built on the runtime and cuBLAS, in a process that is no CUDA program.
std::optional<std::string> framework_on_cublas();

// Makes a later search for the calling library's name go on past it, so that a library which comes
// with another version gets that one. What is already bound stays so.
void give_up_soname();

}  // namespace reprise::cpu
