#!/usr/bin/env python3
"""Measures verdicts against the oracle, on the launches of any program. See docs/precision.md."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Any, NoReturn

HELD_OUT_ONE_IN = 5
FINDINGS = ("idempotent", "not_idempotent")

Report = dict[str, Any]


@dataclass(frozen=True, order=True)
class Kernel:
    program: str
    name: str  # Demangled, without its parameters.
    mangled: str

    def __str__(self) -> str:
        return f"{self.program}: {self.name}"

    def is_held_out(self) -> bool:
        """By the bare name, so that all instances of a template are on one side."""
        bare = self.name.partition("<")[0]
        return int(hashlib.sha256(bare.encode()).hexdigest(), 16) % HELD_OUT_ONE_IN == 0


@dataclass
class Launch:
    kernel: Kernel
    where: str
    finding: str = "past the limit for one kernel"  # One of FINDINGS, or why it is left out.
    verdict: str = ""
    reason: str = ""
    violations: list[str] = field(default_factory=list)

    def is_missed(self) -> bool:
        return self.finding == "idempotent" and self.verdict != "idempotent"


def refuse(message: str) -> NoReturn:
    print(f"precision.py: {message}", file=sys.stderr)
    sys.exit(2)


def built(options: argparse.Namespace, name: str) -> Path:
    path: Path = options.build.resolve() / name
    if not path.exists():
        refuse(f"{path} is missing; build the project, or give --build")
    return path


def record(options: argparse.Namespace) -> int:
    folder = options.recording.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        refuse(f"{folder} is not empty; remove it, or name another folder")
    libraries = [str(built(options, "lib/reprise/cpu_device")), os.environ.get("LD_LIBRARY_PATH")]
    environment = os.environ | {
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
        "REPRISE_CPU_RECORD": str(folder),
        "REPRISE_CPU_RECORD_EACH": str(options.each),
    }
    if options.until is not None:
        environment["REPRISE_CPU_RECORD_UNTIL"] = str(options.until)
    status = subprocess.run(options.command, env=environment, check=False).returncode
    if status != 0:
        refuse(f"{options.command[0]} ended with status {status}; its launches so far are kept")
    if not (folder / "launches").exists():
        refuse(f"{options.command[0]} loaded no kernel; link it with -cudart shared")
    return 0


def demangle(names: set[str]) -> dict[str, str]:
    text = subprocess.check_output(["c++filt", "-p"], input="\n".join(names), text=True)
    return dict(zip(names, text.splitlines(), strict=True))


def launches_of(folder: Path, options: argparse.Namespace) -> list[Launch]:
    if not (folder / "launches").is_file():
        refuse(f"{folder} holds no recording; make one with `precision.py record`")
    checker = str(built(options, "tests/precision/check_recording"))
    command = [checker, *(["--fast"] if options.fast else []), str(folder)]
    if options.arch is not None:
        command += [str(options.arch), str(3 if options.level is None else options.level)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        refuse(f"{folder} could not be checked (status {done.returncode})")

    # Runs of one program, as `sort.1` and `sort.2`, share their kernels.
    program = folder.resolve().name.partition(".")[0]
    mangled = [line.split()[1] for line in (folder / "launches").read_text().splitlines()]
    names = demangle(set(mangled))
    launches = [
        Launch(Kernel(program, names[name], name), f"{folder.name}, launch {number}")
        for number, name in enumerate(mangled)
    ]
    for line in done.stdout.splitlines():
        number, *fields = line.split("\t")
        launch = launches[int(number)]
        launch.finding, launch.verdict, launch.reason, *launch.violations = fields
    return launches


def by_kernel(launches: list[Launch]) -> dict[Kernel, list[Launch]]:
    groups = defaultdict(list)
    for launch in launches:
        groups[launch.kernel].append(launch)
    return dict(sorted(groups.items()))


def figures_of(launches: list[Launch]) -> Report:
    idempotent = [launch for launch in launches if launch.finding == "idempotent"]
    missed = sum(map(Launch.is_missed, idempotent))
    rates = [mean(map(Launch.is_missed, group)) for group in by_kernel(idempotent).values()]
    return {
        "kernels": len(by_kernel(launches)),
        "launches": len(launches),
        "idempotent_kernels": len(rates),
        "idempotent_launches": len(idempotent),
        "false_negatives": missed,
        "by_launch": missed / len(idempotent) if idempotent else None,
        "by_kernel": mean(rates) if rates else None,
    }


def misses_of(launches: list[Launch]) -> list[Report]:
    misses = []
    for kernel, group in by_kernel(launches).items():
        missed = [launch for launch in group if launch.is_missed()]
        if missed:
            misses.append(
                {
                    "kernel": str(kernel),
                    "missed": len(missed),
                    "idempotent": sum(launch.finding == "idempotent" for launch in group),
                    "first": missed[0].where,
                    "verdict": missed[0].verdict,
                    "reason": missed[0].reason,
                }
            )
    return misses


def reasons_of(launches: list[Launch]) -> list[Report]:
    groups = defaultdict(list)
    for launch in filter(Launch.is_missed, launches):
        placeless = re.sub(r" \((PTX line|SASS offset) [^)]*\)", "", launch.reason)
        general = re.sub(r"(?<!\.)\b(0x[0-9a-f]+|\d+)\b", "N", placeless)
        groups[f"{launch.verdict}: {general}"].append(launch)
    return [
        {"reason": reason, "launches": len(group), "kernels": len(by_kernel(group))}
        for reason, group in sorted(groups.items(), key=lambda entry: -len(entry[1]))
    ]


def report_on(launches: list[Launch], shows_held_out: bool) -> Report:
    checked = [launch for launch in launches if launch.finding in FINDINGS]
    tuning = [launch for launch in checked if not launch.kernel.is_held_out()]
    figures = {"tuning": figures_of(tuning)}
    if shows_held_out:
        held_out = [launch for launch in checked if launch.kernel.is_held_out()]
        figures |= {"held_out": figures_of(held_out), "all": figures_of(checked)}
    shown = checked if shows_held_out else tuning
    left_out = Counter(
        (launch.kernel.program, launch.finding)
        for launch in launches
        if launch.finding not in FINDINGS
    )
    return {
        "figures": figures,
        "misses": misses_of(shown),
        "reasons": reasons_of(shown),
        "left_out": [
            {"program": program, "why": why, "launches": count}
            for (program, why), count in left_out.items()
        ],
        # These are never held back.
        "violations": [
            f"{launch.where}, {launch.kernel.name}: {violation}"
            for launch in launches
            for violation in launch.violations
        ],
    }


def print_report(report: Report) -> None:
    sections = {
        "left_out": "{launches:6}  {program}: {why}",
        "misses": "{missed:6} of {idempotent:<4} {kernel} ({first})\n{0:15}{verdict}: {reason}",
        "reasons": "{launches:6} launches, {kernels:3} kernels  {reason}",
    }
    for name, form in sections.items():
        print(f"{name.replace('_', ' ').capitalize()}:")
        for entry in report[name]:
            print(form.format("", **entry))
        print()
    print("Set        Kernels  Launches  Idempotent (kernels)  Missed  By launch  By kernel")
    for name, row in report["figures"].items():
        rates = ("-" if row[by] is None else f"{row[by]:.2%}" for by in ("by_launch", "by_kernel"))
        form = "{:10} {kernels:7} {launches:9} {idempotent_launches:11} {idempotent_kernels:9}"
        print((form + " {false_negatives:7} {:>10} {:>10}").format(name, *rates, **row))
    print(f"\nViolations: {len(report['violations'])}", *report["violations"], sep="\n")


def check(options: argparse.Namespace) -> int:
    if options.level is not None and options.arch is None:
        refuse("-O is for machine code; give --arch too")
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        groups = pool.map(lambda folder: launches_of(folder, options), options.recordings)
        launches = [launch for group in groups for launch in group]
    report = report_on(launches, options.held_out)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)
    return 1 if report["violations"] else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    verbs = parser.add_subparsers(required=True)

    verb = verbs.add_parser("record", help="run a program on the CPU device and keep its launches")
    verb.add_argument("--each", type=int, default=32, help="launches to keep of each kernel")
    verb.add_argument("--until", type=int, help="end the program after so many launches")
    verb.add_argument("recording", type=Path, help="a new folder, named after the program")
    verb.add_argument("command", nargs="+", help="the program and its arguments, after --")
    verb.set_defaults(run=record)

    verb = verbs.add_parser("check", help="count false negatives; exit with 1 on a violation")
    verb.add_argument("--fast", action="store_true", help="reuse what the oracle last saw")
    verb.add_argument("--arch", type=int, help="judge from SASS for this architecture, such as 90")
    verb.add_argument("-O", dest="level", type=int, choices=range(4), help="for ptxas (default 3)")
    verb.add_argument("--held-out", action="store_true", help="show the held-out kernels too")
    verb.add_argument("--jobs", type=int, default=1, help="recordings to check at once")
    verb.add_argument("--json", action="store_true")
    verb.add_argument("recordings", type=Path, nargs="+")
    verb.set_defaults(run=check)

    options = parser.parse_args()
    try:
        return int(options.run(options))
    except OSError as error:
        refuse(str(error))


if __name__ == "__main__":
    sys.exit(main())
