#!/usr/bin/env python3
"""Runs the launcher's script of mpijob.yaml, with stand-ins for mpirun, ssh and reprise."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

MANIFEST = Path(__file__).resolve().parents[2] / "deploy/kubernetes/mpijob.yaml"
SCRIPT = textwrap.dedent(re.search(r"- \|\n(.*?)\n +- launcher\n", MANIFEST.read_text(), re.S)[1])
STAND_INS = {
    # Ends with the first of `statuses`. With none left, it runs until it is stopped.
    "mpirun": """
        printf '%s\\n' "$@" >arguments
        trap 'echo signalled >>calls' TERM
        echo mpirun >>calls
        status=$(head -n 1 statuses)
        sed -i 1d statuses
        [ -z "$status" ] || exit "$status"
        until [ -e stop ]; do /bin/sleep 0.02; done
        /bin/sleep 0.2
        echo stopped >>calls
        exit "$(cat stop)"
    """,
    "reprise": 'echo "reprise $*" >>calls; echo "$STATUS_AT_STOP" >stop.new; mv stop.new stop',
    "ssh": '[ ! -e "$2.away" ] || { echo away >>calls; exit 255; }',
    "sleep": "/bin/sleep 0.02",
}


class Launcher(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, text in STAND_INS.items():
            (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (self.folder / name).chmod(0o755)
        (self.folder / "hostfile").write_text("worker-0 slots=4\nworker-1 slots=4\n")
        (self.folder / "calls").touch()

    def start(self, *statuses, status_at_stop=75):
        (self.folder / "statuses").write_text("".join(f"{status}\n" for status in statuses))
        launcher = subprocess.Popen(
            ["bash", "-c", SCRIPT, "launcher", "train", "two words"],
            cwd=self.folder,
            env={
                "PATH": f"{self.folder}:/usr/bin:/bin",
                "OMPI_MCA_orte_default_hostfile": "hostfile",
                "STATUS_AT_STOP": str(status_at_stop),
            },
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.addCleanup(self.end, launcher)
        return launcher

    def end(self, launcher):
        with contextlib.suppress(ProcessLookupError):
            if launcher.returncode is None:
                os.killpg(launcher.pid, signal.SIGKILL)
        launcher.wait()

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def wait_for(self, call):
        deadline = time.monotonic() + 20
        while call not in self.calls():
            self.assertLess(time.monotonic(), deadline, f"no {call} in {self.calls()}")
            time.sleep(0.01)

    def test_kubernetes_finds_nothing_to_expand(self):
        self.assertNotRegex(SCRIPT, r"\$[$(]")

    def test_75_is_run_again(self):
        self.assertEqual(self.start(75, 75, 0).wait(20), 0)
        self.assertEqual(self.calls(), ["mpirun"] * 3)
        arguments = (self.folder / "arguments").read_text().splitlines()
        self.assertEqual(arguments[-3:], ["--", "train", "two words"])

    def test_any_other_status_ends_the_launcher(self):
        for status in (1, 125, 137):
            self.assertEqual(self.start(75, status, 0).wait(20), status)

    def test_mpirun_waits_for_every_worker(self):
        (self.folder / "worker-1.away").touch()
        launcher = self.start(0)
        self.wait_for("away")
        self.assertNotIn("mpirun", self.calls())
        (self.folder / "worker-1.away").unlink()
        self.assertEqual(launcher.wait(20), 0)

    def test_sigterm_stops_the_job_by_a_checkpoint(self):
        launcher = self.start()
        self.wait_for("mpirun")
        launcher.terminate()
        self.assertEqual(launcher.wait(20), 75)
        self.assertEqual(self.calls(), ["mpirun", "reprise checkpoint --stop", "stopped"])

    def test_a_job_that_completes_after_sigterm_has_succeeded(self):
        launcher = self.start(status_at_stop=0)
        self.wait_for("mpirun")
        launcher.terminate()
        self.assertEqual(launcher.wait(20), 0)

    def test_sigterm_ends_the_wait_for_workers(self):
        (self.folder / "worker-0.away").touch()
        launcher = self.start(0)
        self.wait_for("away")
        launcher.terminate()
        self.assertEqual(launcher.wait(20), 75)
        self.assertNotIn("mpirun", self.calls())


if __name__ == "__main__":
    unittest.main()
