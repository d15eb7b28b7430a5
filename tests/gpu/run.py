#!/usr/bin/env python3
"""Runs the GPU suite, on the GPU if there is one. See docs/gpu.md."""

import argparse
import json
import os
import re
import sys
import tarfile
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cases import Case, all_cases
from harness import Trial, Verdict
from machine import Machine

# The share of the time that is kept for the cases that run alone.
ALONE_SHARE = 0.4


def run_case(case: Case, machine: Machine, end: float, logs: Path) -> dict[str, Any]:
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="reprise-suite-", ignore_cleanup_errors=True) as folder:
        trial = Trial(Path(folder), min(start + case.limit_seconds, end))
        try:
            machine.require(*case.needs)
            result, text = (
                ("pass", case.run(trial, machine) or "")
                if start < end
                else ("not run", "time ran out")
            )
        except Verdict as verdict:
            result, text = verdict.result, str(verdict)
        except Exception as error:  # One case's trouble must not hide the others' results.
            result, text = "fail", repr(error)
            trial.log.append(traceback.format_exc())
    seconds = round(time.monotonic() - start, 1)
    row = {
        "name": case.name,
        "result": result,
        "text": text,
        "seconds": seconds,
        "data": trial.data,
    }
    if result == "fail":
        row["log"] = re.sub(r"\W", "_", case.name) + ".log"
        (logs / row["log"]).write_text("\n".join(trial.log) + "\n")
    print(
        f"{result.upper():17} {seconds:6.1f} s  {case.name}{': ' if text else ''}{text}\n",
        end="",
        flush=True,
    )
    return row


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("gpu-report"), help="for the report and the logs"
    )
    parser.add_argument(
        "--only", type=re.compile, default="", metavar="REGEX", help="of the cases' names"
    )
    parser.add_argument("--seconds", type=float, default=460, help="for the whole suite")
    parser.add_argument(
        "--jobs", type=int, default=max(1, min(len(os.sched_getaffinity(0)) // 2, 8))
    )
    options = parser.parse_args()
    options.cases = [case for case in all_cases() if options.only.search(case.name)]
    if not options.cases:
        parser.error("--only matches none of " + ", ".join(case.name for case in all_cases()))
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "report.json").touch()
    except OSError as error:
        parser.error(f"{error}; name a writable folder with --out")
    return options


def main() -> int:
    start = time.monotonic()
    options = parse_arguments()
    machine = Machine.survey()
    device = "gpu" if "gpu" in machine.has else "cpu"
    if device == "cpu":
        print("NO GPU WAS FOUND: this run is on the CPU device, and shows nothing about a GPU.")
    together = [case for case in options.cases if not case.alone]
    alone = [case for case in options.cases if case.alone]
    end = start + options.seconds
    early_end = end - options.seconds * ALONE_SHARE if alone else end

    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder)
        with ThreadPoolExecutor(options.jobs) as pool:
            rows = list(pool.map(lambda case: run_case(case, machine, early_end, logs), together))
        rows += [run_case(case, machine, end, logs) for case in alone]
        with tarfile.open(options.out / "logs.tar.gz", "w:gz") as archive:
            archive.add(logs, "logs")

    totals = Counter(row["result"] for row in rows)
    passed = not totals["fail"] and not totals["not run"]
    report = {
        "passed": passed,
        "device": device,
        "kernel": os.uname().release,
        "seconds": round(time.monotonic() - start, 1),
        "totals": totals,
        "cases": rows,
    }
    (options.out / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    print(", ".join(f"{count} {result}" for result, count in totals.items()), end="")
    print(f"; the report and the logs of failures are in {options.out}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
