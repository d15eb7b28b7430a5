"""What protection adds to a job that meets no fault: to its launches, calls, waits and steps."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

from measuring import (
    BUILD,
    EXAMPLE,
    REPRISE,
    Comparison,
    Figures,
    Words,
    anew,
    compare,
    family_of,
    reprise,
)

TRAINING_SECONDS = 2


def in_turns(measure: Callable[..., Figures], options: argparse.Namespace) -> Comparison:
    """Unprotected and protected alternate, so that a drifting machine moves both alike."""
    runs = [
        (measure("--unprotected"), measure(*anew(options.dir / "job")))
        for _ in range(options.rounds)
    ]
    plain, guarded = (
        {name: median(run[name] for run in side) for name in side[0]}
        for side in zip(*runs, strict=True)
    )
    return compare(plain, guarded)


def compare_launches(options: argparse.Namespace) -> Comparison:
    def measure(*flags: str | Path) -> Figures:
        printed = reprise("run", "--device", options.device, *flags, "--", BUILD / "bench/launches")
        return {
            f"{kind}, {span}": value
            for kind, spans in json.loads(printed).items()
            for span, value in spans.items()
        }

    return in_turns(measure, options)


def compare_messages(options: argparse.Namespace) -> Comparison:
    def measure(*flags: str | Path) -> Figures:
        figures: Figures = {}
        for ranks in ("1", "2"):
            words: Words = ["--device", options.device, "-n", ranks, *flags]
            figures |= json.loads(reprise("run", *words, "--", BUILD / "bench/messages"))
        return figures

    return in_turns(measure, options)


def compare_opens(options: argparse.Namespace) -> Comparison:
    def measure(*flags: str | Path) -> Figures:
        command: Words = [BUILD / "bench/opens", options.dir / "written", options.dir / "log"]
        return dict(json.loads(reprise("run", "--device", options.device, *flags, "--", *command)))

    return in_turns(measure, options)


def cpu_seconds_under(pid: int) -> float:
    """Of every thread of a process and its descendants."""
    total = 0.0
    for process in family_of(pid):
        for thread in Path(f"/proc/{process}/task").glob("*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                total += int((thread / "schedstat").read_text().split()[0]) / 1e9
    return total


def compare_waits(options: argparse.Namespace) -> Comparison:
    """The whole job's CPU time, with launcher and coordinator, is charged to the waiting ranks."""
    # More than the cores, unless each rank needs a GPU of its own.
    ranks = options.ranks if options.device == "gpu" else len(os.sched_getaffinity(0)) + 2

    def measure(*flags: str | Path) -> Figures:
        command: list[str | Path] = [REPRISE, "run", "--device", options.device]
        command += ["-n", str(ranks), *flags, "--", BUILD / "bench/waits"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
            marks = [
                (line.split()[1], time.monotonic(), cpu_seconds_under(run.pid))
                for line in run.stdout or ()
            ]
        if run.returncode != 0:
            sys.exit(f"bench/waits ended with {run.returncode}")
        return {
            name: 100 * (cpu_after - cpu) / (end - start) / (ranks - 1)
            for (name, start, cpu), (_, end, cpu_after) in zip(marks[::2], marks[1::2], strict=True)
        }

    return in_turns(measure, options)


def compare_training(options: argparse.Namespace, *sizes: str) -> Comparison:
    """Each round runs every way once, and is compared with its own unprotected run."""

    def measure(steps: int, *way: str | Path) -> float:
        command: list[str | Path] = [REPRISE, "run", "--device", options.device]
        command += ["-n", str(options.ranks), *way, EXAMPLE]
        command += [*options.example.split(), *sizes, "--steps", str(steps)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            arrivals = [time.monotonic() for line in run.stdout or () if line.startswith(b"step")]
        if run.returncode != 0:
            sys.exit(f"the example ended with {run.returncode}")
        return (arrivals[-1] - arrivals[0]) / (steps - 1) * 1e6

    protected = anew(options.dir / "job")
    copier = f'LD_PRELOAD={shlex.quote(str(BUILD))}/bench/libcopy_buffers.so exec "$0" "$@"'
    ways: dict[str, Words] = {
        "unprotected": ["--unprotected", "--"],
        "step": [*protected, "--"],
        "step, --analysis off": [*protected, "--analysis", "off", "--"],
        "step, copying every buffer": ["--unprotected", "--", "sh", "-c", copier],
    }
    steps = max(100, int(TRAINING_SECONDS * 1e6 / measure(100, *ways["unprotected"])))
    names = list(ways)
    rounds = []
    for _ in range(options.rounds):
        rounds.append({name: measure(steps, *ways[name]) for name in names})
        names.append(names.pop(0))  # So that none always follows the same other.
    plain = median(times["unprotected"] for times in rounds)
    ours = {
        name: plain * median(times[name] / times["unprotected"] for times in rounds)
        for name in ways
        if name != "unprotected"
    }
    return compare(dict.fromkeys(ours, plain), ours)


def compare_long_steps(options: argparse.Namespace) -> Comparison:
    return compare_training(options, "--batch", "1024")
