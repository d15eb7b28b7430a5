"""Writes the parts of a CPU device library that follow from NVIDIA's headers.

stubs.cc has a weak definition of every function, which says that it is not implemented; the linker
prefers ours where there is one. tables.cc has the per-thread variants of functions, the names of
error codes, and what cuGetProcAddress searches.
"""

import argparse
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

PER_THREAD = re.compile(r"_pt(ds|sz)$")

# libcudart exports these, and no header that every toolkit has declares them.
UNDECLARED_RUNTIME_FUNCTIONS = {
    "__cudaGetProcAddress",
    "__cudaRegisterHostVar",
    "__cudaRegisterUnifiedTable",
    "cudaProfilerStart",
    "cudaProfilerStop",
}


def preprocess(compiler: str, header: Path, *flags: str) -> str:
    command = [compiler, "-E", "-P", "-x", "c", f"-I{header.parent}", *flags, str(header)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def prototypes(source: str, result_type: str) -> dict[str, str]:
    """The parameter list of each function that returns `result_type`."""
    return dict(re.findall(rf"\b{result_type}\s+(cu\w+)\s*\(([^()]*)\)\s*;", source))


def stubs(names: Iterable[str]) -> list[str]:
    return [f"REPRISE_UNIMPLEMENTED({name})" for name in sorted(names)]


def per_thread_variant(name: str, result_type: str, parameters: str) -> str:
    """Assembler names keep the definition clear of the header's renaming macros."""
    plain = PER_THREAD.sub("", name)
    arguments = ", ".join(re.findall(r"\w+", each)[-1] for each in parameters.split(","))
    return (
        f'REPRISE_EXPORT {result_type} plain_{name}({parameters}) asm("{plain}");\n'
        f'REPRISE_EXPORT {result_type} variant_{name}({parameters}) asm("{name}");\n'
        f"{result_type} variant_{name}({parameters}) {{\n"
        f"  const reprise::cpu::PerThreadScope scope;\n"
        f"  return plain_{name}({arguments});\n}}"
    )


def error_names(source: str, pattern: str) -> str:
    names = {int(code): name for name, code in re.findall(rf"\b({pattern})\s*=\s*(\d+)", source)}
    cases = "".join(f'    case {code}: return "{name}";\n' for code, name in names.items())
    return (
        "const char* reprise::cpu::error_name(int code) {\n"
        f"  switch (code) {{\n{cases}    default: return nullptr;\n  }}\n}}"
    )


def entry_point_table(source: str, symbols: Iterable[str]) -> list[str]:
    """Pairs a function's versions, oldest first, with its symbols: plain, _v2, _v3 and so on."""
    versions = defaultdict(list)
    for base, version, suffix in re.findall(r"PFN_(cu\w+?)_v(\d+)(_ptds|_ptsz)?\s*\)", source):
        versions[base, suffix].append(int(version))
    declarations, rows = [], []
    for (base, suffix), numbers in sorted(versions.items()):
        names = sorted(name for name in symbols if re.fullmatch(rf"{base}(_v\d)?{suffix}", name))
        for version, name in zip(sorted(numbers), names, strict=True):
            declarations.append(f'REPRISE_EXPORT void address_of_{name}() asm("{name}");')
            per_thread = "true" if suffix else "false"
            rows.append(f'    {{"{base}", {version}, {per_thread}, address_of_{name}}},')
    return [
        *declarations,
        "std::span<const reprise::cpu::EntryPoint> reprise::cpu::entry_points() {",
        "  static constexpr EntryPoint kTable[] = {",
        *rows,
        "  };\n  return kTable;\n}",
    ]


def driver(compiler: str, cuda: Path) -> tuple[list[str], list[str]]:
    source = preprocess(compiler, cuda / "cudaTypedefs.h", "-D__CUDA_API_VERSION_INTERNAL")
    functions = prototypes(source, "CUresult")
    variants = {name for name in functions if PER_THREAD.search(name)}
    header = ['#include "cpu_device/driver/entry_points.h"']
    tables = [
        "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>",
        *(per_thread_variant(name, "CUresult", functions[name]) for name in sorted(variants)),
        error_names(source, r"CUDA_SUCCESS|CUDA_ERROR_\w+"),
    ]
    lookup = entry_point_table(source, functions)
    return stubs(functions.keys() - variants), header + tables + lookup


def runtime(compiler: str, cuda: Path) -> tuple[list[str], list[str]]:
    main_header = cuda / "cuda_runtime_api.h"
    source = preprocess(compiler, main_header)
    functions = prototypes(source, "cudaError_t")
    renamed = preprocess(compiler, main_header, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
    variants = {n: p for n, p in prototypes(renamed, "cudaError_t").items() if PER_THREAD.search(n)}
    names = functions.keys() | UNDECLARED_RUNTIME_FUNCTIONS
    # These cannot all be preprocessed: some need graphics headers, some need nvcc.
    for header in [main_header, *cuda.glob("cuda_*_interop.h"), cuda / "crt/host_runtime.h"]:
        names |= set(re.findall(r"CUDARTAPI\s+(_*cuda\w+)\s*\(", header.read_text()))
    tables = [
        "#include <cuda_runtime_api.h>",
        *(per_thread_variant(name, "cudaError_t", variants[name]) for name in sorted(variants)),
        error_names(source, r"cudaSuccess|cudaError\w+"),
    ]
    return stubs(names - variants.keys()), tables


def nccl(include: Path) -> tuple[list[str], list[str]]:
    headers = [include / "nccl.h", *include.glob("nccl_device/*.h")]
    declaration = r"\b(?:ncclResult_t|ncclTeam_t|int|void|char\*)\s+(nccl[A-Z]\w*)\s*\("
    names = {name for header in headers for name in re.findall(declaration, header.read_text())}
    return stubs(names | {f"p{name}" for name in names}), []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("api", choices=["driver", "runtime", "nccl"])
    parser.add_argument("--compiler", required=True)
    for folder in ("--cuda", "--nccl", "--output"):
        parser.add_argument(folder, type=Path, required=True)
    options = parser.parse_args()

    if options.api == "nccl":
        files = nccl(options.nccl)
    else:
        files = (driver if options.api == "driver" else runtime)(options.compiler, options.cuda)
    opening = [
        "// Generated by cpu_device/generate_entry_points.py.",
        '#include "cpu_device/shared/entry.h"',
        '#include "cpu_device/shared/error_text.h"',
    ]
    options.output.mkdir(parents=True, exist_ok=True)
    for name, lines in zip(("stubs.cc", "tables.cc"), files, strict=True):
        (options.output / name).write_text("\n".join(opening + lines) + "\n")


if __name__ == "__main__":
    main()
