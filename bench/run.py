#!/usr/bin/env python3
"""Measures what Reprise adds to a launch, and what a checkpoint stalls. See docs/benchmarks.md."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

BUILD = Path(__file__).resolve().parent.parent / "build"
REPRISE = BUILD / "bin" / "reprise"
PATIENCE_SECONDS = 600
CALM_SECONDS = 1.5

Timings = dict[str, dict[str, float]]


def reprise(*arguments: str | Path) -> str:
    done = subprocess.run(
        [REPRISE, *arguments], capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
    )
    if done.returncode != 0:
        sys.exit(f"reprise {arguments[0]} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def time_launches(folder: Path, device: str, *options: str) -> Timings:
    with tempfile.TemporaryDirectory(dir=folder) as job:
        where = [] if options else ["--dir", job]
        printed = reprise(
            "run", "--device", device, *where, *options, "--", BUILD / "bench/launches"
        )
    timings: Timings = json.loads(printed)
    return timings


def report_launches(folder: Path, device: str, rounds: int) -> None:
    # In turns, so that a drifting machine moves both alike.
    pairs = [
        (time_launches(folder, device, "--unprotected"), time_launches(folder, device))
        for _ in range(rounds)
    ]
    print(f"Nanoseconds per launch, median of {rounds} runs (goal: at most 1000 added)")
    print(f"{'':36}{'unprotected':>12}{'protected':>12}{'added':>9}{'ratio':>8}")
    for kind, spans in pairs[0][0].items():
        for span in spans:
            plain, guarded = (median(pair[side][kind][span] for pair in pairs) for side in (0, 1))
            figures = f"{plain:12.0f}{guarded:12.0f}{guarded - plain:9.0f}{guarded / plain:8.2f}"
            print(f"{kind + ', ' + span:36}{figures}")


def step_ends(log: Path) -> list[float]:
    return [float(line) for line in log.read_text().split("\n")[:-1]]


def lost_in(ends: list[float], start: float, end: float, step_seconds: float) -> float:
    """The time of the steps that end between two moments, beyond what undisturbed steps take."""
    return sum(b - a - step_seconds for a, b in pairwise(ends) if start < b <= end)


def time_checkpoints(folder: Path, options: argparse.Namespace, save: str) -> tuple[float, float]:
    """Seconds per checkpoint: lost by the job's own clock, and stalled by Reprise's count."""
    job, log, stop, summary = (folder / f"{save}.{n}" for n in ("job", "log", "stop", "json"))
    command = [REPRISE, "run", "-n", str(options.ranks), "--device", options.device]
    command += ["--dir", job, "--save", save, "--every", "10h", "--summary", summary]
    command += ["--", BUILD / "bench/steps", str(options.mebibytes), stop]
    windows = []
    with log.open("w") as output, subprocess.Popen(command, stdout=output) as run:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while len(step_ends(log)) < 50:
                if run.poll() is not None or time.monotonic() > deadline:
                    sys.exit("the job did not get going")
                time.sleep(0.1)
            calm = median(b - a for a, b in pairwise(step_ends(log)))
            for _ in range(options.rounds):
                start = time.monotonic()
                reprise("checkpoint", "--dir", job)
                time.sleep(CALM_SECONDS)
                windows.append((start, time.monotonic()))
        finally:
            stop.touch()
    if run.returncode != 0:
        sys.exit(f"the job ended with {run.returncode}")
    checkpoints = json.loads(summary.read_text())["checkpoints"]
    lost = sum(lost_in(step_ends(log), start, end, calm) for start, end in windows)
    stalled = checkpoints["stall_seconds"] / options.ranks
    return lost / len(windows), stalled / checkpoints["committed"]


def report_checkpoints(folder: Path, options: argparse.Namespace) -> None:
    ours, baseline = (time_checkpoints(folder, options, save) for save in ("auto", "driver"))
    print(
        f"\nSeconds per checkpoint, {options.ranks} x {options.mebibytes} MiB, "
        f"mean of {options.rounds} (goal: a ratio of at most 0.5)"
    )
    print(f"{'':36}{'--save driver':>14}{'--save auto':>14}{'ratio':>8}")
    for index, name in enumerate(("lost, by the job's own clock", "stalled, by --summary")):
        ratio = ours[index] / baseline[index]
        print(f"{name:36}{baseline[index]:14.3f}{ours[index]:14.3f}{ratio:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("auto", "gpu", "cpu"), default="auto")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--mebibytes", type=int, default=1024, help="device memory of each rank")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dir", type=Path, default=BUILD, help="on the disk that is to be used")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.dir, prefix="bench-") as folder:
        report_launches(Path(folder), options.device, options.rounds)
        report_checkpoints(Path(folder), options)


if __name__ == "__main__":
    main()
