#!/usr/bin/env python3
"""One job through many checkpoints and recoveries: do its processes' memory and descriptors grow?

Exits 1 if its result is wrong, or if either has grown from the second quarter to the last.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median, quantiles

from measuring import BUILD, EXAMPLE, REPRISE, anonymous_mebibytes, family_of, reprise, status_of

RANKS = 2
STEP_LAUNCHES = 11
FAULTS = ("kill", "kernel", "sticky", "nccl")
MOST_GROWTH = {"MiB": 2, "descriptors": 2}


def sample(pid: int, samples: dict[tuple[str, str], list[float]]) -> None:
    for process in family_of(pid):
        with suppress(OSError, KeyError):
            status = status_of(process)
            descriptors = len(list(Path(f"/proc/{process}/fd").iterdir()))
            samples[status["Name"], "MiB"].append(anonymous_mebibytes(status))
            samples[status["Name"], "descriptors"].append(descriptors)


def running_level(values: list[float]) -> float:
    """The 80th percentile: an application holds less while frozen, which is half of the time."""
    return quantiles(values, n=5, method="inclusive")[-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=int, default=500)
    parser.add_argument("--recoveries", type=int, default=100)
    options = parser.parse_args()
    # A cut that a fault overtakes is not committed, so there are a few more.
    launches = 2 * STEP_LAUNCHES * (options.checkpoints + options.recoveries // 2)
    command = [str(EXAMPLE), "--steps", str(launches // STEP_LAUNCHES)]
    flags = ["-n", str(RANKS), "--device", "cpu"]
    expected = reprise("run", *flags, "--unprotected", "--", *command)
    for fault in range(options.recoveries):
        at = (fault + 1) * launches // (options.recoveries + 2)
        flags += ["--inject", f"{FAULTS[fault % len(FAULTS)]}:rank={fault % RANKS},launch={at}"]
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=BUILD, prefix="bench-") as folder:
        flags += ["--every", f"{2 * STEP_LAUNCHES}launches", "--summary", "summary.json"]
        with open(Path(folder, "out"), "w") as out, open(Path(folder, "err"), "w") as err:
            words = [str(REPRISE), "run", *flags, "--", *command]
            job = subprocess.Popen(words, cwd=folder, stdout=out, stderr=err)
        while job.poll() is None:
            sample(job.pid, samples)
            time.sleep(0.05)
        if job.returncode != 0 or Path(folder, "out").read_text() != expected:
            sys.exit(f"the job went wrong:\n{Path(folder, 'err').read_text()}")
        summary = json.loads(Path(folder, "summary.json").read_text())
    committed, recovered = summary["checkpoints"]["committed"], sum(summary["recoveries"].values())
    print(f"{committed} checkpoints, {recovered} recoveries, and the undisturbed result")
    print(f"{'':32}{'second quarter':>16}{'last quarter':>16}")
    passed = committed >= options.checkpoints and recovered >= options.recoveries
    for name in ("reprise", "reprise-coordin", "reprise-agent", EXAMPLE.name):
        for what, most in MOST_GROWTH.items():
            values = samples[name, what]
            quarter = len(values) // 4
            level = running_level if name == EXAMPLE.name else median
            early, late = level(values[quarter : 2 * quarter]), level(values[3 * quarter :])
            print(f"{name + ', ' + what:32}{early:16.1f}{late:16.1f}")
            passed = passed and late - early <= most
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
