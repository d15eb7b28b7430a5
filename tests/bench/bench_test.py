"""What bench/run.py runs, leaves out and reports. No figure is held to a value."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Driver(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def bench(self, *words, status=0):
        command = [sys.executable, "-B", ROOT / "bench/run.py", "--dir", self.folder, *words]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout

    def test_each_part_names_a_page_of_the_manual(self):
        pages = {line.split()[1] for line in self.bench("--list").splitlines()}
        self.assertTrue(pages)
        self.assertEqual([page for page in pages if not (ROOT / page).is_file()], [])

    def test_only_what_was_not_given_is_left_out(self):
        for name in ("programs/nw", "libraries/lib/libcublas.so.13", "recordings/sort/launches"):
            (self.folder / name).parent.mkdir(parents=True)
            (self.folder / name).touch()
        given = [f"--{it}={self.folder / it}" for it in ("programs", "libraries", "recordings")]
        run, left_out = self.bench("--dry-run", *given).split("\nLeft out:\n")
        for word in ("-- ./nw ", "libcublas.so.13", "recordings/sort"):
            self.assertIn(word, run)
        for line in ("chaos: hotspot;", "sass: libcublasLt;", "traces: all;"):
            self.assertIn(line, left_out)
        for line in ("chaos: nw;", "sass: libcublas;", "precision:"):
            self.assertNotIn(line, left_out)

    def test_it_goes_on_after_a_failure_and_names_the_device(self):
        (self.folder / "empty.csv").touch()
        words = ["--only", "traces", "opens", "--trace", self.folder / "empty.csv", "s"]
        found = json.loads(self.bench(*words, "--device=cpu", "--rounds=1", "--json", status=1))
        self.assertEqual([line.split(":")[0] for line in found["failed"]], ["traces"])
        self.assertGreater(found["opens"]["a log"]["ours"], 0)
        self.assertEqual(found["device"], "the CPU device")


if __name__ == "__main__":
    unittest.main()
