"""`reprise chaos`, as its users meet it."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from xml.etree import ElementTree

BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
REPRISE = str(BUILD / "bin/reprise")
STEPPER = str(BUILD / "tests/end_to_end/stepper")
EXCHANGE = str(BUILD / "tests/end_to_end/exchange")
RESUMER = str(BUILD / "tests/chaos/resumer")
EVENTS = Path(__file__).resolve().parent / "log_events.py"
QUIET = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
KILL = "--inject kill:launch=7"
# The journal cannot see a child with a cleared environment, so each start adds a line.
UNSEEN_WRITE = "env -i /bin/sh -c 'echo started >> starts'"
HAS_RESTARTED = f"{UNSEEN_WRITE}; [ $(wc -l < starts) -gt 1 ]"


def stepping(before):
    return ("sh", "-c", f"{before}; exec {STEPPER} 12")


class ChaosTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(self, words, status, stdin="", **settings):
        done = subprocess.run(
            words,
            cwd=self.folder,
            env=os.environ | settings,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, f"{words}\n{done.stdout}{done.stderr}")
        return done

    def chaos(self, options, *command, status=0, **more):
        words = [REPRISE, "chaos", "--json", *shlex.split(options), "--", *command]
        return json.loads(self.call(words, status, **more).stdout)

    def assert_holds(self, *names):
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), sorted(names))

    def junit(self):
        return ElementTree.parse(self.folder / "junit.xml").getroot()


class Campaigns(ChaosTest):
    def test_a_job_survives_every_kind(self):
        found = self.chaos("-n 2 --runs 11 --most 2 --junit junit.xml", EXCHANGE, "24")
        self.assertEqual(list(found)[:2], ["injected", "survived"])
        self.assertEqual(found["survived"], found["injected"])
        self.assertGreaterEqual(found["injected"], 11)
        self.assertEqual(len(found["kinds"]), 11)
        rungs = {"reexecute", "rollback", "relaunch", "takeover"}
        self.assertLessEqual(rungs, set(found["rungs"]))
        self.assertEqual((self.junit().get("tests"), self.junit().get("failures")), ("11", "0"))
        self.assert_holds("junit.xml")

    def test_a_seed_gives_its_faults_again(self):
        def faults(seed):
            found = self.chaos(f"--seed {seed} --runs 1 --faults kernel --unprotected", RESUMER)
            return found["runs"][0]["faults"]

        first = faults(3)
        self.assertEqual(faults(3), first)
        self.assertNotEqual(faults(4), first)

    def test_a_fault_that_never_fired_is_not_counted(self):
        found = self.chaos(
            f"{KILL} --inject nccl:launch=1 --inject disk-full:launch=1", STEPPER, "12"
        )
        self.assertEqual((found["injected"], found["survived"], found["never_fired"]), (2, 2, 1))
        self.assertEqual(found["rungs"], {"abandon": 1, "rollback": 1})
        unmet = "--every 1h --inject disk-full:launch=1 --junit junit.xml"
        found = self.chaos(unmet, STEPPER, "12", status=1)
        self.assertEqual((found["result"], found["survived"]), ("nothing_fired", 0))
        self.assertEqual((self.junit().get("skipped"), self.junit().get("failures")), ("1", "1"))

    def test_a_trace_is_replayed_until_it_ends(self):
        rows = ["0,down", "10,down", "20,up", "9000,down"]
        (self.folder / "trace.csv").write_text("\n".join(["at,what", *rows, ""]))
        reading = "--trace trace.csv --time-column at --time-unit s --where what=down"
        found = self.chaos(f"{reading} --faults kill -n 2", STEPPER, "12")
        self.assertEqual([len(run["fired"]) for run in found["runs"]], [2, 1])

    def test_a_job_without_launches_is_only_killed_and_its_failure_is_told(self):
        found = self.chaos("--runs 1 --faults kill,kernel", "sh", "-c", "sleep 0.7; echo a; exit 3")
        self.assertEqual(list(found["kinds"]), ["kill"])
        self.assertIn("ends with status 3", found["message"])

    def test_each_run_has_the_inputs_and_none_of_the_settings(self):
        (self.folder / "data").mkdir()
        (self.folder / "data/named").write_text("a\n")
        (self.folder / "unnamed").write_text("b\n")
        script = self.folder / "job.sh"
        script.write_text(f'#!/bin/sh\ncat - "$1" unnamed\necho c >> "$1"\nexec {STEPPER} 12\n')
        script.chmod(0o755)
        options = f"{KILL} --input unnamed --check 'head -3 | xargs | grep -x \"in a b\"'"
        settings = {"REPRISE_MAX_RESTARTS": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "1"}
        self.chaos(options, "./job.sh", "data/named", stdin="in\n", **settings)
        self.assertEqual((self.folder / "data/named").read_text(), "a\n")

    def test_an_interruption_leaves_nothing(self):
        words = [REPRISE, "chaos", "--", "sh", "-c", f"touch hold.3; exec {STEPPER} 12"]
        with subprocess.Popen(words, cwd=self.folder, **QUIET) as chaos:
            while chaos.poll() is None and not list(self.folder.glob("*/run/work/hold.3")):
                time.sleep(0.05)
            chaos.send_signal(signal.SIGINT)
        self.assertEqual(chaos.returncode, 130)
        self.assert_holds()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                self.assertNotIn(str(self.folder), str((process / "cwd").readlink()))


class Failures(ChaosTest):
    def test_one_is_shrunk_to_a_command_that_repeats_it(self):
        faults = f"--inject corrupt:launch=2,verified=yes {KILL} --inject nccl:launch=1"
        found = self.chaos(
            f"--every 1h {faults} --junit junit.xml", *stepping(UNSEEN_WRITE), status=1
        )
        self.assertEqual((found["injected"], found["survived"]), (2, 0))
        (failure,) = found["failures"]
        self.assertEqual(failure["faults"], ["kill:launch=7"])
        self.assertEqual(Path(failure["directory"], "work/starts").read_text(), "started\n" * 2)
        self.assertIn(failure["command"], self.junit().find("testcase/failure").text)
        table = self.call(["sh", "-c", failure["command"]], 1).stdout
        self.assertIn("the file starts has an extra `started`", table)
        self.assertRegex(table, r"\nkill +1 +0 +0 .* rollback 1\n")

    def test_a_file_elsewhere_is_compared(self):
        command = stepping(f"{UNSEEN_WRITE}; cp starts {self.folder}/result")
        found = self.chaos(f"--every 1h {KILL} --ignore-file starts", *command, status=1)
        self.assertIn("result has an extra", found["failures"][0]["failure"])

    def test_a_file_in_a_directory_elsewhere_is_compared(self):
        (self.folder / "out").mkdir()
        (self.folder / "out/r").touch()
        script = f'{UNSEEN_WRITE}; cat starts > "$0/r"; exec {STEPPER} 12'
        options = f"{KILL} --every 1h --ignore-file starts"
        found = self.chaos(options, "sh", "-c", script, str(self.folder / "out"), status=1)
        self.assertIn("out/r has an extra", found["failures"][0]["failure"])

    def test_an_old_result_does_not_pass_for_a_new_one(self):
        (self.folder / "result").write_text("done\n")
        script = f'{HAS_RESTARTED} && exec {STEPPER} 12; {STEPPER} 12 && echo done > "$0"'
        options = f"{KILL} --every 1h --ignore-file starts"
        found = self.chaos(options, "sh", "-c", script, "result", status=1)
        self.assertIn("written anew", found["failures"][0]["failure"])

    def test_a_run_that_hangs_fails(self):
        command = stepping(f"{HAS_RESTARTED} && touch hold.3")
        found = self.chaos(f"--every 1h --timeout 6s --no-probes {KILL}", *command, status=1)
        self.assertIn("had not ended", found["failures"][0]["failure"])

    def test_a_run_that_leaks_fails(self):
        leak = Path("/dev/shm", self.folder.name)
        self.addCleanup(leak.unlink, missing_ok=True)
        command = stepping(f'{HAS_RESTARTED} && touch "$LEAK"')
        found = self.chaos(f"--every 1h {KILL}", *command, status=1, LEAK=str(leak))
        self.assertIn(f"left behind {leak}", found["failures"][0]["failure"])


class VaryingJobs(ChaosTest):
    NOISY = stepping("date +'at %N'; date +'%N ns, result 1' >&2; date +%N > clock.txt")

    def test_one_never_passes(self):
        for options in ["", "--ignore '^at ' --mask '\\d+ ns'"]:
            found = self.chaos(f"{options} --junit junit.xml", *self.NOISY, status=1)
            self.assertEqual((found["result"], found["injected"]), ("varies", 0))
            self.assertEqual(self.junit().get("failures"), "1")
        self.assertIn("clock.txt", found["message"])

    def test_what_varies_can_be_left_out(self):
        self.chaos(f"{KILL} --ignore '^at ' --mask '\\d+ ns' --ignore-file '*.txt'", *self.NOISY)

    def test_progress_bars_log_times_and_pythons_caches_need_no_option(self):
        (self.folder / "module.py").touch()
        bar = "for n in $(seq $(($$ % 7))); do printf '\\r%s it/s' $(date +%N); done"
        log = 'date +"W0101 %T.%N $$ job.py:1] hello"'
        cache = f"{sys.executable} -m compileall -q module.py; sleep 1"
        self.chaos(KILL, *stepping(f"({log}; printf '\\r'; {bar}; echo .) >&2; {cache}"))

    def test_event_files_are_compared_by_what_they_say(self):
        def failure(steps, value, cut=0):
            logger = f"{sys.executable} {EVENTS} $steps $value $cut"
            later = f"if {HAS_RESTARTED}; then steps={steps} value={value} cut={cut}; fi"
            command = stepping(f"steps=1,2 value=5 cut=0; {later}; {logger}")
            options = f"--every 1h {KILL} --ignore-file starts --ignore ^seconds$"
            found = self.chaos(options, *command, status=int((steps, value, cut) != ("1,2", 5, 0)))
            return found["runs"][0]["failure"]

        self.assertFalse(failure("1,2", 5))
        self.assertIn("`loss` has an extra step 2", failure("1,2,2", 5))
        self.assertIn("`loss` lacks step 1", failure("2", 5))
        self.assertIn("`loss` has another value at step 1", failure("1,2", 6))
        self.assertIn("is cut short", failure("1,2", 5, cut=1))

    def test_a_mask_hides_nothing_else(self):
        command = stepping(f"{UNSEEN_WRITE}; echo $(date +%N) ns $(wc -l < starts) > result")
        options = f"--every 1h {KILL} --mask '[0-9]+ ns' --ignore-file starts"
        self.assertEqual(self.chaos(options, *command, status=1)["result"], "failed")

    def test_a_check_judges_every_run(self):
        found = self.chaos(f"{KILL} --check false", *self.NOISY, status=1)
        self.assertEqual((found["result"], found["runs"]), ("failed", []))
        check = "--check 'cmp starts $REPRISE_CHAOS_REFERENCE/starts'"
        found = self.chaos(f"--every 1h {KILL} {check}", *stepping(UNSEEN_WRITE), status=1)
        self.assertIn("--check ended with status 1", found["failures"][0]["failure"])


class OwnCheckpoints(ChaosTest):
    def test_good_ones_survive(self):
        kinds = ["kernel", "sticky", "kill", "preempt", "node"]
        faults = " ".join(f"--inject {kind}:launch={at}" for at, kind in enumerate(kinds))
        found = self.chaos(f"--unprotected {faults}", RESUMER)
        self.assertEqual(found["rungs"], {"restart": len(kinds)})

    def test_bad_ones_fail_by_their_output_alone(self):
        options = f"--unprotected {KILL} --ignore-file state"
        found = self.chaos(options, RESUMER, "forgetful", status=1)
        self.assertIn("unexpected `value", found["failures"][0]["failure"])


class BadInput(ChaosTest):
    def test_it_is_refused_by_name(self):
        for options, words in {
            "": "no command",
            "-- ./missing": "cannot run",
            "--runs 0 -- true": "--runs",
            "--seed x -- true": "--seed",
            "-n 0 -- true": "-n",
            "--faults kill,fire -- true": "`fire`",
            "--faults coordinator --unprotected -- true": "--unprotected",
            "--inject kill:rank=1,launch=0 -- true": "no rank 1",
            "--inject kill:launch=0 --faults kill -- true": "--inject",
            "--ignore ( -- true": "--ignore (",
            "--ignore a --check true -- true": "--check",
            "--trace missing -- true": "missing",
            "--where a=b -- true": "--trace",
            "--input missing -- true": "--input",
            "--junit missing/junit.xml -- true": "cannot write",
            "--every often -- true": "--every",
            "--hang-timeout off -- true": "hang",
            "--device abacus -- true": "--device",
            "--dir /dev/null -- true": "--dir",
        }.items():
            with self.subTest(options):
                self.assertIn(words, self.call([REPRISE, "chaos", *options.split()], 125).stderr)
                self.assert_holds()


if __name__ == "__main__":
    unittest.main()
