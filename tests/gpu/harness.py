"""What a case of the GPU suite has to work with: a folder, a log, and a deadline."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
REPRISE = BUILD / "bin/reprise"
ROUTINE = re.compile(r"^reprise: (injected|setting|no GPU found)|never fired$|ended with status")


class Verdict(Exception):
    """Ends a case with a result other than a pass."""

    result = ""


class Failed(Verdict):
    result = "fail"


class Skipped(Verdict):
    result = "skip"


class NotYetSupported(Verdict):
    result = "not yet supported"


@dataclass
class Done:
    status: int
    out: str
    err: str

    def complaint(self) -> str:
        lines = [
            line for line in (self.err.strip() or self.out).splitlines() if not ROUTINE.search(line)
        ]
        return f"status {self.status}: {' | '.join(lines[-2:]) or 'it said nothing'}"


def describe_processes(pid: int) -> list[str]:
    """Where the process, and each of its descendants, is stuck."""
    lines, folder = [], Path(f"/proc/{pid}")
    with contextlib.suppress(OSError):
        command = (folder / "cmdline").read_text().replace("\0", " ")[:150]
        tasks = list((folder / "task").iterdir())
        lines.append(f"{pid} {command}: {' '.join((task / 'wchan').read_text() for task in tasks)}")
        for task in tasks:
            for child in (task / "children").read_text().split():
                lines += ["  " + line for line in describe_processes(int(child))]
    return lines


class Trial:
    stopping = False  # The whole suite has been told to.

    def __init__(self, folder: Path, deadline: float) -> None:
        self.folder = folder
        self.deadline = deadline
        self.log: list[str] = []
        self.data: object = None  # Goes into the report.

    def seconds_left(self) -> float:
        return 0 if Trial.stopping else max(self.deadline - time.monotonic(), 0)

    def ends_in_time(self, process: subprocess.Popen[bytes]) -> bool:
        while process.poll() is None and self.seconds_left() > 0:
            time.sleep(0.02)
        if process.poll() is not None:
            return True
        self.log += describe_processes(process.pid)
        # First in a way that lets Reprise tidy up.
        for number in (signal.SIGINT, signal.SIGINT, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(1)
        return False

    def close(self) -> None:
        """Logs what its jobs and NCCL recorded."""
        for path in [*self.folder.rglob("events.jsonl"), *self.folder.glob("nccl-*.log")]:
            self.log += [f"[{path.name}]", path.read_text(errors="replace")]

    def run(self, *command: str | Path, **environment: str) -> Done:
        words = [str(word) for word in command]
        self.log.append(f"$ {shlex.join(words)}")
        # Files and not pipes, which a process that is left behind would hold open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env={
                    **os.environ,
                    "TMPDIR": str(self.folder),
                    "NCCL_DEBUG": "WARN",
                    "NCCL_DEBUG_FILE": f"{self.folder}/nccl-%p.log",
                    **environment,
                },
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            late = not self.ends_in_time(process)
            out.seek(0)
            err.seek(0)
            done = Done(
                process.returncode, *(f.read().decode(errors="replace") for f in (out, err))
            )
        self.log += [done.out, done.err, f"[status {done.status}]"]
        if late:
            raise Failed(f"{Path(words[0]).name} did not end by the deadline")
        return done

    def succeed(self, *command: str | Path, **environment: str) -> Done:
        done = self.run(*command, **environment)
        if done.status != 0:
            raise Failed(done.complaint())
        return done
