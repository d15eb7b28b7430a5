"""Usage: upgrade_test.py BUILD [TESTS...]

Jobs outlive the installation that started them, and a restore first checks what it needs.
REPRISE_EARLIER_BUILD names a build folder to start the jobs, in place of the one linked again.
"""

import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
EARLIER = os.environ.get("REPRISE_EARLIER_BUILD")
TRAIN = BUILD / "examples/train/train"
SMALL = ["--steps", "12", "--log-every", "1", "--batch", "8", "--inputs", "16", "--hidden", "16"]
PREEMPT = ["--every", "25launches", "--inject", "preempt:launch=60"]
INTERCEPTOR = "libreprise_interceptor.so"
RUN_AGAIN, OWN_FAILURE = 75, 125


def call(command, folder, **variables):
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


@functools.cache
def undisturbed():
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", "--device", "cpu", "-n", "2", "--unprotected", "--", TRAIN, *SMALL]
        done = call([BUILD / "bin/reprise", *words], folder)
    assert done.returncode == 0 and done.stdout, done.stderr
    return done.stdout


def flip_a_letter(program, text):
    """Changes neither its size nor its build id, which are all that CRIU compares."""
    contents = program.read_bytes()
    assert text in contents
    program.write_bytes(contents.replace(text, text.swapcase(), 1))


class JobCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.prefix = BUILD
        self.job = self.folder / "job"
        self.command = [TRAIN, *SMALL]
        self.ranks = 2
        self.probes = False
        self.wrapper = []
        self.shown = ""

    def install(self, name, *builds):
        """In place of the one before. Each build is laid over the last."""
        if self.prefix != BUILD:
            shutil.rmtree(self.prefix)
        self.prefix = self.folder / name
        for build in builds:
            for part in ("bin", "lib/reprise", "libexec/reprise"):
                for path in (build / part).rglob("*"):
                    copy = self.prefix / path.relative_to(build)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    if path.is_symlink() or path.is_file():
                        copy.unlink(missing_ok=True)
                        shutil.copy(path, copy, follow_symlinks=False)

    def install_earlier(self, name):
        builds = [Path(EARLIER)] if EARLIER else [BUILD, BUILD / "tests/upgrade/other"]
        self.install(name, *builds)

    def verb(self, name, *options, status=0, **variables):
        words = [*self.wrapper, self.prefix / "bin/reprise", name, "--dir", self.job, *options]
        done = call(words, self.folder, **variables)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def run_job(self, *options, status=0, **variables):
        usual = [
            "--device",
            "cpu",
            "-n",
            str(self.ranks),
            *([] if self.probes else ["--no-probes"]),
        ]
        done = self.verb("run", *usual, *options, "--", *self.command, status=status, **variables)
        self.shown += done.stdout
        return done

    def recoveries(self):
        events = map(json.loads, (self.job / "events.jsonl").read_text().splitlines())
        return [(e["rung"], e["checkpoint"] > 0) for e in events if e["event"] == "recovery"]

    def expect_refusal(self, *words):
        """Which costs no checkpoint."""
        before = sorted((self.job / "store/manifests").glob("*.manifest"))
        said = self.run_job(status=OWN_FAILURE).stderr
        for word in words:
            self.assertIn(str(word), said)
        self.assertEqual(sorted((self.job / "store/manifests").glob("*.manifest")), before)

    def expect_resumes(self):
        done = self.run_job()
        self.assertEqual(self.shown, undisturbed())
        self.assertEqual(self.recoveries()[-1], ("relaunch", True))
        return done


class TwoBuilds(JobCase):
    def test_a_job_resumes_and_recovers_when_a_later_build_has_replaced_its_own(self):
        self.install_earlier("reprise")
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        self.install("reprise", BUILD)
        kept = (self.job / "reprise-runtime" / INTERCEPTOR).read_bytes()
        self.assertNotEqual(kept, (self.prefix / "lib/reprise" / INTERCEPTOR).read_bytes())
        self.verb("verify")
        faults = ["--inject", "kernel:launch=80", "--inject", "kill:rank=1,launch=120"]
        done = self.run_job("--every", "25launches", *faults)
        self.assertIn("the job keeps the interceptor of", done.stderr)
        self.assertEqual(self.shown, undisturbed())
        rungs = [rung for rung, _ in self.recoveries()]
        self.assertEqual(rungs, ["relaunch", "reexecute", "rollback"])
        self.assertEqual(self.recoveries()[::2], [("relaunch", True), ("rollback", True)])

    def test_a_job_resumes_when_its_build_has_gone_and_a_later_one_is_elsewhere(self):
        self.install_earlier("first place")
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        self.install("second place", BUILD)
        self.expect_resumes()

    def test_a_damaged_runtime_is_found_and_only_its_own_build_mends_it(self):
        self.install_earlier("reprise")
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        kept = self.job / "reprise-runtime" / INTERCEPTOR
        flip_a_letter(kept, b"internal error")
        self.install("reprise", BUILD)
        self.assertIn(str(kept), self.verb("verify", status=1).stdout)
        self.expect_refusal(kept, "resume with Reprise")
        self.install_earlier("reprise")
        self.assertIn("has been copied again", self.expect_resumes().stderr)

    def test_a_lost_runtime_is_made_again_only_by_its_own_build(self):
        self.install_earlier("reprise")
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        shutil.rmtree(self.job / "reprise-runtime")
        self.install("reprise", BUILD)
        self.expect_refusal("reprise-runtime", "the build of Reprise that started the job")
        self.assertIn(INTERCEPTOR, self.verb("verify", status=1).stdout)
        self.install_earlier("reprise")
        self.expect_resumes()


class Paths(JobCase):
    def test_a_job_resumes_after_a_chmod_of_its_directory(self):
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        subprocess.run(["chmod", "-R", "g+rX", self.job], check=True)
        self.expect_resumes()

    def test_a_rank_cannot_become_a_user_who_would_run_without_the_interceptor(self):
        self.ranks = 1
        self.command = ["setpriv", "--reuid=65534", "echo", "unseen"]
        done = self.run_job(status=127)
        self.assertEqual(done.stdout, "")
        self.assertIn("setresuid failed", done.stderr)

    def test_a_program_started_after_a_restore_is_intercepted_wherever_the_job_lies(self):
        self.job = self.folder / "job at 12:30"
        self.ranks = 1
        train = shlex.join(map(str, self.command))
        # The script asks for the stop itself, and so is certainly saved before the program starts.
        stop = "touch waiting; until test -e go; do sleep 0.05; done"
        self.command = ["sh", "-c", f"{stop}; export LD_LIBRARY_PATH=/nowhere; {train}"]
        asker = f"until test -e waiting; do sleep 0.05; done; exec {shlex.quote(str(BUILD))}/bin/"
        asker += f"reprise checkpoint --stop --dir {shlex.quote(str(self.job))}"
        with subprocess.Popen(["sh", "-c", asker], cwd=self.folder) as stopper:
            try:
                self.run_job(status=RUN_AGAIN)
            finally:
                stopper.kill()
        (self.folder / "go").touch()
        self.run_job("--inject", "kernel:launch=20")
        self.assertEqual([rung for rung, _ in self.recoveries()], ["relaunch", "reexecute"])

    def test_a_space_in_the_installation_stops_no_job_without_checkpoints(self):
        self.install("a b", BUILD)
        self.assertEqual(self.run_job("--unprotected").stdout, undisturbed())
        self.command, train = ["printenv", "LD_PRELOAD"], self.command
        self.assertRegex(self.run_job("--unprotected").stdout, r"^/[^ :]+:/[^ :]+:/[^ :]+\n")
        self.command = train
        done = self.run_job("--inject", "kernel:launch=20", REPRISE_CRIU="false")
        self.assertIn("no checkpoints on this machine", done.stderr)
        self.assertEqual(done.stdout, undisturbed())
        self.assertEqual(self.recoveries(), [("reexecute", False)])

    @unittest.skipUnless(os.geteuid() == 0, "mounting a file system takes root")
    def test_a_job_directory_that_runs_no_programs_leaves_the_job_on_the_installation(self):
        self.job.mkdir()
        mount = ["unshare", "--mount", "sh", "-ec"]
        mount += ['mount -t tmpfs -o noexec,mode=700 none job; exec "$@"', "sh"]
        words = ["run", "--dir", "job", "--device", "cpu", "-n", "2", "--no-probes"]
        words += ["--every", "25launches", "--inject", "kill:launch=100", "--", *self.command]
        done = call([*mount, BUILD / "bin/reprise", *words], self.folder)
        self.assertEqual((done.returncode, done.stdout), (0, undisturbed()), done.stderr)
        self.assertIn("cannot hold a copy of Reprise's libraries", done.stderr)
        self.assertIn("rollback to checkpoint", done.stderr)

    @unittest.skipUnless(os.geteuid() == 0, "mounting a file system takes root")
    def test_a_host_that_runs_no_programs_from_the_job_directory_costs_no_checkpoint(self):
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        script = 'mount --bind job job; mount -o remount,bind,noexec job; exec "$@"'
        self.wrapper = ["unshare", "--mount", "sh", "-ec", script, "sh"]
        self.expect_refusal("mount it without noexec")
        self.wrapper = []
        self.expect_resumes()


class Needs(JobCase):
    def test_a_program_with_other_bytes_is_refused_by_name_until_it_is_put_back(self):
        program = Path(shutil.copy(TRAIN, self.folder))
        self.command[0] = program
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        needs = json.loads(self.verb("ls", "--needs", "--json").stdout)
        names = {Path(file["path"]).name for file in needs["files"]}
        self.assertLessEqual({"train", "libc.so.6", INTERCEPTOR}, names)
        self.assertFalse([file for file in needs["files"] if file["path"].startswith(str(BUILD))])

        flip_a_letter(program, b"loss")
        self.assertIn(f"{program}: changed", self.verb("ls", "--needs", status=1).stdout)
        self.expect_refusal(f"{program} is not the same", "put it back")
        shutil.copy(TRAIN, program)
        self.expect_resumes()

    def test_another_driver_gpu_type_or_link_is_refused_before_anything_is_restored(self):
        self.probes = True
        self.run_job(*PREEMPT, status=RUN_AGAIN)
        for name, change, word in [
            ("job.json", {"driver": "libcuda.so.570.1"}, "made with libcuda.so.570.1"),
            ("job.json", {"device_names": ["Another GPU"] * 2}, "made on Another GPU"),
            ("job.json", {"ranks": 0}, "is damaged"),
            ("reprise-runtime/runtime.json", {"link": 1 << 30}, "does not speak"),
        ]:
            file = self.job / name
            original = file.read_text()
            file.write_text(json.dumps(json.loads(original) | change))
            self.expect_refusal(word, "--fresh")
            file.write_text(original)
        self.assertEqual(self.recoveries(), [])
        self.expect_resumes()


if __name__ == "__main__":
    unittest.main(verbosity=2)
