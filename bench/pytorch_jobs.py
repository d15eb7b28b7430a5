"""A PyTorch job that runs in a folder, for the benchmarks and for tests/pytorch."""

import argparse
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from measuring import PATIENCE_SECONDS, REPRISE, ROOT, Event, Words, events_of, family_of, text_of

PYTHON = ROOT / ".deps/torch/bin/python"
SCRIPTS = ROOT / "bench/pytorch"
ON_THE_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


def add_python_option(parser: argparse.ArgumentParser) -> None:
    def existing(text: str) -> Path:
        if not os.access(text, os.X_OK):
            parser.error(
                f"there is no {text}; run deploy/fetch_torch.sh --trainer, or give --python"
            )
        return Path(text).absolute()

    parser.add_argument("--python", type=existing, default=str(PYTHON), help="one that has PyTorch")


def torchrun(python: Path, ranks: int, script: Words, restarts: int = 0) -> Words:
    options = ["--standalone", f"--nproc-per-node={ranks}", f"--max-restarts={restarts}"]
    return [python, "-m", "torch.distributed.run", *options, *script]


def protected(command: Words, *options: str) -> Words:
    return [REPRISE, "run", "--device", "cpu", "--dir", "job", *options, "--", *command]


class JobFailed(Exception):
    """Its text ends with the last of the job's stderr."""


class Job:
    """Its stdout and stderr go to `out` and `err` in its folder. It does not outlive a `with`."""

    def __init__(
        self, folder: Path, command: Words, environment: Mapping[str, str] = ON_THE_CPU
    ) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        with open(folder / "out", "a") as out, open(folder / "err", "a") as err:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signal_all(signal.SIGCONT)
        # At the second, `run` stops without a checkpoint.
        while self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            time.sleep(0.5)

    def fail(self, why: str) -> None:
        raise JobFailed(f"{why}:\n{text_of(self.folder / 'err')[-4000:]}")

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.fail(f"the job hangs, or has ended early (status {self.process.poll()})")
            time.sleep(0.1)

    def end(self, status: int = 0) -> None:
        if self.process.wait(PATIENCE_SECONDS) != status:
            self.fail(f"the job ended with {self.process.returncode}, not {status}")

    def output(self) -> str:
        """Rank 0's, which under Reprise goes back with the job."""
        kept = self.folder / "job/output/rank-0.stdout"
        return text_of(kept if kept.exists() else self.folder / "out")

    def events(self, kind: str) -> list[Event]:
        return events_of(self.folder / "job", kind)

    def signal_all(self, number: int) -> None:
        if self.process.poll() is not None:
            return
        for pid in family_of(self.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill_rank(self, rank: int) -> None:
        for pid in family_of(self.process.pid)[1:]:
            if f"RANK={rank}" in text_of(Path(f"/proc/{pid}/environ")).split("\0"):
                return os.kill(pid, signal.SIGKILL)
        self.fail(f"rank {rank} has no process")
