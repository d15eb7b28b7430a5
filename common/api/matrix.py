#!/usr/bin/env python3
"""Prints docs/support-matrix.md from the tables of entry points."""

import textwrap
from collections import defaultdict
from pathlib import Path

HEAD = """# Support matrix

`common/api/matrix.py > docs/support-matrix.md` makes this page from the tables beside it. Patterns
are as in a shell. A function that several match goes by the first in its table, which is the
narrowest. The CUDA runtime works through the driver.
"""
LIBRARIES = {"CUDA driver": "driver.tsv", "NCCL": "nccl.tsv", "MPI": "mpi.tsv"}


def quoted(patterns: list[str]) -> str:
    return ", ".join(f"`{pattern}`" for pattern in patterns)


def section(title: str, table: Path) -> str:
    supported: list[str] = []
    refused: dict[str, list[str]] = defaultdict(list)
    for line in table.read_text().splitlines():
        if line and not line.startswith("#"):
            pattern, kind, *detail = line.split("\t")
            (refused[detail[0]] if kind == "refuse" else supported).append(pattern)
    lines = [f"## {title}", "", *textwrap.wrap(f"Supported: {quoted(supported)}.", 100)]
    lines += ["", "| Refused | Remedy |", "|---|---|"]
    lines += [f"| {quoted(patterns)} | {remedy} |" for remedy, patterns in refused.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    here = Path(__file__).parent
    print(
        HEAD, *(section(title, here / name) for title, name in LIBRARIES.items()), sep="\n", end=""
    )
