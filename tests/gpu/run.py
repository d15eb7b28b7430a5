#!/usr/bin/env python3
"""Runs the GPU suite, on the GPU if there is one. See docs/gpu.md."""

import argparse
import contextlib
import io
import json
import os
import re
import signal
import sys
import tarfile
import tempfile
import threading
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


class Report:
    """Written again after each case, so that a run which is cut off leaves what it had found."""

    def __init__(self, folder: Path, machine: Machine, cases: list[Case]) -> None:
        self.folder, self.machine, self.start = folder, machine, time.monotonic()
        self.rows: dict[str, dict[str, Any]] = {
            case.name: {"name": case.name, "result": "not run"} for case in cases
        }
        self.logs: dict[str, bytes] = {}
        self.lock = threading.Lock()
        self.write()

    def totals(self) -> Counter[str]:
        return Counter(row["result"] for row in self.rows.values())

    def passed(self) -> bool:
        return not self.totals()["fail"] and not self.totals()["not run"]

    def add(self, name: str, result: str, text: str, seconds: float, trial: Trial) -> None:
        with self.lock:
            row = self.rows[name]
            row.update(result=result, text=text, seconds=round(seconds, 1), data=trial.data)
            if result == "fail":
                row["log"] = re.sub(r"\W", "_", name) + ".log"
                self.logs[row["log"]] = "\n".join([*trial.log, ""]).encode()
            print(
                f"{result.upper():17} {seconds:6.1f} s  {name}{': ' if text else ''}{text}",
                flush=True,
            )
            self.write()

    def write(self) -> None:
        report = {
            "passed": self.passed(),
            "device": self.machine.device,
            "gpu": self.machine.description,
            "kernel": os.uname().release,
            "seconds": round(time.monotonic() - self.start, 1),
            "totals": self.totals(),
            "cases": list(self.rows.values()),
        }
        (self.folder / "report.json").write_text(json.dumps(report, indent=2) + "\n")
        with tarfile.open(self.folder / "logs.tar.gz", "w:gz") as archive:
            for name, text in self.logs.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text))


def run_case(case: Case, end: float, report: Report) -> None:
    start = time.monotonic()
    if start >= end or Trial.stopping:
        return
    with tempfile.TemporaryDirectory(prefix="reprise-suite-", ignore_cleanup_errors=True) as folder:
        trial = Trial(Path(folder), min(start + case.limit_seconds, end))
        try:
            with contextlib.closing(trial):
                report.machine.require(*case.needs)
                result, text = "pass", case.run(trial, report.machine) or ""
        except Verdict as verdict:
            result, text = verdict.result, str(verdict)
        except Exception as error:  # One case's trouble must not hide the others' results.
            result, text = "fail", repr(error)
            trial.log.append(traceback.format_exc())
    report.add(case.name, result, text, time.monotonic() - start, trial)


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
    parser.add_argument("--need-gpu", action="store_true", help="fail at once if there is none")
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
    if machine.device == "gpu":
        print(f"On {machine.description}")
    elif options.need_gpu:
        sys.exit(f"no GPU was found: {machine.description}; see what nvidia-smi says")
    else:
        print(
            f"NO GPU ({machine.description}): this run, on the CPU device, shows nothing about one."
        )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(Trial, "stopping", True))

    report = Report(options.out, machine, options.cases)
    together = [case for case in options.cases if not case.alone]
    alone = [case for case in options.cases if case.alone]
    end = start + options.seconds
    early_end = end - options.seconds * ALONE_SHARE if alone else end
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda case: run_case(case, early_end, report), together))
    for case in alone:
        run_case(case, end, report)

    print(", ".join(f"{count} {result}" for result, count in report.totals().items()), end="")
    print(f"; the report and the logs of failures are in {options.out}")
    return 0 if report.passed() else 1


if __name__ == "__main__":
    sys.exit(main())
