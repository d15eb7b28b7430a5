"""Times checkpoints and restores of memory that all changes: stalls, throughput and scaling."""

import argparse
import json
import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from measuring import (
    BUILD,
    MIB,
    PATIENCE_SECONDS,
    REPRISE,
    Comparison,
    Figures,
    anonymous_mebibytes,
    compare,
    events_of,
    family_of,
    reprise,
    status_of,
)

CALM_SECONDS = 1.5


def lost_in(ends: list[float], start: float, end: float, step_seconds: float) -> float:
    """The time of the steps that end between two moments, beyond what undisturbed steps take."""
    return sum(b - a - step_seconds for a, b in pairwise(ends) if start < b <= end)


class Steps:
    """A job of bench/steps.cu, which takes checkpoints only when asked."""

    def __init__(self, folder: Path, *flags: str, mebibytes: int) -> None:
        self.job, self.log, self.stop = folder / "job", folder / "log", folder / "stop"
        self.summary = folder / "summary.json"
        # Without probes, since a fallback would compare the baseline with itself.
        self.words: list[str | Path] = ["run", *flags, "--no-probes", "--every", "10h"]
        self.words += ["--dir", self.job, "--summary", self.summary]
        self.words += ["--", BUILD / "bench/steps", str(mebibytes), self.stop]
        with self.log.open("w") as output:
            self.process = subprocess.Popen([REPRISE, *self.words], stdout=output)

    def step_ends(self) -> list[float]:
        return [float(line) for line in self.log.read_text().split("\n")[:-1]]

    def checkpoint(self, times: int) -> Figures:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self.step_ends()) < 50:
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit("the job did not get going")
            time.sleep(0.1)
        calm = median(b - a for a, b in pairwise(self.step_ends()))
        saves, lost = [], []
        for _ in range(times):
            start = time.time()  # The clock of the job's log.
            reprise("checkpoint", "--dir", self.job)
            saves.append(time.time() - start)
            time.sleep(CALM_SECONDS)
            lost.append(lost_in(self.step_ends(), start, time.time(), calm))
        return {"lost": mean(lost), "save": mean(saves)}

    def mebibytes_in_an_agent(self) -> float:
        statuses = map(status_of, family_of(self.process.pid))
        return max(anonymous_mebibytes(it) for it in statuses if it.get("Name") == "reprise-agent")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def forget_cached_packs(self) -> None:
        for path in (self.job / "store/packs").iterdir():
            with path.open("rb") as pack:
                os.posix_fadvise(pack.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def seconds_to_restore(self) -> float:
        """Resumes the job, which then ends."""
        self.stop.touch()
        reprise(*self.words)
        times = {event["event"]: event["time"] for event in events_of(self.job)}
        return float(times["recovery"] - times["started"])


@contextmanager
def started(options: argparse.Namespace, mebibytes: int, *way: str) -> Iterator[Steps]:
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        flags = ["-n", str(options.ranks), "--device", options.device, *way]
        steps = Steps(Path(folder), *flags, mebibytes=mebibytes)
        try:
            yield steps
        finally:
            steps.kill()


def time_checkpoints(options: argparse.Namespace, save: str) -> Figures:
    with started(options, options.mebibytes, "--save", save) as steps:
        figures = steps.checkpoint(options.rounds)
        steps.kill()
        restore = steps.seconds_to_restore()
        checkpoints = json.loads(steps.summary.read_text())["checkpoints"]
    stall = checkpoints["stall_seconds"] / options.ranks / checkpoints["committed"]
    return {"stall": stall, **figures, "restore": restore}


def compare_checkpoints(options: argparse.Namespace) -> Comparison:
    ours = time_checkpoints(options, "auto")
    print(f"--save auto: {ours}", file=sys.stderr)  # In case the slower half is cut off.
    return compare(time_checkpoints(options, "driver"), ours)


def direct_mebibytes_per_second(folder: Path, mebibytes: int) -> Figures:
    block = mmap.mmap(-1, 4 * MIB)
    block.write(os.urandom(len(block)))
    file = os.open(folder / "plain", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
    os.unlink(folder / "plain")
    offsets = range(0, mebibytes * MIB, len(block))
    start = time.monotonic()
    for offset in offsets:
        os.pwrite(file, block, offset)
    os.fsync(file)
    written = time.monotonic()
    for offset in offsets:
        os.preadv(file, [block], offset)
    read = time.monotonic()
    os.close(file)
    return {"save": mebibytes / (written - start), "restore": mebibytes / (read - written)}


def stop_and_resume(options: argparse.Namespace, mebibytes: int, *way: str) -> Figures:
    """Seconds for a save beside the job, for one that stops it, and for a restore from the disk."""
    with started(options, mebibytes, *way) as steps:
        steps.checkpoint(1)
        agent = steps.mebibytes_in_an_agent()
        reprise("checkpoint", "--stop", "--dir", steps.job)
        steps.kill()
        steps.forget_cached_packs()
        restore = steps.seconds_to_restore()
        beside, stopped = events_of(steps.job, "committed")
    return {
        "stall": beside["stall_seconds"] + beside["wait_seconds"],
        "save beside the job": beside["save_seconds"],
        "save": stopped["save_seconds"],
        "restore": restore,
        "MiB in an agent": agent,
    }


def compare_throughput(options: argparse.Namespace) -> Comparison:
    total = options.ranks * options.mebibytes
    rounds = [
        (
            direct_mebibytes_per_second(options.dir, total),
            stop_and_resume(options, options.mebibytes),
        )
        for _ in range(options.rounds)
    ]
    plain = {name: median(disk[name] for disk, _ in rounds) for name in rounds[0][0]}
    return compare(
        plain, {name: median(total / ours[name] for _, ours in rounds) for name in plain}
    )


def compare_scaling(options: argparse.Namespace) -> Comparison:
    sizes = (options.mebibytes // 10, options.mebibytes)
    return compare(*(stop_and_resume(options, size, "--staging-bytes", "64MiB") for size in sizes))
