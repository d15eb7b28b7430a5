// What the process has loaded. The CPU device is preloaded into every process of a job, and some of
// those, such as an interpreter, later load a framework that it cannot serve. Such a process is to
// run as on any machine without a GPU.
#pragma once

namespace reprise::cpu {

// Whether the executable, or a library that it starts with, is linked against CUDA's runtime or
// NCCL.
bool is_cuda_program();

// Whether a process that is no CUDA program has loaded a library that is built on the runtime and
// cuBLAS. Such a framework uses any device that it sees, even for work on the host, and would fail.
// The first answer stands, and a yes is said.
bool hides_device();

// Makes a later search for the calling library's name go on past it, so that a library which comes
// with another version gets that one. What is already bound stays so.
void give_up_soname();

}  // namespace reprise::cpu
