"""Joins the tables of entry points with the installed headers.

Usage: generate.py cudaTypedefs.h nccl.h mpi.h OUTPUT_FOLDER

Writes table.inc, the rows of api::entry_points(), and wrappers.inc, a macro call for each symbol
that the interceptor exports other than its hand-written MPI functions.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

DRIVER_TYPEDEF = re.compile(r"\(CUDAAPI \*PFN_(cu\w+?)_v(\d+)(_pt..)?\)\((.*)\);")
NCCL_PROTOTYPE = re.compile(r"^ *([a-z][\w *]*?) +(p?nccl\w+)\(([^)]*)\);", re.MULTILINE)
NCCL_DEVICE_API = re.compile(r"^NCCL_EXTERN_C (?!NCCL_)[\w *]+?\b(nccl\w+)\(", re.MULTILINE)
MPI_PROTOTYPE = re.compile(r"^OMPI_DECLSPEC\s+\w+\s+(MPI_\w+)\s*\(", re.MULTILINE)
OBSOLETE = "rebuild the program with CUDA 11 or later"


@dataclass(frozen=True)
class Rule:
    kind: str
    detail: str = ""


@dataclass(frozen=True)
class Entry:
    library: str
    symbol: str
    name: str
    rule: Rule
    result: str
    parameters: str
    since: int = 0
    per_thread: bool = False


def rows_of(file_name: str) -> list[str]:
    lines = Path(__file__).with_name(file_name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


class Table:
    def __init__(self, file_name: str) -> None:
        self.rows = [row.split("\t") for row in rows_of(file_name)]

    def rule_for(self, name: str) -> Rule:
        for pattern, *columns in self.rows:
            if fnmatchcase(name, pattern):
                return Rule(*columns)
        sys.exit(f"{name} is in no table: add a line for it under common/api")

    def unclassified(self, names: Iterable[str]) -> list[str]:
        """Those that only the last line matches. It is the safe default, and no decision."""
        patterns = [row[0] for row in self.rows[:-1]]
        return sorted({name for name in names if not any(fnmatchcase(name, p) for p in patterns)})


def driver_typedefs(header: Path) -> str:
    return header.read_text() + header.with_name("cudaProfilerTypedefs.h").read_text()


def driver_entries(header: str) -> Iterator[Entry]:
    """The n-th version of cuFoo is exported as cuFoo_vn, and its per-thread twin with a suffix."""
    table = Table("driver.tsv")
    hidden = header.partition("#if defined(__CUDA_API_VERSION_INTERNAL)")[2].partition("#endif")[0]
    obsolete = set(DRIVER_TYPEDEF.findall(hidden))
    by_name = defaultdict(list)
    for typedef in sorted(set(DRIVER_TYPEDEF.findall(header))):
        by_name[typedef[0]].append(typedef)
    for name, typedefs in by_name.items():
        versions = sorted(int(since) for _, since, suffix, _ in typedefs if not suffix)
        current = {typedef[3] for typedef in typedefs if typedef not in obsolete}
        for _, since, suffix, parameters in typedefs:
            number = sum(version <= int(since) for version in versions)
            symbol = name + (f"_v{number}" if number > 1 else "") + suffix
            rule = table.rule_for(name)
            if parameters not in current and rule.kind != "refuse":
                rule = Rule("refuse", OBSOLETE)
            yield Entry(
                "kDriver", symbol, name, rule, "CUresult", parameters, int(since), bool(suffix)
            )


def nccl_entries(header: Path) -> Iterator[Entry]:
    table = Table("nccl.tsv")
    prototypes = NCCL_PROTOTYPE.findall(header.read_text())
    for result, name, parameters in prototypes:
        yield Entry("kNccl", name, name, table.rule_for(name), result, " ".join(parameters.split()))
    # The host's part of the device API, and later functions. They can only be refused, so their
    # types do not matter.
    names = set(rows_of("nccl_later.txt"))
    for other in header.parent.glob("nccl_device/*.h"):
        names.update(NCCL_DEVICE_API.findall(other.read_text()))
    symbols = names | {f"p{name}" for name in names}
    for symbol in sorted(symbols - {name for _, name, _ in prototypes}):
        yield Entry("kNccl", symbol, symbol, table.rule_for(symbol), "", "")


def row(entry: Entry) -> str:
    per_thread = json.dumps(entry.per_thread)
    names = f'"{entry.symbol}", "{entry.name}"'
    return f"{{Library::{entry.library}, {names}, {entry.since}, {per_thread}}},"


def refusal(symbol: str, name: str, rule: Rule) -> str:
    return f'REPRISE_REFUSED({symbol}, "{name}", {json.dumps(rule.detail)})'


def wrapper(index: int, entry: Entry) -> str:
    if entry.rule.kind == "refuse" and entry.library == "kNccl":
        return f"REPRISE_REFUSED_OUTSIDE_NCCL({entry.symbol}, {json.dumps(entry.rule.detail)})"
    if entry.rule.kind == "refuse":
        return refusal(entry.symbol, entry.name, entry.rule)
    declared = [] if entry.parameters in ("", "void") else entry.parameters.split(",")
    arguments = "".join(", " + re.findall(r"\w+", parameter)[-1] for parameter in declared)
    hook = entry.rule.detail or entry.rule.kind
    return (
        f"REPRISE_WRAPPED({index}, {entry.symbol}, {json.dumps(entry.per_thread)}, "
        f"{hook}, {entry.result}, ({entry.parameters}){arguments})"
    )


def mpi_refusals(header: str) -> Iterator[str]:
    table = Table("mpi.tsv")
    for name in sorted(set(MPI_PROTOTYPE.findall(header))):
        if (rule := table.rule_for(name)).kind == "refuse":
            yield refusal(name, name, rule)


def main(driver: Path, nccl: Path, mpi: Path, output: Path) -> None:
    entries = [*driver_entries(driver_typedefs(driver)), *nccl_entries(nccl)]
    wrappers = [wrapper(index, entry) for index, entry in enumerate(entries)]
    output.mkdir(parents=True, exist_ok=True)
    (output / "table.inc").write_text("\n".join(map(row, entries)) + "\n")
    (output / "wrappers.inc").write_text("\n".join([*wrappers, *mpi_refusals(mpi.read_text()), ""]))


if __name__ == "__main__":
    main(*(Path(argument) for argument in sys.argv[1:5]))
