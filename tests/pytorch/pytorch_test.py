"""The example under real PyTorch, on the CPU and gloo, held to what plain torchrun gives."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "bench"))

from measuring import REPRISE, ROOT, RUN_AGAIN, text_of  # noqa: E402
from pytorch_jobs import PYTHON, Job  # noqa: E402

RUN = [REPRISE, "run", "--device", "cpu", "--dir", "job"]
TORCH = PYTHON.parent
TORCHRUN = ["torchrun", "--nproc-per-node", "2"]
TRAIN = [str(HERE / "held.py"), str(ROOT / "examples/pytorch/train.py")]
TRAIN += ["--epochs", "3", "--steps", "20", "--workers", "1", "--width", "256"]
# As in an activated environment, on a machine without a GPU.
ENVIRONMENT = os.environ | {"PATH": f"{TORCH}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
ENVIRONMENT.pop("OMP_NUM_THREADS", None)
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
        return text_of(self.folder / name)

    def survive(self, words, **settings):
        def start():
            return Job(self.folder, [*RUN, "--every", "1h", *words], ENVIRONMENT | settings)

        def await_text(name, text):
            job.wait_until(lambda: text in self.read(name))

        for step in (18, 38, 58):
            (self.folder / f"hold.{step}").touch()
        with start() as job:
            await_text("out", "step 2 ")
            output_of([REPRISE, "checkpoint", "--dir", self.folder / "job"])
            (self.folder / "hold.18").unlink()
            await_text("out", "step 22 ")
            job.kill_rank(1)
            await_text("err", "SIGKILL: rollback to checkpoint 1; lost")
            (self.folder / "hold.38").unlink()
            await_text("out", "step 42 ")
            job.process.terminate()
            job.end(RUN_AGAIN)
        (self.folder / "hold.58").unlink()
        with start() as job:
            job.end()

        self.assertEqual(self.read("out"), undisturbed())
        self.assertEqual(self.read("job/output/rank-0.stdout"), undisturbed())
        self.assertEqual(
            [(each["rung"], each["checkpoint"]) for each in job.events("recovery")],
            [("rollback", 1), ("relaunch", 2)],
        )

    def test_ranks_of_run_survive_a_kill_and_a_stop(self):
        self.survive(["-n", "2", "--", "python3", *TRAIN], OMP_NUM_THREADS="1")

    def test_workers_of_torchrun_survive_a_kill_and_a_stop(self):
        self.survive(["--", *TORCHRUN, *TRAIN])

    def test_torchrun_itself_survives_as_one_rank(self):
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
