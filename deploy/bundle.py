#!/usr/bin/env python3
"""Packs the built Reprise, its GPU suite, CRIU, nvdisasm, Open MPI and Python into one archive.

It is laid out as a checkout, with Reprise installed as its build/, so that each part finds the
others wherever it is unpacked. What comes from the system is under system/. Left to the machine:
the C and C++ libraries, and NVIDIA's.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAME = "reprise-gpu"
INSTALLED = ["bin/*", "libexec/reprise/*", "lib/reprise/**/*"]
SUITE = [
    "build/bench/*",
    "build/examples/train/train",
    "build/tests/end_to_end/*",
    "build/tests/gpu/*",
]
SCRIPTS = ["bench/*.py", "tests/gpu/**/*.py", "docs/*.md", "README.md"]
LEFT_TO_THE_MACHINE = re.compile(
    r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cu[a-z]+|nccl|nvrtc)\.so"
)
MPI_PLUGINS = [
    "usr/lib/x86_64-linux-gnu/openmpi/lib/openmpi3/mca_*.so",
    "usr/lib/x86_64-linux-gnu/pmix2/lib/pmix/*.so",
]
MPI_DATA = ["usr/share/openmpi/help-*", "usr/lib/x86_64-linux-gnu/pmix2/share/pmix/*"]
# For fabrics, and for what Reprise refuses. They bring many libraries.
UNUSED_PLUGIN = re.compile(r"ucx|ofi|openib|psm|netlink|_io_|sshmem|spml|scoll|memheap|atomic")
UNUSED_PYTHON = re.compile(
    r"__pycache__|config-|distutils|ensurepip|lib2to3|pydoc|unittest|venv|_(ssl|hashlib|sqlite3|dbm|curses|tk|test)|readline|nis\.|sitecustomize|^test$"
)

LAUNCHER = """#!/bin/sh
system=${0%/*}/../../../system
export OPAL_DESTDIR="$system" PMIX_DESTDIR="$system" HWLOC_PLUGINS_PATH=/nonexistent
exec "$system/usr/bin/orterun" "$@"
"""
RUN = """#!/bin/sh
# Runs the GPU suite. --help lists its options, and docs/gpu.md explains it.
case $0 in */*) here=${0%/*} ;; *) here=. ;; esac
exec "$here/system/usr/bin/python3" -EsB "$here/tests/gpu/run.py" "$@"
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def place(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


def write_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def libraries_in(listing: str) -> dict[str, Path]:
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/\S+)", listing)}


def matching(base: Path, patterns: list[str]) -> list[Path]:
    found = []
    for pattern in patterns:
        paths = [path for path in base.glob(pattern) if path.is_file()]
        if not paths:
            sys.exit(f"bundle: nothing matches {base / pattern}; run `make gpu-bundle` on Debian")
        found += paths
    return found


class Bundle:
    def __init__(self, top: Path) -> None:
        self.top = top
        self.prefix = top / "build"
        self.system = top / "system"
        self.programs: dict[Path, Path] = {}  # Each copy, and its original.

    def add(self, source: Path, target: Path) -> None:
        place(source, target)
        if is_elf(source):
            self.programs[target] = source

    def add_from_system(self, source: Path) -> None:
        self.add(source, self.system / source.relative_to("/"))

    def add_reprise(self) -> None:
        output_of("cmake", "--install", ROOT / "build", "--prefix", self.prefix)
        for path in filter(is_elf, matching(self.prefix, INSTALLED)):
            if not path.is_symlink():
                self.programs[path] = ROOT / path.relative_to(self.top)
        if not (self.prefix / "libexec/reprise/criu").exists():
            output_of(self.prefix / "libexec/reprise/fetch-criu")

    def add_suite(self) -> None:
        for path in [*filter(is_elf, matching(ROOT, SUITE)), *matching(ROOT, SCRIPTS)]:
            if path.is_symlink():
                continue
            self.add(path, self.top / path.relative_to(ROOT))
        write_script(self.top / "run", RUN)

    def add_mpi(self) -> None:
        for path in matching(Path("/"), ["usr/bin/orterun", *MPI_PLUGINS, *MPI_DATA]):
            if not UNUSED_PLUGIN.search(path.name):
                self.add_from_system(path)
        write_script(self.prefix / "libexec/reprise/mpirun", LAUNCHER)

    def add_python(self) -> None:
        python = Path("/usr/bin/python3")
        self.add_from_system(python)
        library = Path("/usr/lib") / python.resolve().name
        for path in library.rglob("*"):
            if path.is_file() and not any(
                map(UNUSED_PYTHON.search, path.relative_to(library).parts)
            ):
                self.add_from_system(path)

    def add_disassembler(self) -> None:
        """Untouched: it needs only the C library."""
        for path in matching(ROOT, ["build/libexec/reprise/nvdisasm"]):
            place(path, self.top / path.relative_to(ROOT))

    def add_libraries(self) -> None:
        """Each program then finds them from its own path, so that no variable leaks into the jobs.

        A job runs from its own copy of lib/reprise, so what is there looks no further.
        """
        runtime = self.prefix / "lib/reprise"
        users = [program for program in self.programs if program.is_relative_to(runtime)]
        others = [program for program in self.programs if program not in users]
        self.gather_libraries(users, runtime)
        self.gather_libraries(others, self.system / "lib")

    def gather_libraries(self, programs: list[Path], folder: Path) -> None:
        needed: dict[str, Path] = {}
        for program in programs:
            needed |= libraries_in(output_of("ldd", self.programs[program]))
        copies = {
            folder / name: path
            for name, path in needed.items()
            if not LEFT_TO_THE_MACHINE.match(name)
        }
        for copy, path in copies.items():
            self.add(path, copy)
        for program in [*programs, *copies]:
            rpath = f"$ORIGIN/{os.path.relpath(folder, program.parent)}"
            output_of("strip", "--strip-debug", program)
            output_of("patchelf", "--set-rpath", rpath, program)

    def add_licences(self) -> None:
        owners = subprocess.run(
            [
                "dpkg-query",
                "--search",
                *(
                    f"*/{path.resolve().name}"
                    for path in self.programs.values()
                    if not path.is_relative_to(ROOT)
                ),
            ],
            capture_output=True,
            text=True,
            check=False,
        )
        for package in set(re.findall(r"^([a-z0-9+.-]+):", owners.stdout, re.MULTILINE)):
            for notice in Path("/usr/share/doc").glob(f"{package}/copyright"):
                self.add_from_system(notice)


def for_everyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.gz to write")
    archive = parser.parse_args().archive
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Bundle(Path(scratch) / NAME)
        bundle.add_reprise()
        bundle.add_suite()
        bundle.add_mpi()
        bundle.add_python()
        bundle.add_disassembler()
        bundle.add_libraries()
        bundle.add_licences()
        with tarfile.open(archive, "w:gz", compresslevel=6) as packed:
            packed.add(bundle.top, NAME, filter=for_everyone)
    print(
        f"{archive}: {archive.stat().st_size / 1e6:.1f} MB; unpack it anywhere, and run {NAME}/run"
    )


if __name__ == "__main__":
    main()
