"""Measures the profiler: its cost, its predictions, and the time for a report."""

import argparse
import json
import subprocess
import time
from pathlib import Path
from statistics import median

from measuring import BUILD, EXAMPLE, Comparison, Figures, compare, reprise, run_anew

SHAPE_MEBIBYTES = "256"


def report_of(options: argparse.Namespace, *words: str | Path) -> str:
    """Runs a new job, and gives its report as JSON."""
    job = run_anew(options, "-n", str(options.ranks), *words)
    return reprise("report", "--json", "--dir", job)


def compare_sampling(options: argparse.Namespace) -> Comparison:
    """Runs differ by more than the goal, so the recorder's own account stands beside them."""
    jobs: dict[str, list[str | Path]] = {
        "example": [EXAMPLE, "--steps", "5000"],
        "tiny example": [EXAMPLE, "--steps", "50000", "--batch", "1", "--hidden", "4"],
    }
    plain, ours = {}, {}
    for name, command in jobs.items():
        modes, ratios, shares, times = ["off", "sampled"], [], [], []
        for _ in range(options.rounds):
            reports = {
                mode: json.loads(
                    report_of(options, "--every", "10h", "--profile", mode, "--", *command)
                )
                for mode in modes
            }
            modes.reverse()
            wall = {mode: report["goodput"]["wall_seconds"] for mode, report in reports.items()}
            times.append(wall["off"])
            ratios.append(wall["sampled"] / wall["off"])
            cost = reports["sampled"]["trace"]["cost_seconds"] / options.ranks
            shares.append(cost / wall["sampled"])
        for row, ratio in ((name, median(ratios)), (f"{name}, own account", 1 + median(shares))):
            plain[row] = 1000 * median(times)
            ours[row] = plain[row] * ratio
    return compare(plain, ours)


def compare_predictions(options: argparse.Namespace) -> Comparison:
    """The ratio is 1 plus the median error, whichever its sign."""
    shapes = BUILD / "bench/shapes"
    tiers: list[str | Path] = ["--local-dir", options.dir / "nodes"]
    jobs: dict[str, list[str | Path]] = {
        "example": ["2501launches", "--", EXAMPLE, "--steps", "4000"],
        "dense": ["151launches", "--", shapes, "dense", SHAPE_MEBIBYTES, "400"],
        "dense, tiers": ["151launches", *tiers, "--", shapes, "dense", SHAPE_MEBIBYTES, "400"],
        "frozen": ["151launches", "--", shapes, "frozen", SHAPE_MEBIBYTES, "1200"],
        "scratch": ["151launches", "--", shapes, "scratch", SHAPE_MEBIBYTES, "400"],
    }
    measured, predicted = {}, {}
    for name, words in jobs.items():
        report = json.loads(report_of(options, "--every", *words))
        for what, field, unit, scale in (
            ("bytes", "device_bytes", "MiB", 2**-20),
            ("stall", "stall_seconds", "ms", 1000),
        ):
            row = f"{name}, {what} ({unit})"
            measured[row] = scale * median(each[field] for each in report["checkpoints"])
            predicted[row] = measured[row] * (1 + report["cost_model"][f"median_{what}_error"])
    return compare(measured, predicted)


def compare_reports(options: argparse.Namespace) -> Comparison:
    job = options.dir / "job"
    formats = {"--json": (), "--html": (job.parent / "out",), "--trace": (job.parent / "out",)}

    def seconds(*words: str | Path) -> float:
        start = time.monotonic()
        reprise("report", "--dir", job, *words)
        return time.monotonic() - start

    def measure(spans: int) -> Figures:
        report_of(options, "--", EXAMPLE, "--steps", "100")
        subprocess.run(
            [BUILD / "bench/repeat_trace", job, str(options.ranks), str(spans)], check=True
        )
        return {
            flag: median(seconds(flag, *file) for _ in range(options.rounds))
            for flag, file in formats.items()
        }

    return compare(measure(10**6), measure(10**7))
