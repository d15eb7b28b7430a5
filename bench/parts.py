"""Every benchmark by name, with the page on which its figures stand. The long ones come last."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import partial

import agreement
import checkpoints
import corruption
import fetched
import freed_blocks
import kernels
import overheads
import profiling
import recovery
import savings
from measuring import BUILD, ROOT, Comparison, Words
from tasks import Command, Table, Task

SOUNDNESS: Words = [
    BUILD / "tests/soundness/soundness_campaign",
    "--launches",
    "100000",
    "--huge",
    "20000",
]
SIMULATE = BUILD / "tests/simulation/simulate"

Tasks = Callable[[argparse.Namespace], Iterable[Task]]


class Device(Enum):
    CHOSEN = "the chosen device"
    CPU = "the CPU device"
    NONE = "the host alone"


@dataclass
class Part:
    page: str  # In docs/.
    tasks: Tasks
    device: Device = Device.CHOSEN


def table(
    measure: Callable[[argparse.Namespace], Comparison],
    title: str,
    baseline: str = "unprotected",
    ours: str = "protected",
) -> Tasks:
    return lambda options: [Table(title, baseline, ours, partial(measure, options))]


def commands(*lines: Words) -> Tasks:
    return lambda _: map(Command, lines)


def pytorch(script: str, *fetch_flags: str) -> Tasks:
    def tasks(options: argparse.Namespace) -> Iterable[Task]:
        if not options.python:
            yield Command([ROOT / "deploy/fetch_torch.sh", *fetch_flags])
        python: Words = ["--python", options.python] if options.python else []
        yield Command([ROOT / "bench" / script, *python])

    return tasks


STEP = "Microseconds per step of the example (goal: under 4% added)"
SAVES = ("--save driver", "--save auto")

PARTS = {
    "launches": Part(
        "benchmarks.md",
        table(overheads.compare_launches, "Nanoseconds per launch (goal: at most 1000 added)"),
    ),
    "latency": Part("benchmarks.md", fetched.latency, Device.NONE),
    "messages": Part(
        "benchmarks.md",
        table(overheads.compare_messages, "MPI (goals: 2000 ns added, a third of the bandwidth)"),
    ),
    "waits": Part(
        "benchmarks.md",
        table(overheads.compare_waits, "Per cent of a core for each rank that waits"),
    ),
    "opens": Part(
        "files.md", table(overheads.compare_opens, "Microseconds to open, write a line and close")
    ),
    "training": Part("benchmarks.md", table(overheads.compare_training, STEP)),
    "long-steps": Part(
        "benchmarks.md", table(overheads.compare_long_steps, f"With --batch 1024. {STEP}")
    ),
    "kernels": Part(
        "benchmarks.md",
        table(
            kernels.compare_kernels,
            "Microseconds per step in the example's kernels, on one core (goal: at most 5 times)",
            "scalar C++",
            "CPU device",
        ),
        Device.CPU,
    ),
    "savings": Part(
        "benchmarks.md",
        table(savings.compare_savings, "Per checkpoint in the steady state", *SAVES),
    ),
    "public-savings": Part("benchmarks.md", fetched.savings),
    "freed": Part(
        "benchmarks.md",
        table(
            freed_blocks.compare_freed_blocks,
            "MiB of device memory stored per checkpoint, with a caching allocator",
            "emptied",
            "kept",
        ),
    ),
    "checkpoints": Part(
        "benchmarks.md",
        table(checkpoints.compare_checkpoints, "Seconds (goal: half the stall)", *SAVES),
    ),
    "throughput": Part(
        "benchmarks.md",
        table(
            checkpoints.compare_throughput, "MiB per second (goal: 80%)", "direct I/O", "Reprise"
        ),
    ),
    "scaling": Part(
        "benchmarks.md",
        table(
            checkpoints.compare_scaling,
            "Seconds (goal: at most ten times; staging stays flat)",
            "a tenth",
            "all",
        ),
    ),
    "recovery": Part(
        "benchmarks.md",
        table(
            recovery.compare_recoveries,
            "Milliseconds from a fault to running again (goal: a third for a rollback)",
            "relaunch",
            "this rung",
        ),
    ),
    "verification": Part(
        "benchmarks.md",
        table(corruption.compare_verification, "Milliseconds per run", "at rate 0", "verified"),
    ),
    "public-verification": Part("benchmarks.md", fetched.verification),
    "scale": Part("benchmarks.md", commands([BUILD / "bench/scale"]), Device.NONE),
    "traces": Part("policies.md", fetched.traces, Device.NONE),
    "policies": Part("policies.md", fetched.policies, Device.NONE),
    "agreement": Part(
        "policies.md",
        table(
            agreement.compare_agreement,
            "The example under 40 kills, and the policy simulator (goal: within 10%)",
            "real",
            "simulated",
        ),
    ),
    "simulation": Part(
        "simulation.md",
        commands([SIMULATE, "--schedules", "100000"], [SIMULATE, "--plant", "all"]),
        Device.NONE,
    ),
    "soak": Part("chaos.md", commands([ROOT / "bench/soak.py"]), Device.CPU),
    "predictions": Part(
        "benchmarks.md",
        table(
            profiling.compare_predictions,
            "The cost model, per checkpoint (goal: a median error within 20%)",
            "measured",
            "with the error",
        ),
    ),
    "reports": Part(
        "benchmarks.md",
        table(
            profiling.compare_reports,
            "Seconds per report (goal: about ten times as long)",
            "10^6 spans",
            "10^7 spans",
        ),
    ),
    "sampling": Part(
        "benchmarks.md",
        table(
            profiling.compare_sampling,
            "Milliseconds per run (goal: under 0.5% added)",
            "--profile off",
            "sampled",
        ),
    ),
    "soundness": Part(
        "soundness.md",
        commands([*SOUNDNESS, "--regions", "20000"], [*SOUNDNESS, "--sass"]),
        Device.CPU,
    ),
    "precision": Part("precision.md", fetched.precision, Device.CPU),
    "sass": Part("sass.md", fetched.sass, Device.NONE),
    "pytorch-costs": Part("benchmarks.md", pytorch("pytorch_costs.py"), Device.NONE),
    "pytorch-proofs": Part("pytorch.md", pytorch("pytorch_proofs.py", "--trainer"), Device.NONE),
    "programs": Part("programs.md", fetched.programs),
    "chaos": Part("chaos.md", fetched.chaos),
}
