"""The figures that come from other people's programs, libraries and traces, given by path."""

import argparse
import contextlib
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from corruption import count_verified
from measuring import BUILD, EXAMPLE, REPRISE, ROOT, Comparison, Words
from savings import compare_savings
from tasks import Command, LeftOut, Table, Task

JACOBI = "-nx 128 -ny 128 -niter 100"
# In --libraries. The first two have rows of their own, and the rest are also summed up.
LIBRARIES = (
    "libcublas",
    "libtorch_cuda",
    "libcublasLt",
    "libcudnn_engines_precompiled",
    "libcudnn_ops",
    "libcudnn_adv",
    "libcusparse",
    "libcusolver",
    "libcurand",
    "libcufft",
)
TIMED_LIBRARIES = LIBRARIES[:4]


@dataclass
class Job:
    """Of a program in the folder of --programs, where it runs."""

    program: str
    arguments: str
    ranks: int = 1

    def words(self, *flags: str | Path) -> Words:
        return ["-n", str(self.ranks), *flags, "--", f"./{self.program}", *self.arguments.split()]

    def lacking(self, options: argparse.Namespace) -> LeftOut | None:
        if options.programs and (options.programs / self.program).is_file():
            return None
        return LeftOut(self.program, "build it, and name its folder with --programs")


# With the seed of each, and the lines of its output that vary.
CAMPAIGNS = [
    (Job("nw", "256 10"), 11, ""),
    (Job("hotspot", "64 2 60 temp power out"), 14, ""),
    (Job("pathfinder", "2000 100 10"), 15, ""),
    (Job("matrixMul", "-wA=64 -hA=64 -wB=64 -hB=64"), 16, "Performance"),
    (Job("jacobi_nccl", JACOBI, ranks=2), 12, "speedup"),
    (Job("jacobi_mpi", JACOBI, ranks=2), 17, "speedup"),
]
# With the time between checkpoints.
SAVING_JOBS = [
    (Job("jacobi_nccl", "-nx 2048 -ny 2048 -niter 150", ranks=4), "23launches"),
    (Job("pathfinder", "400000 100 2"), "5launches"),
]


def measure_there(
    measure: Callable[[argparse.Namespace, Words], Comparison],
    options: argparse.Namespace,
    words: Words,
) -> Comparison:
    with contextlib.chdir(options.programs):
        return measure(options, words)


def savings(options: argparse.Namespace) -> Iterator[Task]:
    for job, every in SAVING_JOBS:
        measure = partial(measure_there, compare_savings, options, job.words("--every", every))
        table = Table("per checkpoint", "--save driver", "--save auto", measure, f"{job.program}: ")
        yield job.lacking(options) or table


def verification(options: argparse.Namespace) -> Iterator[Task]:
    for job, _, _ in CAMPAIGNS:
        measure = partial(measure_there, count_verified, options, job.words())
        table = Table("launches at rate 1", "sampled", "verified", measure, f"{job.program}: ")
        yield job.lacking(options) or table


def chaos_verb(options: argparse.Namespace) -> Words:
    # Rodinia's programs write their results only if this is set.
    return ["env", "OUTPUT=1", REPRISE, "chaos", "--device", options.device, "--dir", options.dir]


def chaos(options: argparse.Namespace) -> Iterator[Task]:
    verb: Words = [*chaos_verb(options), "--most", "5"]
    example: Words = [EXAMPLE, "--steps", "20", "--log-every", "1", "--weights", "weights"]
    yield Command([*verb, "-n", "3", "--seed", "13", "--runs", "140", "--", *example])
    for job, seed, varying in CAMPAIGNS:
        flags = ["--seed", str(seed), "--runs", "48", *(["--ignore", varying] if varying else [])]
        yield job.lacking(options) or Command([*verb, *job.words(*flags)], options.programs)


def programs(options: argparse.Namespace) -> Iterator[Task]:
    if not options.checks:
        yield LeftOut("all", "build the programs, and list their runs in a file for --checks")
        return
    for line in options.checks.read_text().splitlines():
        if words := shlex.split(line, comments=True):
            yield Command([*chaos_verb(options), *words], options.checks.parent)


def recordings_in(options: argparse.Namespace) -> list[Path]:
    found = options.recordings.glob("*/launches") if options.recordings else []
    return sorted(path.parent for path in found)


def without_recordings(what: str) -> LeftOut:
    return LeftOut(what, "make recordings with bench/precision.py, and give --recordings")


def latency(options: argparse.Namespace) -> Iterator[Task]:
    recordings = recordings_in(options)
    recorded: Words = ["--arch", "90", *recordings] if recordings else []
    yield Command([BUILD / "bench/latency", *recorded])
    if not recordings:
        yield without_recordings("the rows of recorded launches")


def precision(options: argparse.Namespace) -> Iterator[Task]:
    if not (recordings := recordings_in(options)):
        yield without_recordings("all")
        return
    check: Words = [ROOT / "bench/precision.py", "--build", BUILD, "check", "--held-out"]
    fast = ["--fast --arch 90 -O 1", "--fast --arch 100", "--fast --arch 80"]
    for flags in ("", "--arch 90", *fast):
        yield Command([*check, *flags.split(), *recordings])


def sass(options: argparse.Namespace) -> Iterator[Task]:
    found: dict[str, Path] = {}
    for name in LIBRARIES:
        paths = (path for top in options.libraries for path in sorted(top.rglob(f"{name}.so*")))
        if path := next((path for path in paths if path.parent.name != "stubs"), None):
            found[name] = path
        else:
            yield LeftOut(name, "name a folder that holds it with --libraries")
    sample = "--sample 200 --seed 2027"
    for names, flags in (
        (LIBRARIES[:1], ""),
        (LIBRARIES[1:2], sample),
        (LIBRARIES[2:], sample),
        (TIMED_LIBRARIES, "--sample 30 --seed 2027 --time"),
    ):
        if libraries := [found[name] for name in names if name in found]:
            yield Command([ROOT / "bench/libraries.py", *libraries, *flags.split()])


def traces(options: argparse.Namespace) -> Iterator[Task]:
    if not options.trace:
        yield LeftOut("all", "fetch the traces, and give --trace for each")
    for path, unit in options.trace:
        yield Command([REPRISE, "policy", "eval", "--trace", path, "--time-unit", unit])


def policies(options: argparse.Namespace) -> Iterator[Task]:
    yield Command([BUILD / "bench/policies", *(word for pair in options.trace for word in pair)])
    if not options.trace:
        yield LeftOut("the scenarios with real failures", "give --trace for each trace")
