"""Holds the source and the built programs to the layout in docs/contributing.md."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", ROOT / "build"))

# A folder may use itself and those before it, unless ONLY says less.
LAYERS = ["common", "analysis", "checkpoint", "interceptor", "agent", "coordinator", "cli", "bench"]
ONLY = {
    "common/base": ["common/base"],
    "interceptor": ["interceptor", "common", "analysis/footprint"],
    "cpu_device": ["cpu_device", "common/base", "analysis/binary"],
    "examples": ["examples"],
    "bench": [*LAYERS, "examples"],  # It times the example's own kernels.
}
CHECKED = sorted({*LAYERS, "cpu_device", "examples"})
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)', re.MULTILINE)


def may_include(source: Path, header: Path) -> bool:
    if ".." in header.parts:
        return False
    allowed = next((ONLY[part] for part in ONLY if source.is_relative_to(part)), None)
    if allowed is None:
        allowed = LAYERS[: LAYERS.index(source.parts[0]) + 1]
    return any(header.is_relative_to(folder) for folder in allowed)


def project_includes() -> list[tuple[Path, Path]]:
    found = []
    for folder in CHECKED:
        for source in (ROOT / folder).rglob("*"):
            if source.suffix not in (".h", ".cc", ".cu", ".cuh", ".inc", ".def", ".in"):
                continue
            for name in INCLUDE.findall(source.read_text()):
                if Path(name).parts[0] in (*CHECKED, "tests", ".."):
                    found.append((source.relative_to(ROOT), Path(name)))
    return found


def libraries_of(binary: Path) -> str:
    """Everything that the loader brings in with `binary`, a line each."""
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    return "\n".join(line.split()[0] for line in listing.splitlines())


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


class Includes(unittest.TestCase):
    def test_every_include_is_allowed(self) -> None:
        includes = project_includes()
        self.assertTrue(includes)
        wrong = [
            f"{user} includes {used}" for user, used in includes if not may_include(user, used)
        ]
        self.assertFalse(wrong, "\n".join(wrong))

    def test_the_rules_forbid_what_they_should(self) -> None:
        for source, header in [
            ("common/base/a.cc", "common/protocol/b.h"),
            ("analysis/summary/a.cc", "checkpoint/store/b.h"),
            ("interceptor/a.cc", "analysis/summary/b.h"),
            ("interceptor/a.cc", "checkpoint/process/b.h"),
            ("agent/a.cc", "coordinator/b.h"),
            ("agent/a.cc", "common/../cli/b.h"),
            ("cli/a.cc", "cpu_device/b.h"),
            ("bench/a.cc", "cpu_device/b.h"),
            ("cpu_device/a.cc", "analysis/footprint/b.h"),
            ("examples/a.cu", "common/base/b.h"),
        ]:
            self.assertFalse(may_include(Path(source), Path(header)), (source, header))


class Docs(unittest.TestCase):
    def test_the_support_matrix_is_that_of_the_tables(self) -> None:
        made = subprocess.check_output([ROOT / "common/api/matrix.py"], text=True)
        self.assertEqual((ROOT / "docs/support-matrix.md").read_text(), made)


class Linkage(unittest.TestCase):
    def test_only_the_agent_links_mpi(self) -> None:
        built = [path for top in ("bin", "libexec", "lib") for path in (BUILD / top).rglob("*")]
        users = [path for path in built if is_elf(path) and "libmpi" in libraries_of(path)]
        self.assertEqual(users, [BUILD / "libexec/reprise/reprise-agent"])

    def test_the_interceptor_brings_nothing_heavy_into_the_application(self) -> None:
        libraries = libraries_of(BUILD / "lib/reprise/libreprise_interceptor.so")
        self.assertIn("libc.so", libraries)
        self.assertNotRegex(libraries, "librocksdb|libkj-async|libmpi")

    def test_the_interceptor_exports_every_mpi_hook_and_nothing_of_cxx(self) -> None:
        command = [
            "nm",
            "-D",
            "--defined-only",
            "-j",
            BUILD / "lib/reprise/libreprise_interceptor.so",
        ]
        exported = set(subprocess.check_output(command, text=True).split())
        hooks = re.findall(r"^(\w+)\thook", (ROOT / "common/api/mpi.tsv").read_text(), re.MULTILINE)
        self.assertTrue(hooks)
        self.assertEqual(set(hooks) - exported, set())
        self.assertEqual([name for name in exported if name.startswith("_Z")], [])


if __name__ == "__main__":
    unittest.main()
