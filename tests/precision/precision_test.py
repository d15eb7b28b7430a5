"""Records a program of ours on the CPU device, and measures it with bench/precision.py."""

import json
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", ROOT / "build"))
PROGRAM = BUILD / "tests/precision/recorded"


def precision(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, ROOT / "bench/precision.py", "--build", BUILD, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


class Precision(unittest.TestCase):
    def setUp(self) -> None:
        self.recording = Path(self.enterContext(tempfile.TemporaryDirectory())) / "ours"

    def record(self, *options: str) -> None:
        done = precision("record", *options, self.recording, "--", PROGRAM)
        self.assertEqual(done.returncode, 0, done.stderr)

    def check(self, *options: str, status: int = 0) -> Any:
        done = precision("check", "--json", "--held-out", *options, self.recording)
        self.assertEqual(done.returncode, status, done.stderr)
        return json.loads(done.stdout)

    def test_false_negatives_are_counted_by_launch_and_by_kernel(self) -> None:
        self.record()
        report = self.check()
        self.assertEqual(
            report["figures"]["all"],
            {
                "kernels": 2,
                "launches": 6,
                "idempotent_kernels": 2,
                "idempotent_launches": 4,
                "false_negatives": 1,
                "by_launch": 0.25,
                "by_kernel": 0.5,
            },
        )
        self.assertEqual([miss["kernel"] for miss in report["misses"]], ["ours: count_if"])
        self.assertEqual((report["violations"], report["left_out"]), ([], []))
        self.assertEqual(self.check("--fast"), report)

    def test_machine_code_gives_the_figures_of_ptx(self) -> None:
        self.record()
        figures = self.check()["figures"]
        for options in (["--arch", "90"], ["--fast", "--arch", "80", "-O", "1"]):
            report = self.check(*options)
            self.assertEqual(report["figures"], figures)
            self.assertIn("SASS offset", report["misses"][0]["reason"])

    def test_launches_past_the_limits_are_left_out(self) -> None:
        self.record("--each", "2", "--until", "5")
        report = self.check()
        self.assertEqual(report["figures"]["all"]["launches"], 3)
        self.assertEqual([entry["launches"] for entry in report["left_out"]], [2])

    def test_a_launch_that_faults_is_left_out(self) -> None:
        done = precision("record", self.recording, "--", PROGRAM, "fault")
        self.assertIn("ended with status 1", done.stderr)
        report = self.check()
        self.assertEqual(report["figures"]["all"]["launches"], 6)
        self.assertEqual([entry["launches"] for entry in report["left_out"]], [1])

    def test_a_footprint_that_misses_a_byte_fails_the_check(self) -> None:
        self.record()
        self.check()
        nowhere = b"1\n" + struct.pack("QQ", 16, 17)
        (self.recording / "seen.0").write_bytes(b"not_idempotent\n" + nowhere + nowhere)
        self.assertEqual(len(self.check("--fast", status=1)["violations"]), 4)

    def test_bad_input_is_refused_with_a_remedy(self) -> None:
        self.assertIn("holds no recording", precision("check", self.recording).stderr)
        self.record()
        self.assertIn("not empty", precision("record", self.recording, "--", PROGRAM).stderr)
        self.assertIn("without --fast", precision("check", "--fast", self.recording).stderr)
        self.assertIn("give --arch too", precision("check", "-O", "1", self.recording).stderr)
        self.assertIn("give 80, 90", precision("check", "--arch", "9", self.recording).stderr)
        launches = self.recording / "launches"
        launches.write_text(launches.read_text()[:-40])
        done = precision("check", self.recording)
        self.assertEqual(done.returncode, 2)
        self.assertIn("record the program again", done.stderr)


if __name__ == "__main__":
    unittest.main()
