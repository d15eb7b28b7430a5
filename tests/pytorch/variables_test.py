"""RANK, MASTER_ADDR and their like on one host. It needs no PyTorch."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", HERE.parents[1] / "build"))
RUN = [str(BUILD / "bin/reprise"), "run", "--device", "cpu"]
MEET = ["--", sys.executable, str(HERE / "meet.py")]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3"]
MODES = (["--fresh"], ["--unprotected"])


class Variables(unittest.TestCase):
    def output_of(self, words, **settings):
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                words,
                cwd=folder,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def assert_three_met(self, words):
        ranks = json.loads(self.output_of(words))
        port = ranks[0]["MASTER_PORT"]
        shared = {"WORLD_SIZE": "3", "LOCAL_WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1"}
        self.assertEqual(
            ranks, [{"RANK": r, "LOCAL_RANK": r, "MASTER_PORT": port} | shared for r in "012"]
        )
        return int(port)

    def test_ranks_meet_at_a_port_that_the_kernel_does_not_hand_out(self):
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
        for mode in MODES:
            port = self.assert_three_met([*RUN, *mode, "-n", "3", *MEET])
            self.assertTrue(not low <= port <= high or high - low > 62_000)

    def test_ranks_meet_under_anothers_mpirun(self):
        for mode in MODES:
            self.assert_three_met([*MPIRUN, *RUN, *mode, *MEET])

    def test_the_users_own_are_kept(self):
        show = ["--", "sh", "-c", "echo $RANK $LOCAL_RANK $MASTER_ADDR $MASTER_PORT"]
        own = {"LOCAL_RANK": "0", "MASTER_ADDR": "localhost", "MASTER_PORT": "7"}
        for mode in MODES:
            lines = self.output_of([*RUN, *mode, "-n", "2", *show], **own).splitlines()
            self.assertEqual(sorted(lines), ["0 0 localhost 7", "1 0 localhost 7"])

    def test_a_lone_program_gets_none(self):
        show = ["--", "sh", "-c", "echo $RANK$WORLD_SIZE"]
        for mode in MODES:
            self.assertEqual(self.output_of([*RUN, *mode, *show]), "\n")
            self.assertEqual(self.output_of([*RUN, *mode, "-n", "1", *show]), "01\n")

    def test_the_users_path_chooses_the_program(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "true").write_text("#!/bin/sh\necho $PATH\n")
            Path(folder, "true").chmod(0o700)
            path = f"{folder}:{os.environ['PATH']}"
            for mode in MODES:
                self.assertEqual(
                    self.output_of([*RUN, *mode, "--", "true"], PATH=path), path + "\n"
                )

    def test_a_job_inside_a_rank_has_its_own(self):
        inner = ["env", *RUN, "-n", "3", *MEET]
        self.assert_three_met([*RUN, "--unprotected", "-n", "1", "--", *inner])


if __name__ == "__main__":
    unittest.main()
