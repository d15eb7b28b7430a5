#!/usr/bin/env python3
"""What Reprise costs a PyTorch job on the CPU, beside torch.save with a torchrun restart.

All times are by the wall clock, as the job prints it: its other clocks stand still in a checkpoint.
"""

import argparse
import itertools
import json
import math
import re
import signal
import statistics
import tempfile
import time
from pathlib import Path

from measuring import MIB, SECONDS_BETWEEN_FAILURES, Figures, compare, reprise
from pytorch_jobs import SCRIPTS, Job, add_python_option, protected, torchrun

RANKS = 2
WARM_STEPS = 10
TURN_SECONDS = 0.6
STEPS_LOST = 5


def stamps_of(job: Job) -> list[tuple[int, float]]:
    lines = re.findall(r"^step (\d+) at ([\d.]+)\n", job.output(), re.MULTILINE)
    return [(int(step), float(at)) for step, at in lines]


def times_since(job: Job, since: float) -> list[float]:
    return [at for _, at in stamps_of(job) if at >= since]


def await_steps(job: Job, steps: int) -> None:
    since = time.time()
    job.wait_until(lambda: len(times_since(job, since)) >= steps)


def start(folder: Path, python: Path, width: int, ours: bool, restarts: int = 0) -> Job:
    script = [
        str(SCRIPTS / "timed.py"),
        str(width),
        *(["--saves"] if restarts and not ours else []),
    ]
    command = torchrun(python, RANKS, script, restarts)
    if ours:
        return Job(folder, protected(command, "--every", "1h"))
    # In torchrun's own store, restarted workers may find the addresses of the dead ones.
    return Job(folder, ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", *command])


def take_turn(job: Job) -> float:
    """The mean step while every process of this job runs, and none of the other."""
    job.signal_all(signal.SIGCONT)
    since = time.time()
    time.sleep(TURN_SECONDS)
    job.wait_until(lambda: len(times_since(job, since)) >= 4)
    job.signal_all(signal.SIGSTOP)
    times = times_since(job, since)[1:]
    return (times[-1] - times[0]) / (len(times) - 1)


def measure_slowdown(python: Path, width: int, starts: int, turns: int) -> Figures:
    """Each start lays memory out anew, which moves a step's time by as much as is to be found."""
    ratios, steps = [], []
    for _ in range(starts):
        with (
            tempfile.TemporaryDirectory() as top,
            start(Path(top, "plain"), python, width, ours=False) as plain,
            start(Path(top, "ours"), python, width, ours=True) as ours,
        ):
            for job in (plain, ours):
                await_steps(job, WARM_STEPS)
            for job in (plain, ours):
                job.signal_all(signal.SIGSTOP)
            means: dict[Job, list[float]] = {plain: [], ours: []}
            for job in (plain, ours, ours, plain) * (turns // 2):
                means[job].append(take_turn(job))
        ratios.append(statistics.mean(means[ours]) / statistics.mean(means[plain]))
        steps.append(statistics.mean(means[plain]))
    return {
        "step_ms": 1e3 * statistics.mean(steps),
        "percent": 100 * (statistics.mean(ratios) - 1),
        "standard_error": 100 * statistics.stdev(ratios) / math.sqrt(starts),
    }


def save(job: Job, ours: bool) -> int:
    """Returns the bytes written, once they are."""
    if ours:
        reprise("checkpoint", "--dir", job.folder / "job")
        return int(job.events("committed")[-1]["packed"])
    (job.folder / "save").touch()
    job.wait_until(lambda: not (job.folder / "save").exists())
    return (job.folder / "saved.pt").stat().st_size


def save_and_kill(job: Job, ours: bool) -> Figures:
    await_steps(job, WARM_STEPS)
    before = [at for _, at in stamps_of(job)[-WARM_STEPS + 2 :]]
    step = (before[-1] - before[0]) / (len(before) - 1)
    written = save(job, ours)
    await_steps(job, STEPS_LOST)
    gaps = [late - early for early, late in itertools.pairwise(times_since(job, before[-1]))]

    reached = stamps_of(job)[-1][0]
    killed = time.time()
    job.kill_rank(1)

    def repeated() -> list[float]:
        return [at for number, at in stamps_of(job) if at > killed and number <= reached]

    job.wait_until(repeated)
    return {
        "stall_seconds": max(gaps) - step,
        "delay_seconds": sum(gaps) - step * len(gaps),
        "written_mib": written / MIB,
        "kill_to_step_seconds": repeated()[0] - killed,
    }


def measure_faults(python: Path, width: int, rounds: int, ours: bool) -> tuple[Figures, float]:
    """Medians, and the MiB of the first checkpoint, which the medians leave out."""
    with (
        tempfile.TemporaryDirectory() as top,
        start(Path(top), python, width, ours, restarts=rounds) as job,
    ):
        await_steps(job, WARM_STEPS)
        first = save(job, ours) / MIB
        found = [save_and_kill(job, ours) for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in found) for name in found[0]}, first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_python_option(parser)
    parser.add_argument("--width", type=int, default=4096, help="of the model that is saved")
    parser.add_argument("--short-width", type=int, default=1024, help="of that for the slowdown")
    parser.add_argument("--starts", type=int, choices=range(2, 100), default=6, metavar="N")
    parser.add_argument("--turns", type=int, choices=range(2, 100), default=12, metavar="N")
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=5, metavar="N")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    slowdown = measure_slowdown(options.python, options.short_width, options.starts, options.turns)
    baseline, _ = measure_faults(options.python, options.width, options.rounds, ours=False)
    ours, first_mib = measure_faults(options.python, options.width, options.rounds, ours=True)
    delay = max(ours["delay_seconds"], ours["stall_seconds"])
    interval = math.sqrt(2 * delay * SECONDS_BETWEEN_FAILURES)
    figures = {
        "slowdown": slowdown,
        "checkpoints": {"interval_seconds": interval, "percent": 100 * delay / interval},
        "first_checkpoint": {"written_mib": first_mib},
        **compare(baseline, ours),
    }
    if options.json:
        return print(json.dumps(figures, indent=2))
    for name, row in figures.items():
        print(f"{name:22}", "  ".join(f"{key} {value:.2f}" for key, value in row.items()))


if __name__ == "__main__":
    main()
