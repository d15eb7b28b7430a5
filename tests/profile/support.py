"""What the tests of the profiler's verbs share."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
REPRISE = BUILD / "bin/reprise"
PLANTED = BUILD / "tests/profile/planted"
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!-- \\ \x1b[2J\u009b\n{}"


def named(rows, start):
    (row,) = [row for row in rows if row["name"].startswith(start)]
    return row


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def reprise(self, *words, status=0, stdin=""):
        done = subprocess.run(
            [REPRISE, *map(str, words)],
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def report(self, directory="reprise-job"):
        report = json.loads(self.reprise("report", "--json", "--dir", directory).stdout)
        goodput = report["goodput"]
        parts = [goodput[f"{part}_seconds"] for part in ("useful", "stalled", "lost", "recovering")]
        self.assertAlmostEqual(sum(parts), goodput["wall_seconds"], places=6)
        return report

    def planted(self, *arguments, options=()):
        self.reprise("run", "--fresh", *options, "--", PLANTED, *arguments)
        return self.report()
