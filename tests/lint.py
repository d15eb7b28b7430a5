#!/usr/bin/env python3
"""Lints the named files, or every file that git knows. Build first: clang-tidy reads build/.

clang-tidy passes over a file whose inputs are as they were when it last passed, in any checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
VENV_BIN = ROOT / ".deps/venv/bin"
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reprise/clang-tidy"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def passes(command: list[str | Path], files: list[str]) -> bool:
    if not files:
        return True
    done = subprocess.run(
        [*command, *files], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != 0:
        print(f"lint: {Path(command[0]).name} failed:\n{done.stdout}", flush=True)
    return done.returncode == 0


def known_files() -> list[str]:
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [name for name in names.split("\0") if (ROOT / name).is_file()]


def is_shell(name: str) -> bool:
    with open(ROOT / name, "rb") as file:
        first_line = file.readline(80).rstrip()
    return name.endswith(".sh") or (first_line.startswith(b"#!") and first_line.endswith(b"sh"))


def is_test(name: str) -> bool:
    return name.startswith("tests/") and ROOT / name != Path(__file__).resolve()


def compile_commands() -> dict[Path, str]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return {Path(entry["file"]).resolve(): entry["command"] for entry in entries}


def compiled_inputs() -> dict[Path, set[Path]]:
    """Maps each source to the files under ROOT that its last compilation read."""
    inputs: dict[Path, set[Path]] = {}
    for record in output_of("ninja", "-C", BUILD, "-t", "deps").split("\n\n"):
        names = [os.path.normpath(BUILD / line.strip()) for line in record.splitlines()[1:]]
        ours = [Path(name) for name in names if name.startswith(f"{ROOT}/")]
        if ours:
            inputs.setdefault(ours[0], set()).update(ours)
    return inputs


@functools.cache
def digest_of(path: Path) -> str:
    contents = path.read_bytes() if path.exists() else b""
    return hashlib.sha256(contents.replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def includes_capnp(path: Path) -> bool:
    return path.exists() and b"#include <capnp/" in path.read_bytes()


def stamp_for(settings: str, inputs: set[Path]) -> Path:
    lines = [settings, *(f"{path} {digest_of(path)}" for path in sorted(inputs))]
    return STAMPS / hashlib.sha256("\n".join(lines).replace(str(ROOT), "").encode()).hexdigest()


def tidy_passes(sources: list[str]) -> bool:
    if not sources:
        return True
    commands = compile_commands()
    inputs = compiled_inputs()
    version = output_of("clang-tidy-19", "--version").splitlines()[0]
    STAMPS.mkdir(parents=True, exist_ok=True)

    def check(name: str) -> bool:
        source = ROOT / name
        if source not in commands:
            print(f"lint: no CMake target compiles {name}", flush=True)
            return False
        stamp = None
        if source in inputs:
            configs = {ROOT / folder / ".clang-tidy" for folder in Path(name).parents}
            stamp = stamp_for(version + commands[source], inputs[source] | configs)
            if stamp.exists():
                return True
        command: list[str | Path] = ["clang-tidy-19", "-p", BUILD, "--quiet"]
        # GCC reports ours. Clang would also report one inside libstdc++'s stable_sort.
        command.append("--extra-arg=-Wno-deprecated-declarations")
        if any(map(includes_capnp, inputs.get(source, ()))):
            command.append(f"--extra-arg=--include={ROOT}/tests/kj_for_clang.h")
        passed = passes(command, [name])
        if passed and stamp:
            stamp.touch()
        return passed

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, sources)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true", help="reformat the files instead")
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    for path in arguments.files:
        if not path.is_file() or not path.resolve().is_relative_to(ROOT):
            parser.error(f"{path} is not a file in {ROOT}")
    files = [str(path.resolve().relative_to(ROOT)) for path in arguments.files] or known_files()
    cxx = [name for name in files if name.endswith((".h", ".cc", ".cu", ".cuh"))]
    python = [name for name in files if name.endswith(".py")]

    if arguments.format:
        results = [
            passes(["clang-format-19", "-i"], cxx),
            passes([VENV_BIN / "ruff", "check", "--select=I", "--fix"], python),
            passes([VENV_BIN / "ruff", "format"], python),
        ]
    else:
        results = [
            passes(["clang-format-19", "--dry-run", "-Werror"], cxx),
            passes(["shellcheck", "--external-sources"], list(filter(is_shell, files))),
            passes([VENV_BIN / "ruff", "check"], python),
            # One at a time: scripts in different folders may have the same name.
            *(passes([VENV_BIN / "mypy"], [name]) for name in python if not is_test(name)),
            tidy_passes([name for name in files if name.endswith(".cc")]),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
