"""What a part of the benchmarks is made of: tables, commands, and what it has to leave out."""

import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measuring import Comparison, Words


@dataclass
class Table:
    """Measures two sides, and prints them beside each other."""

    title: str
    baseline: str
    ours: str
    measure: Callable[[], Comparison]
    prefix: str = ""  # Keeps its rows apart from those of the part's other tables.

    def __str__(self) -> str:
        return f"{self.prefix}{self.title}"

    def run(self) -> Comparison:
        rows = self.measure()
        print(f"{'':40}{self.baseline:>14}{self.ours:>15}{'added':>10}{'ratio':>8}")
        for name, row in rows.items():
            baseline, ours = row["baseline"], row["ours"]
            digits = 0 if min(baseline, ours) >= 100 else 2
            values = f"{baseline:14.{digits}f}{ours:15.{digits}f}{ours - baseline:10.{digits}f}"
            print(f"{name:40}{values}{row['ratio']:8.3f}")
        return {self.prefix + name: row for name, row in rows.items()}


@dataclass
class Command:
    """A program that prints its own figures, and fails by its exit status."""

    words: Words
    folder: Path | None = None

    def __str__(self) -> str:
        place = f"cd {shlex.quote(str(self.folder))} && " if self.folder else ""
        return f"$ {place}{shlex.join(map(str, self.words))}"

    def run(self) -> dict[str, str]:
        printed = ""
        with subprocess.Popen(
            self.words, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                printed += line
        if process.returncode != 0:
            sys.exit(f"it ended with {process.returncode}")
        return {str(self): printed}


@dataclass
class LeftOut:
    """Figures that need something that is not ours to ship."""

    what: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.what}; {self.remedy}"


Task = Table | Command | LeftOut
