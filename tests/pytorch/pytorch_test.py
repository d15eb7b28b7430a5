"""The example under real PyTorch, on the CPU and gloo, held to what plain torchrun gives."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
REPRISE = str(Path(os.environ.get("REPRISE_BUILD_DIR", ROOT / "build")) / "bin/reprise")
RUN = [REPRISE, "run", "--device", "cpu", "--dir", "job"]
TORCH = ROOT / ".deps/torch/bin"
TORCHRUN = ["torchrun", "--nproc-per-node", "2"]
TRAIN = [str(HERE / "held.py"), str(ROOT / "examples/pytorch/train.py")]
TRAIN += ["--epochs", "3", "--steps", "20", "--workers", "1", "--width", "256"]
# As in an activated environment, on a machine without a GPU.
ENVIRONMENT = os.environ | {"PATH": f"{TORCH}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
ENVIRONMENT.pop("OMP_NUM_THREADS", None)
PATIENCE_SECONDS = 300
RUN_AGAIN = 75
SHOW = """
import json, os, sys
with open(f"{__file__}.{os.environ['RANK']}", "w") as file:
    json.dump([sys.executable, sys.orig_argv, dict(os.environ)], file)
"""


def output_of(words, status=0):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            words,
            cwd=folder,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert done.returncode == status, f"{words} ended with {done.returncode}:\n{done.stderr}"
    return done


@functools.cache
def undisturbed():
    return output_of([*TORCHRUN, *TRAIN]).stdout


class Survival(unittest.TestCase):
    """A hold only bounds how far the job gets, so most faults find it at work."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def start(self, words, settings):
        with open(self.folder / "out", "a") as out, open(self.folder / "err", "a") as err:
            self.job = subprocess.Popen(
                [*RUN, "--every", "1h", *words],
                cwd=self.folder,
                env=ENVIRONMENT | settings,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        self.addCleanup(self.job.wait)
        self.addCleanup(self.job.kill)

    def await_text(self, name, text):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in self.read(name):
            goes_on = self.job.poll() is None and time.monotonic() < deadline
            self.assertTrue(goes_on, f"waited in vain for `{text}`:\n{self.read('err')}")
            time.sleep(0.01)

    def process_of(self, rank):
        """The first that has this RANK, and not one of its loader's workers."""
        marks = f"={self.folder}/job/output/rank-".encode(), f"\0RANK={rank}\0".encode()

        def has_marks(process):
            environment = b"\0" + Path(f"/proc/{process}/environ").read_bytes()
            return all(mark in environment for mark in marks)

        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
                if has_marks(process.name) and not has_marks(parent):
                    return int(process.name)
        self.fail(f"rank {rank} has no process")

    def survive(self, words, **settings):
        for step in (18, 38, 58):
            (self.folder / f"hold.{step}").touch()
        self.start(words, settings)
        self.await_text("out", "step 2 ")
        output_of([REPRISE, "checkpoint", "--dir", self.folder / "job"])
        (self.folder / "hold.18").unlink()
        self.await_text("out", "step 22 ")
        os.kill(self.process_of(1), signal.SIGKILL)
        self.await_text("err", "SIGKILL: rollback to checkpoint 1; lost")
        (self.folder / "hold.38").unlink()
        self.await_text("out", "step 42 ")
        self.job.terminate()
        self.assertEqual(self.job.wait(PATIENCE_SECONDS), RUN_AGAIN, self.read("err"))
        (self.folder / "hold.58").unlink()
        self.start(words, settings)
        self.assertEqual(self.job.wait(PATIENCE_SECONDS), 0, self.read("err"))

        self.assertEqual(self.read("out"), undisturbed())
        self.assertEqual(self.read("job/output/rank-0.stdout"), undisturbed())
        events = map(json.loads, self.read("job/events.jsonl").splitlines())
        self.assertEqual(
            [(each["rung"], each["checkpoint"]) for each in events if each["event"] == "recovery"],
            [("rollback", 1), ("relaunch", 2)],
        )

    def test_ranks_of_run(self):
        self.survive(["-n", "2", "--", "python3", *TRAIN], OMP_NUM_THREADS="1")

    def test_workers_of_torchrun(self):
        self.survive(["--", *TORCHRUN, *TRAIN])

    def test_torchrun_itself_as_one_rank(self):
        self.survive(["-n", "1", "--", *TORCHRUN, *TRAIN])
        self.assertIn("torchrun itself runs in a rank, since -n is given", self.read("err"))


class Torchrun(unittest.TestCase):
    def workers_of(self, words):
        options = ["--nproc_per_node=2", "--role", "x", "--max-restarts", "3"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "show.py").write_text(SHOW)
            output_of([*words, *options, f"{folder}/show.py", "--role", "y"])
            texts = [Path(folder, f"show.py.{rank}").read_text() for rank in range(2)]
        return [json.loads(text.replace(folder, "")) for text in texts]

    def test_workers_get_what_it_would_give_them(self):
        # Those that are new in each run, and those that stand for its own process.
        varying = {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"}
        its_own = {"TORCHELASTIC_USE_AGENT_STORE", "TORCHELASTIC_ERROR_FILE"}
        expected = self.workers_of(["torchrun"])
        for mode in ("--fresh", "--unprotected"):
            found = self.workers_of([*RUN, mode, "--", "torchrun"])
            for (*command, given), (*our_command, ours) in zip(expected, found, strict=True):
                self.assertEqual(our_command, command)
                added = {name for name in given if given[name] != ENVIRONMENT.get(name)} - its_own
                self.assertGreater(added, {"RANK", "OMP_NUM_THREADS"} | varying)
                self.assertLessEqual(varying, ours.keys())
                for name in added - varying:
                    self.assertEqual(ours.get(name), given[name], name)

    def test_a_failure_has_its_status(self):
        for mode in ("--fresh", "--unprotected"):
            output_of([*RUN, mode, "--", *TORCHRUN, "--no-python", "sh", "-c", "exit 75"], status=1)


if __name__ == "__main__":
    if subprocess.run([ROOT / "deploy/fetch_torch.sh"]).returncode != 0:
        sys.exit("cannot install PyTorch")
    unittest.main()
