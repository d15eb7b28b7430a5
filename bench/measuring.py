"""What the benchmarks share: the built programs, a job's events and processes, and comparisons."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", ROOT / "build"))
REPRISE = BUILD / "bin/reprise"
EXAMPLE = BUILD / "examples/train/train"
PATIENCE_SECONDS = 600
SECONDS_BETWEEN_FAILURES = 3 * 3600  # What `run` expects unless told.
RUN_AGAIN = 75
MIB = 2**20

Words = Sequence[str | Path]
Event = dict[str, Any]
Figures = dict[str, float]
Comparison = dict[str, Figures]


def compare(baseline: Figures, ours: Figures) -> Comparison:
    return {
        name: {"baseline": baseline[name], "ours": ours[name], "ratio": ours[name] / baseline[name]}
        for name in baseline
    }


def reprise(*arguments: str | Path, status: int = 0) -> str:
    done = subprocess.run(
        [REPRISE, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    if done.returncode != status:
        sys.exit(f"reprise {arguments[0]} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def anew(job: Path) -> Words:
    """The flags for a new job. It has no probes, since a fallback would measure another path."""
    return ["--no-probes", "--fresh", "--dir", job]


def run_anew(options: argparse.Namespace, *words: str | Path, status: int = 0) -> Path:
    """Runs a new job on the chosen device, and gives its directory."""
    job: Path = options.dir / "job"
    reprise("run", "--device", options.device, *anew(job), *words, status=status)
    return job


def text_of(path: Path) -> str:
    """Empty for what is gone, or not yet there."""
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def events_of(job: Path, kind: str | None = None) -> list[Event]:
    """A line that is still being written is left out."""
    events = map(json.loads, text_of(job / "events.jsonl").split("\n")[:-1])
    return [event for event in events if kind in (None, event["event"])]


def family_of(pid: int) -> list[int]:
    """A process and its descendants. Parents come before their children."""
    children: list[int] = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, text_of(listing).split())
    return [pid, *(each for child in children for each in family_of(child))]


def status_of(pid: int) -> dict[str, str]:
    lines = text_of(Path(f"/proc/{pid}/status")).splitlines()
    return dict(line.split(":\t", 1) for line in lines if ":\t" in line)


def anonymous_mebibytes(status: dict[str, str]) -> float:
    return int(status["RssAnon"].split()[0]) / 1024
