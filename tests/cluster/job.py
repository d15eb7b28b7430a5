"""A test's own folder, and the stepper's job in it."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
REPRISE = str(BUILD / "bin/reprise")
STEPPER = (str(BUILD / "tests/end_to_end/stepper"), "12", "files")
MEET = (sys.executable, str(Path(__file__).resolve().parents[1] / "pytorch/meet.py"))
RANKS = 4
RUN_AGAIN = 75
# The rigs' hosts share the machine's GPUs, if it has any.
RUN = [REPRISE, "run", "--device", "cpu", "--dir", "job"]


@functools.cache
def undisturbed(command):
    """Its output, and the files that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        words = [*RUN, "--unprotected", "-n", str(RANKS), "--", *command]
        out = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout
        return out, {file.name: file.read_bytes() for file in Path(folder).iterdir()}


class JobTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def story(self):
        return f"\nstdout:\n{self.read('out')}stderr:\n{self.read('err')}"

    def wait_until(self, condition):
        deadline = time.monotonic() + int(os.environ.get("REPRISE_TEST_SECONDS", 120))
        while not condition():
            if time.monotonic() > deadline:
                self.fail(f"waited in vain{self.story()}")
            time.sleep(0.05)

    def hear(self, words):
        self.wait_until(lambda: words in self.read("err"))

    def hold(self, step):
        (self.folder / f"hold.{step}").touch()

    def let_go(self, step):
        (self.folder / f"hold.{step}").unlink()

    def reach(self, step):
        self.wait_until(lambda: f"step {step - 1} " in self.read("job/output/rank-0.stdout"))

    def events(self, kind):
        lines = self.read("job/events.jsonl").split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def assert_undisturbed(self, command=STEPPER):
        out, files = undisturbed(command)
        self.assertEqual(self.read("job/output/rank-0.stdout"), out, self.story())
        for name, contents in files.items():
            self.assertEqual((self.folder / name).read_bytes(), contents, name)

    def assert_met_in_pairs(self, address):
        """Of the last run of MEET."""
        ranks = json.loads(self.read("out").splitlines()[-1])
        shared = {"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": address}
        shared["MASTER_PORT"] = ranks[0]["MASTER_PORT"]
        expected = [{"RANK": str(r), "LOCAL_RANK": str(r % 2)} | shared for r in range(RANKS)]
        self.assertEqual(ranks, expected, self.story())

    def assert_recoveries(self, *rungs):
        recoveries = self.events("recovery")
        self.assertEqual([event["rung"] for event in recoveries], list(rungs), self.story())
        self.assertTrue(all(event["checkpoint"] > 0 for event in recoveries), self.story())


def main():
    if os.geteuid() != 0:
        print("SKIPPED: making hosts takes root; run this test with sudo", file=sys.stderr)
        sys.exit(77)
    unittest.main()
