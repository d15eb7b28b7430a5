"""Holds `reprise report` and `reprise profile` to programs whose behaviour was planted."""

import json
import subprocess
import time
import unittest
from collections import defaultdict

from support import BUILD, HOSTILE, PLANTED, REPRISE, Case, named

MIB = 2**20
PAUSE_SECONDS = 0.06
WAITS = ("--verdicts", "verdicts.jsonl")  # So that no launch comes before its kernel's summary.


class Planted(Case):
    def test_a_slow_rank_is_the_straggler(self):
        for mode, rank, collective in (
            ("slow_nccl", 2, "ncclAllReduce"),
            ("slow_mpi", 1, "MPI_Barrier"),
        ):
            report = self.planted(mode, 10, rank, options=("-n", 3))
            self.assertEqual(report["straggler"], rank)
            row = named(report["collectives"], collective)
            self.assertEqual(row["count"], 30)
            self.assertGreater(row["wait_seconds"], 10 * PAUSE_SECONDS)

    def test_a_gap_is_found_with_its_cause(self):
        gaps = self.planted("gap", 10)["idle"]["gaps"]
        gap = gaps[0]
        self.assertEqual((gap["after"][:6], gap["before"][:4]), ("stream", "spin"))
        self.assertEqual(gap["host"], "load")
        # One of them may end with a copy aside instead.
        self.assertEqual(sum(gap["count"] for gap in gaps if gap["host"] == "load"), 10)
        self.assertGreater(gap["mean_seconds"], 0.9 * PAUSE_SECONDS)

    def test_kernels_are_placed_on_the_roofline(self):
        report = self.planted("kernels", 8, "update", options=WAITS)
        stream, spin = named(report["kernels"], "stream"), named(report["kernels"], "spin")
        self.assertEqual((stream["bytes"], stream["operations"]), (6 * MIB, MIB))
        self.assertEqual((spin["bytes"], spin["operations"]), (2048, 256 * 2 * 2000))
        self.assertEqual((stream["bound"], spin["bound"]), ("memory", "compute"))
        self.assertEqual(stream["verdicts"], {"idempotent": 8, "not_idempotent": 0, "unknown": 0})
        self.assertEqual(spin["verdicts"]["not_idempotent"], 8)
        self.assertEqual((report["steps"]["count"], report["steps"]["launches"]), (8, 2))
        self.assertAlmostEqual(
            named(report["ranges"], "update")["device_seconds"], stream["seconds"]
        )
        self.assertEqual(named(report["ranges"], "été €")["count"], 8)

    def test_counts_that_are_unknown_say_so(self):
        report = self.planted("kernels", 4, options=("--analysis", "off"))
        spin = named(report["kernels"], "spin")
        self.assertEqual([spin[key] for key in ("bytes", "operations", "bound")], [None] * 3)
        self.assertEqual((spin["bytes_basis"], spin["operations_basis"]), ("unknown", "unknown"))

    def test_overlap_is_told_from_its_absence(self):
        self.assertGreater(
            self.planted("overlap", 4, options=("-n", 2))["overlap"]["overlapped_seconds"], 0
        )
        self.assertLess(self.planted("kernels", 4, options=("-n", 2))["overlap"]["share"], 0.02)

    def test_bytes_are_predicted_at_each_position(self):
        report = self.planted(
            "scratch", 150, options=("--every", "64launches", "--cut", "anywhere", *WAITS)
        )
        positions = report["cost_model"]["positions"]
        self.assertEqual([row["allocated_bytes"] // MIB for row in positions], [8, 12, 12])
        taken = report["checkpoints"][1:]
        self.assertEqual({row["position"] for row in taken}, {0, 1, 2})
        for row in taken:
            self.assertIsNotNone(row["predicted_stall_seconds"])
            if row["position"] != 1:  # There the scratch memory holds what it was allocated with.
                self.assertAlmostEqual(
                    row["predicted_device_bytes"] / row["device_bytes"], 1, delta=0.2
                )
        self.assertLess(report["cost_model"]["median_bytes_error"], 0.2)


class Jobs(Case):
    def test_goodput_counts_what_faults_cost(self):
        faults = ("--inject", "kernel:launch=3", "--inject", "kill:launch=18")
        report = self.planted("gap", 12, options=("--every", "10launches", *faults))
        self.assertEqual([row["rung"] for row in report["recoveries"]], ["reexecute", "rollback"])
        self.assertGreater(report["goodput"]["lost_seconds"], 4 * PAUSE_SECONDS)
        self.assertGreater(report["goodput"]["useful_seconds"], 12 * PAUSE_SECONDS)
        self.assertGreater(report["goodput"]["recovering_seconds"], 0)
        stall = sum(row["stall_seconds"] for row in report["checkpoints"])
        self.assertAlmostEqual(report["goodput"]["stalled_seconds"] / stall, 1, delta=0.2)
        self.assertEqual(named(report["phases"], "snapshotting: dump")["count"], 2)
        self.assertEqual(report["cost_model"]["restore_basis"], "measured")

    def test_a_job_is_reported_while_it_runs_and_after_it_crashes(self):
        with subprocess.Popen(
            [REPRISE, "run", "--", PLANTED, "gap", "5000"], cwd=self.folder
        ) as job:
            try:
                deadline = time.monotonic() + 120
                while (
                    not (self.folder / "reprise-job/output/profile/steps").exists()
                    or not self.report()["steps"]
                ):
                    self.assertLess(time.monotonic(), deadline)
                    time.sleep(0.1)
                running = self.report()
            finally:
                job.kill()
        self.assertEqual(
            (running["job"]["state"], running["goodput"]["lost_seconds"]), ("running", 0)
        )
        self.assertEqual(len(running["cost_model"]["positions"]), 2)
        crashed = self.report()
        self.assertEqual(crashed["job"]["state"], "interrupted")
        self.assertGreater(crashed["goodput"]["lost_seconds"], 0)
        self.assertGreater(named(crashed["kernels"], "stream")["launches"], 1)

    def test_a_long_job_is_sampled(self):
        report = self.planted("library", 100_000, BUILD / "tests/profile/libproduct.so")
        self.assertLess(named(report["kernels"], "spin")["launches"], 20_000)
        self.assertEqual(report["warnings"], [])

    def test_a_job_without_a_profile_has_goodput(self):
        report = self.planted("kernels", 3, options=("--profile", "off"))
        self.assertEqual(
            (report["kernels"], report["warnings"]), ([], ["no spans have been recorded"])
        )
        self.assertGreater(report["goodput"]["useful_seconds"], 0)
        for option in ((), ("--html",), ("--trace",)):
            self.assertTrue(self.reprise("report", *option).stdout)

    def test_damage_to_the_profile_costs_neither_the_report_nor_the_job(self):
        command = ("run", "--inject", "preempt:launch=5", "--", PLANTED, "gap", 6)
        self.reprise(*command, status=75)
        for path in (self.folder / "reprise-job/output/profile").iterdir():
            path.write_bytes(path.read_bytes()[7:] + b"\xff" * 50)
        self.assertIn("damaged", " ".join(self.report()["warnings"]))
        self.reprise(*command)
        self.assertTrue(self.report()["kernels"])

    def test_names_stay_text(self):
        report = self.planted("kernels", 3, HOSTILE + "\udcff")
        self.assertEqual(named(report["ranges"], "</")["name"], HOSTILE + "\ufffd")
        text = self.reprise("report").stdout
        self.assertIn("</script><img", text)
        self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f\x7f-\x9f]")
        events = json.loads(self.reprise("report", "--trace").stdout)["traceEvents"]
        self.assertIn(HOSTILE + "\ufffd", {event["name"] for event in events})

    def test_the_trace_nests_and_joins_launches_to_kernels(self):
        self.planted("kernels", 20, options=("-n", 2, "--every", "15launches"))
        self.reprise("report", "--trace", "trace.json")
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        open_ends, flows = defaultdict(list), defaultdict(dict)
        for event in (event for event in events if event["ph"] == "X"):
            begin, ends = round(event["ts"] * 1000), open_ends[event["tid"]]
            while ends and ends[-1] <= begin:
                ends.pop()
            ends.append(begin + round(event["dur"] * 1000))
            self.assertEqual(ends, sorted(ends, reverse=True))
            flows[event.get("bind_id")][event["cat"]] = event
        joined = [flow for key, flow in flows.items() if key and "kernel" in flow]
        self.assertEqual(len(joined), 2 * 2 * 20)
        for flow in joined:
            self.assertEqual(flow["launch"]["name"], flow["kernel"]["name"])
            self.assertLessEqual(flow["launch"]["ts"], flow["kernel"]["ts"])
        self.assertLessEqual(
            {"step", "snapshotting", "dump", "ncclAllReduce"}, {event["name"] for event in events}
        )

    def test_bad_input_is_refused_with_a_remedy(self):
        self.planted("kernels", 1)
        for words, cause in (
            (("report", "--dir", "nowhere"), "holds no job"),
            (("report", "--html", "no/page.html"), "cannot write"),
            (("report", "--trace", "reprise-job/events.jsonl"), "belongs to the job"),
            (("report", "--json", "--html"), "only one"),
            (("report", "--html", "x", "--trace", "./x"), "the same file"),
            (("run", "--profile", "all", "--", "true"), "unknown value"),
            (("profile",), "no command"),
            (("profile", "--for", "soon", "--", "true"), "not a time"),
            (("profile", "--dir", "reprise-job", "--", "true"), "holds a job"),
            (("profile", "--", "./missing"), "cannot run"),
        ):
            self.assertRegex(self.reprise(*words, status=125).stderr, f"{cause}.*; ")
        self.assertFalse((self.folder / "reprise-profile").exists())
        self.assertEqual(self.report()["job"]["state"], "completed")


class Levelled(Case):
    def test_each_run_records_one_level_more(self):
        library = BUILD / "tests/profile/libproduct.so"
        done = self.reprise("profile", "--json", "--", PLANTED, "library", 700, library)
        report = json.loads(done.stdout)
        self.assertEqual(done.stderr.count("rank 0 ends"), 1)
        self.assertEqual(report, self.report("reprise-profile"))
        self.assertEqual([run["launches"] for run in report["runs"]], [700] * 5)
        self.assertTrue(all(isinstance(run["overhead"], float) for run in report["runs"][1:]))
        self.assertEqual(named(report["kernels"], "spin")["launches"], 700)
        self.assertEqual(named(report["calls"], "cublasGemmStridedBatchedEx")["count"], 700)
        self.assertEqual(len(report["checkpoints"]), 6)
        for depth, run in enumerate(report["runs"]):
            own = self.report(f"reprise-profile/runs/{run['level']}")
            found = [own["steps"], own["ranges"], own["calls"], own["levels"][3]["seconds"]]
            self.assertEqual(list(map(bool, found)), [level < depth for level in range(4)])
            if run["level"] == "ranges":
                self.assertEqual(report["ranges"][0]["name"], "step")
                self.assertAlmostEqual(
                    report["ranges"][0]["mean_seconds"], own["ranges"][0]["mean_seconds"]
                )

    def test_a_long_job_is_ended(self):
        done = self.reprise(
            "profile", "--json", "--for", "2s", "-n", 2, "--", PLANTED, "kernels", 10**9
        )
        self.assertEqual(json.loads(done.stdout)["steps"]["launches"], 2)

    def test_every_run_has_the_input_and_a_failure_ends_them(self):
        self.reprise("profile", "--", "grep", "-q", "word", stdin="word\n")
        self.reprise(
            "report",
            "--dir",
            "reprise-profile",
            "--html",
            "reprise-profile/profile.json",
            status=125,
        )
        self.assertIn(
            "no profile", self.reprise("profile", "--", "sh", "-c", "exit 3", status=3).stderr
        )
        self.assertIn(
            "not complete", self.reprise("report", "--dir", "reprise-profile", status=125).stderr
        )


if __name__ == "__main__":
    unittest.main()
