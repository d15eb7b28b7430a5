"""What a case of the GPU suite has to work with: a folder, a log, and a deadline."""

import os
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
        lines = (self.err.strip() or self.out.strip()).splitlines()
        return f"status {self.status}: {lines[-1] if lines else 'it said nothing'}"


class Trial:
    def __init__(self, folder: Path, deadline: float) -> None:
        self.folder = folder
        self.deadline = deadline
        self.log: list[str] = []
        self.data: object = None  # Goes into the report.

    def run(self, *command: str | Path, **environment: str) -> Done:
        words = [str(word) for word in command]
        self.log.append(f"$ {shlex.join(words)}")
        # Files and not pipes, which a process that is left behind would hold open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env={**os.environ, "TMPDIR": str(self.folder), **environment},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            late = False
            try:
                process.wait(max(self.deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                late = True
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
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
