#!/usr/bin/env python3
"""Measures what Reprise costs a job, in launches, steps and checkpoints. See docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

from agreement import compare_agreement
from checkpoints import compare_checkpoints, compare_savings, compare_scaling, compare_throughput
from corruption import compare_verification
from freed_blocks import compare_freed_blocks
from kernels import time_kernels
from measuring import (
    BUILD,
    EXAMPLE,
    REPRISE,
    Comparison,
    Figures,
    compare,
    reprise,
)
from profiling import compare_predictions, compare_reports, compare_sampling
from recovery import compare_recoveries

TRAINING_SECONDS = 2


def in_turns(measure: Callable[..., Figures], options: argparse.Namespace) -> Comparison:
    """Unprotected and protected alternate, so that a drifting machine moves both alike."""
    runs = [
        (measure("--unprotected"), measure("--no-probes", "--fresh", "--dir", options.dir / "job"))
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
            figures |= json.loads(
                reprise("run", "-n", ranks, *flags, "--", BUILD / "bench/messages")
            )
        return figures

    return in_turns(measure, options)


def cpu_seconds_under(pid: int) -> float:
    """Of every thread of a process and its descendants."""
    total = 0.0
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            total += int((thread / "schedstat").read_text().split()[0]) / 1e9
            total += sum(
                map(cpu_seconds_under, map(int, (thread / "children").read_text().split()))
            )
    return total


def compare_waits(options: argparse.Namespace) -> Comparison:
    """The whole job's CPU time, with launcher and coordinator, is charged to the waiting ranks."""
    # More than the cores, unless each rank needs a GPU of its own.
    ranks = options.ranks if options.device == "gpu" else len(os.sched_getaffinity(0)) + 2
    device = "gpu" if options.device == "gpu" else "cpu"

    def measure(*flags: str | Path) -> Figures:
        command: list[str | Path] = [REPRISE, "run", "--device", device, "-n", str(ranks)]
        command += [*flags, "--", BUILD / "bench/waits"]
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


def compare_training(options: argparse.Namespace) -> Comparison:
    """Each round runs every way once, and is compared with its own unprotected run."""

    def measure(steps: int, *way: str | Path) -> float:
        command: list[str | Path] = [REPRISE, "run", "--device", options.device]
        command += ["-n", str(options.ranks), *way, EXAMPLE]
        command += [*options.example.split(), "--steps", str(steps)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            arrivals = [time.monotonic() for line in run.stdout or () if line.startswith(b"step")]
        if run.returncode != 0:
            sys.exit(f"the example ended with {run.returncode}")
        return (arrivals[-1] - arrivals[0]) / (steps - 1) * 1e6

    protected: list[str | Path] = ["--no-probes", "--fresh", "--dir", options.dir / "job"]
    copier = f'LD_PRELOAD={BUILD / "bench/libcopy_buffers.so"} exec "$0" "$@"'
    ways: dict[str, list[str | Path]] = {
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


def compare_kernels(options: argparse.Namespace) -> Comparison:
    return compare(*time_kernels(reprise, BUILD / "bench/kernels", options.rounds))


PARTS = {
    "launches": (
        compare_launches,
        "Nanoseconds per launch (goal: at most 1000 added)",
        "unprotected",
        "protected",
    ),
    "agreement": (
        compare_agreement,
        "The example under 40 kills, and the policy simulator (goal: within 10%)",
        "real",
        "simulated",
    ),
    "training": (
        compare_training,
        "Microseconds per step of the example (goal: under 4% added)",
        "unprotected",
        "protected",
    ),
    "messages": (
        compare_messages,
        "MPI (goals: 2000 ns added to a call, a third of the bandwidth)",
        "unprotected",
        "protected",
    ),
    "waits": (
        compare_waits,
        "Per cent of a core for each rank that waits",
        "unprotected",
        "protected",
    ),
    "kernels": (
        compare_kernels,
        "Microseconds per step in the example's kernels, on one core (goal: at most 5 times)",
        "scalar C++",
        "CPU device",
    ),
    "checkpoints": (
        compare_checkpoints,
        "Seconds per checkpoint (goal: half the stall)",
        "--save driver",
        "--save auto",
    ),
    "savings": (
        compare_savings,
        "Per checkpoint in the steady state",
        "--save driver",
        "--save auto",
    ),
    "freed": (
        compare_freed_blocks,
        "MiB of device memory stored per checkpoint, with a caching allocator",
        "emptied",
        "kept",
    ),
    "throughput": (compare_throughput, "MiB per second (goal: 80%)", "direct I/O", "Reprise"),
    "scaling": (
        compare_scaling,
        "Seconds (goal: at most ten times; staging stays flat)",
        "a tenth",
        "all",
    ),
    "recovery": (
        compare_recoveries,
        "Milliseconds from a fault to running again (goal: a third for a rollback)",
        "relaunch",
        "this rung",
    ),
    "verification": (compare_verification, "Milliseconds per run", "at rate 0", "verified"),
    "sampling": (
        compare_sampling,
        "Milliseconds per run (goal: under 0.5% added)",
        "--profile off",
        "sampled",
    ),
    "predictions": (
        compare_predictions,
        "The cost model, per checkpoint (goal: a median error within 20%)",
        "measured",
        "with the error",
    ),
    "reports": (
        compare_reports,
        "Seconds per report (goal: about ten times as long)",
        "10^6 spans",
        "10^7 spans",
    ),
}


def print_table(title: str, baseline: str, ours: str, rows: Comparison) -> None:
    print(f"{title}\n{'':36}{baseline:>14}{ours:>14}{'added':>10}{'ratio':>8}")
    for name, row in rows.items():
        digits = 0 if min(row["baseline"], row["ours"]) >= 100 else 2
        values = f"{row['baseline']:14.{digits}f}{row['ours']:14.{digits}f}"
        print(f"{name:36}{values}{row['ours'] - row['baseline']:10.{digits}f}{row['ratio']:8.3f}")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("auto", "gpu", "cpu"), default="auto")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--mebibytes", type=int, default=1024, help="device memory of each rank")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dir", type=Path, default=BUILD, help="on the disk that is to be used")
    parser.add_argument("--example", default="", help="options for the example, as one word")
    parser.add_argument(
        "--job", default="", help="for savings: `-n N --every E -- COMMAND`, as one word"
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    figures = {}
    with tempfile.TemporaryDirectory(dir=options.dir, prefix="bench-") as folder:
        options.dir = Path(folder)
        for name in [options.only] if options.only else PARTS:
            measure, title, baseline, ours = PARTS[name]
            figures[name] = measure(options)
            if not options.json:
                print_table(title, baseline, ours, figures[name])
    if options.json:
        print(json.dumps(figures))


if __name__ == "__main__":
    main()
