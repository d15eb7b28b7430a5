"""The parts of bench/run.py that measure checkpoints: their bytes, stalls and throughput."""

import argparse
import json
import mmap
import os
import shlex
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from math import sqrt
from pathlib import Path
from statistics import mean, median

from measuring import (
    BUILD,
    EXAMPLE,
    PATIENCE_SECONDS,
    REPRISE,
    Comparison,
    Figures,
    compare,
    reprise,
)

CALM_SECONDS = 1.5
SECONDS_BETWEEN_FAILURES = 3 * 3600
MIB = 2**20
# Its activations are 16 times its weights.
WIDE = "--steps 15 --inputs 16 --hidden 16384 --batch 256"
WIDE_EXAMPLE = f"-n 4 --every 23launches -- {shlex.quote(str(EXAMPLE))} {WIDE}"
WAYS = {
    "all on": [],
    "--share off": ["--share", "off"],
    "--recipes never": ["--recipes", "never"],
    "--cut anywhere": ["--cut", "anywhere"],
}


def step_ends(log: Path) -> list[float]:
    return [float(line) for line in log.read_text().split("\n")[:-1]]


def lost_in(ends: list[float], start: float, end: float, step_seconds: float) -> float:
    """The time of the steps that end between two moments, beyond what undisturbed steps take."""
    return sum(b - a - step_seconds for a, b in pairwise(ends) if start < b <= end)


def checkpoint_repeatedly(
    run: subprocess.Popen[bytes], job: Path, log: Path, rounds: int
) -> Figures:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(step_ends(log)) < 50:
        if run.poll() is not None or time.monotonic() > deadline:
            sys.exit("the job did not get going")
        time.sleep(0.1)
    calm = median(b - a for a, b in pairwise(step_ends(log)))
    saves, lost = [], []
    for _ in range(rounds):
        start = time.time()  # The clock of the job's log.
        reprise("checkpoint", "--dir", job)
        saves.append(time.time() - start)
        time.sleep(CALM_SECONDS)
        lost.append(lost_in(step_ends(log), start, time.time(), calm))
    return {"lost": mean(lost), "save": mean(saves)}


def time_checkpoints(options: argparse.Namespace, save: str) -> Figures:
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        job, log, stop, summary = (Path(folder) / name for name in ("job", "log", "stop", "json"))
        command: list[str | Path] = ["run", "-n", str(options.ranks), "--device", options.device]
        # Without probes, since a fallback would compare the baseline with itself.
        command += [
            "--dir",
            job,
            "--save",
            save,
            "--no-probes",
            "--every",
            "10h",
            "--summary",
            summary,
        ]
        command += ["--", BUILD / "bench/steps", str(options.mebibytes), stop]
        with log.open("w") as output, subprocess.Popen([REPRISE, *command], stdout=output) as run:
            try:
                figures = checkpoint_repeatedly(run, job, log, options.rounds)
            finally:
                run.kill()
        stop.touch()
        reprise(*command)
        lines = (job / "events.jsonl").read_text().splitlines()
        times = {event["event"]: event["time"] for event in map(json.loads, lines)}
        checkpoints = json.loads(summary.read_text())["checkpoints"]
    stall = checkpoints["stall_seconds"] / options.ranks / checkpoints["committed"]
    return {"stall": stall, **figures, "restore": times["recovery"] - times["started"]}


def compare_checkpoints(options: argparse.Namespace) -> Comparison:
    ours = time_checkpoints(options, "auto")
    print(f"--save auto: {ours}", file=sys.stderr)  # In case the slower half is cut off.
    return compare(time_checkpoints(options, "driver"), ours)


def steady_costs(options: argparse.Namespace, *way: str) -> Figures:
    """Means of bytes and medians of times, once the kernels have been analysed."""
    job = options.dir / "job"
    flags: list[str | Path] = ["--device", options.device, "--no-probes", "--fresh", "--dir", job]
    reprise("run", *flags, *way, *shlex.split(options.job or WIDE_EXAMPLE))
    events = map(json.loads, (job / "events.jsonl").read_text().splitlines())
    taken = [event for event in events if event["event"] == "committed"][2:]
    if not taken:
        sys.exit("the job took fewer than three checkpoints; give it a shorter --every")
    stall = median(it["stall_seconds"] + it["wait_seconds"] for it in taken)
    # Where saving and kernels share the cores, all of a save may be lost to the job.
    cost = stall + median(it["save_seconds"] for it in taken)
    return {
        "MiB stored": mean(it["device_stored"] + it["host_stored"] for it in taken) / MIB,
        "of it device": mean(it["device_stored"] for it in taken) / MIB,
        "stall, ms": 1000 * stall,
        "driver and CRIU, ms": 1000
        * median(it["dump_seconds"] + it["resume_seconds"] for it in taken),
        "hashing, ms": 1000 * median(it["hash_seconds"] for it in taken),
        "Young/Daly, %": 100 * cost / (sqrt(2 * stall * SECONDS_BETWEEN_FAILURES) - stall),
    }


def compare_savings(options: argparse.Namespace) -> Comparison:
    driver = steady_costs(options, "--save", "driver")
    # Under --save driver, device memory is part of the host's image.
    driver |= {"of it device": driver["MiB stored"], "hashing, ms": driver["stall, ms"]}
    rows: Comparison = {}
    for way, flags in WAYS.items():
        for name, row in compare(driver, steady_costs(options, *flags)).items():
            if not flags or name in ("of it device", "stall, ms"):
                rows[f"{way}: {name}"] = row
    return rows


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


def anonymous_mebibytes(pid: int) -> float:
    """The most that one agent under this process holds."""
    folder = Path(f"/proc/{pid}")
    if (folder / "comm").read_text() == "reprise-agent\n":
        return int((folder / "status").read_text().split("RssAnon:")[1].split()[0]) / 1024
    children = " ".join(path.read_text() for path in folder.glob("task/*/children")).split()
    return max(map(anonymous_mebibytes, map(int, children)), default=0)


def stop_and_resume(options: argparse.Namespace, mebibytes: int, *way: str) -> Figures:
    """Seconds for a save beside the job, for one that stops it, and for a restore from the disk."""
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        job, log, stop = (Path(folder) / name for name in ("job", "log", "stop"))
        command: list[str | Path] = [
            "run",
            "-n",
            str(options.ranks),
            "--device",
            options.device,
            *way,
        ]
        command += ["--dir", job, "--no-probes", "--every", "10h"]
        command += ["--", BUILD / "bench/steps", str(mebibytes), stop]
        with log.open("w") as output, subprocess.Popen([REPRISE, *command], stdout=output) as run:
            try:
                checkpoint_repeatedly(run, job, log, 1)
                agent = anonymous_mebibytes(run.pid)
                reprise("checkpoint", "--stop", "--dir", job)
            finally:
                run.kill()
        stop.touch()
        for path in (job / "store/packs").iterdir():
            with path.open("rb") as pack:
                os.posix_fadvise(pack.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        reprise(*command)
        events = list(map(json.loads, (job / "events.jsonl").read_text().splitlines()))
    beside, stopped = (event for event in events if event["event"] == "committed")
    times = {event["event"]: event["time"] for event in events}
    return {
        "stall": beside["stall_seconds"] + beside["wait_seconds"],
        "save beside the job": beside["save_seconds"],
        "save": stopped["save_seconds"],
        "restore": times["recovery"] - times["started"],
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
