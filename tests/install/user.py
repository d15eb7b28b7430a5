"""An ordinary user, who has a folder of their own and cannot see the checkout."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", ROOT / "build"))
NOBODY = 65534
HIDE = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def elf_files(folder):
    def is_elf(path):
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [path for path in folder.rglob("*") if path.is_file() and is_elf(path)]


def as_user(hidden):
    """The words that go before a command."""
    if os.geteuid() == 0:
        enter = ["unshare", "--mount"]
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    else:
        enter = ["unshare", "--mount", "--map-current-user", "--keep-caps"]
        drop = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all"]
    inner_first = sorted({path.resolve() for path in hidden}, reverse=True)
    return [*enter, "sh", "-c", HIDE, "sh", *inner_first, "--", *drop]


class UserTest(unittest.TestCase):
    hidden = (ROOT, BUILD, ROOT / ".deps/cuda")

    def setUp(self):
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="reprise-install-")))
        self.top.chmod(0o755)
        self.home = self.top / "home"
        self.home.mkdir()
        self.give(self.home)
        self.environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(self.home)}

    def give(self, path):
        if os.geteuid() == 0:
            output_of("chown", "-hR", f"{NOBODY}:{NOBODY}", path)

    def run_as_user(self, *command, status=0):
        done = subprocess.run(
            [*as_user(self.hidden), *command],
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, status, f"{command}\n{done.stdout}{done.stderr}")
        return done

    def install(self):
        """Gives a prefix with a space in it, to which the installed tree has been moved."""
        output_of("cmake", "--install", BUILD, "--prefix", self.top / "first", umask=0o022)
        return (self.top / "first").rename(self.top / "moved here")

    def assert_survives_a_kill(self, prefix):
        train = shutil.copy(BUILD / "examples/train/train", self.top)

        def run(weights, *options):
            job = ["--", train, "--steps", "20", "--log-every", "1", "--weights", weights]
            reprise = [prefix / "bin/reprise", "run", "-n", "2", "--device", "cpu"]
            return self.run_as_user(*reprise, *options, *job)

        expected = run("undisturbed", "--unprotected")
        faults = ["--every", "40launches", "--inject", "kill:rank=1,launch=150"]
        disturbed = run("disturbed", *faults, "--summary", "summary.json")

        self.assertRegex(disturbed.stderr, r"rank 1: SIGKILL .*rollback to checkpoint \d")
        summary = json.loads((self.home / "summary.json").read_text())
        self.assertEqual(summary["recoveries"]["rollback"], 1)
        self.assertIn("loss", expected.stdout)
        self.assertEqual(disturbed.stdout, expected.stdout)
        weights = [(self.home / name).read_bytes() for name in ("undisturbed", "disturbed")]
        self.assertTrue(weights[0] and weights[0] == weights[1], "the weights differ")
