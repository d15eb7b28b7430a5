#!/usr/bin/env python3
"""Measures the figures of the manual again: all of them, which takes hours, or the parts named.

It goes on after a failure, and then exits 1. It ends with a list of what failed, and of what it
left out for want of other people's programs, libraries and traces.
"""

import argparse
import contextlib
import copy
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fetched import CAMPAIGNS
from measuring import BUILD, REPRISE, reprise, run_anew, text_of
from parts import PARTS, Device
from tasks import LeftOut, Task


@dataclass
class Outcome:
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)  # By part.
    failed: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def existing(text: str) -> Path:
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"there is no {text}")
    return Path(text).absolute()


def add_fetched_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what is not ours, and is left out unless given").add_argument
    names = ", ".join(job.program for job, _, _ in CAMPAIGNS)
    add(
        "--programs",
        type=existing,
        metavar="DIR",
        help=f"holds {names}, and hotspot's inputs `temp` and `power`. They write there",
    )
    add(
        "--checks",
        type=existing,
        metavar="FILE",
        help="each line has the arguments of one `reprise chaos`, which is run beside the file",
    )
    add("--recordings", type=existing, metavar="DIR", help="holds those of precision.py record")
    add(
        "--libraries",
        type=existing,
        action="append",
        default=[],
        metavar="DIR",
        help="is searched for NVIDIA's libraries and PyTorch's. Repeatable",
    )
    add(
        "--trace",
        nargs=2,
        action="append",
        default=[],
        metavar=("FILE", "UNIT"),
        help="failures, and the unit of their times. Repeatable",
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "choices": PARTS, "metavar": "PART"}
    add("--only", **names, help="these parts, in this order")
    add("--skip", **names, default=[], help="all but these")
    add("--list", action="store_true", help="the parts, with the page of each one's figures")
    add("--dry-run", action="store_true", help="show what would be measured and left out")
    add("--json", action="store_true", help="the figures as JSON; the text then goes to stderr")
    add("--device", choices=("auto", "gpu", "cpu"), default="auto")
    add("--ranks", type=int, default=2)
    add("--mebibytes", type=int, default=1024, help="device memory of each rank")
    add("--rounds", type=int, default=5)
    add("--dir", type=existing, default=BUILD, help="on the disk that is to be used")
    add("--example", default="", help="options for the example, as one word")
    add("--job", default="", help="for savings: `-n N --every E -- COMMAND`, as one word")
    add("--python", type=existing, help="one that has PyTorch; by default that is fetched")
    add_fetched_options(parser)
    options = parser.parse_args()
    if min(options.ranks, options.mebibytes, options.rounds) < 1:
        parser.error("--ranks, --mebibytes and --rounds must be at least 1")
    if not (options.list or options.dry_run or REPRISE.exists()):
        parser.error(f"{REPRISE} is missing; run make")
    return options


def in_folder(options: argparse.Namespace, folder: Path) -> argparse.Namespace:
    own = copy.copy(options)
    own.dir = folder
    return own


def device_taken(options: argparse.Namespace) -> str:
    """What `run` makes of --device auto."""
    with tempfile.TemporaryDirectory(dir=options.dir, prefix="bench-") as folder:
        job = run_anew(in_folder(options, Path(folder)), "--", "/bin/true")
        return str(json.loads(reprise("status", "--json", "--dir", job))["device"])


def describe_device(device: str) -> str:
    if device != "gpu":
        return Device.CPU.value if device == "cpu" else Device.CHOSEN.value
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return ", ".join(subprocess.check_output(query, text=True).splitlines())
    return "a GPU"


def describe_host() -> str:
    model = re.search(r"model name\s*: (.*)", text_of(Path("/proc/cpuinfo")))
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else 'an unknown kind'}"
    return f"{cores}, with a load of {os.getloadavg()[0]:.1f}"


def attempt(name: str, task: Task, outcome: Outcome, is_dry: bool) -> None:
    if isinstance(task, LeftOut):
        print(f"left out: {task}")
        outcome.left_out.append(f"{name}: {task}")
        return
    print(task, flush=True)
    if is_dry:
        return
    try:
        outcome.figures.setdefault(name, {}).update(task.run())
    except (Exception, SystemExit) as error:
        is_explained = isinstance(error, SystemExit | OSError | subprocess.SubprocessError)
        print(f"failed: {error if is_explained else traceback.format_exc()}", flush=True)
        outcome.failed.append(f"{name}: {task}")


def run_part(name: str, options: argparse.Namespace, outcome: Outcome) -> None:
    """In a folder of its own, which stays if the part fails."""
    failures, began = len(outcome.failed), time.monotonic()
    folder = Path(tempfile.mkdtemp(dir=options.dir, prefix="bench-"))
    try:
        for task in PARTS[name].tasks(in_folder(options, folder)):
            attempt(name, task, outcome, is_dry=False)
    finally:
        if len(outcome.failed) > failures and any(folder.iterdir()):
            print(f"its files are in {folder}")
        else:
            shutil.rmtree(folder)
    print(f"{name} took {time.monotonic() - began:.0f} s")


def run_parts(names: list[str], options: argparse.Namespace, machine: dict[str, str]) -> Outcome:
    outcome = Outcome()
    print(f"Device: {machine['device']}\nHost: {machine['host']}")
    for name in names:
        part = PARTS[name]
        device = machine["device"] if part.device is Device.CHOSEN else part.device.value
        print(f"\n== {name}, on {device} (docs/{part.page})")
        if options.dry_run:
            for task in part.tasks(options):
                attempt(name, task, outcome, is_dry=True)
        else:
            run_part(name, options, outcome)
    for title, lines in (("Left out", outcome.left_out), ("Failed", outcome.failed)):
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")
    return outcome


def main() -> int:
    options = parse_options()
    names = [name for name in options.only or PARTS if name not in options.skip]
    if options.list:
        for name in names:
            print(f"{name:22}docs/{PARTS[name].page:18}on {PARTS[name].device.value}")
        return 0
    if options.device == "auto" and not options.dry_run:
        options.device = device_taken(options)
    machine = {"device": describe_device(options.device), "host": describe_host()}
    with contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
        outcome = run_parts(names, options, machine)
    if options.json:
        rest = {"failed": outcome.failed, "left_out": outcome.left_out}
        print(json.dumps(outcome.figures | machine | rest))
    return 1 if outcome.failed else 0


if __name__ == "__main__":
    sys.exit(main())
