"""Jobs on several hosts with disks of their own, through losses, partitions and a bad network."""

import json
import os
import signal
import subprocess

from hosts import Hosts
from job import BUILD, MEET, RANKS, REPRISE, RUN, RUN_AGAIN, STEPPER, JobTest, main, undisturbed

LOCAL = ["--local-dir", str(Hosts.local_disk)]
TALKER = ("/usr/bin/python3", str(BUILD / "tests/end_to_end/talker.py"))


class OnHosts(JobTest):
    def setUp(self):
        super().setUp()
        self.hosts = self.enterContext(Hosts(["head", "a", "b", "c"]))

    def launch(self, words, host="head"):
        with open(self.folder / "out", "a") as out, open(self.folder / "err", "a") as err:
            return self.hosts.start(
                host, words, self.folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )

    def start(self, *options, hosts="a:2,b:2,c:2", host="head"):
        place = ["-n", str(RANKS), "--hosts", hosts, "--node-timeout", "3s"]
        return self.launch([*RUN, *place, "--every", "2launches", *options, "--", *STEPPER], host)

    def start_held(self, *options, **where):
        """Returns at step 7, once its three checkpoints are committed."""
        self.hold(7)
        job = self.start(*options, **where)
        self.reach(7)
        self.wait_until(lambda: json.loads(self.verb("status", "--json"))["phase"] == "running")
        return job

    def verb(self, *words):
        done = self.hosts.run("head", [REPRISE, *words, "--dir", "job"], cwd=self.folder)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def end(self, job, status=0):
        self.assertEqual(job.wait(120), status, self.story())

    def runs_ranks(self, host):
        return any(name == "stepper" for _, name in self.hosts.processes(host))

    def packs_on(self, host):
        return {path.name for path in self.hosts.disk_of(host).glob("*/*/*.pack")}

    def test_a_lost_node_takes_no_checkpoint_with_it(self):
        job = self.start_held(*LOCAL)
        last = self.events("committed")[-1]
        self.assertEqual(last["tier"], "partner")
        self.assertEqual(self.packs_on("a"), self.packs_on("b"))
        self.assertTrue(self.packs_on("a") - set(os.listdir(self.folder / "job/store/packs")))
        self.assertIn("intact", self.verb("verify"))
        self.hosts.power_off("b")
        self.hear("b does not answer: c takes its ranks")
        self.hear("relaunch from")
        self.assertTrue(self.runs_ranks("c"))
        self.wait_until(lambda: self.packs_on("c"))  # Before any new checkpoint.
        self.let_go(7)
        self.end(job)
        self.assert_undisturbed()
        self.assert_recoveries("relaunch")
        self.assertEqual(self.events("recovery")[0]["checkpoint"], last["checkpoint"])
        self.assertEqual(self.read("out"), self.read("job/output/rank-0.stdout"))
        # Older packs may outlast their checkpoints on one of the hosts.
        newest = max(self.packs_on("a")).split("-")[0]
        on_a, on_c = ({p for p in self.packs_on(h) if p.startswith(newest)} for h in "ac")
        self.assertEqual(on_a, on_c)

    def test_a_host_that_is_cut_off_ends_its_ranks_before_they_run_elsewhere(self):
        job = self.start_held(*LOCAL)
        self.hosts.cut_off("a")  # Rank 0 is there, and could still write the job's files.
        self.wait_until(lambda: self.events("finished"))
        self.assertFalse(self.runs_ranks("a"))
        self.assertIn("on a: its agent has been silent", self.events("finished")[0]["text"])
        self.hear("relaunch from")
        self.hosts.reconnect("a")
        self.let_go(7)
        self.end(job)
        self.assert_undisturbed()

    def test_loss_and_delay_lose_no_node(self):
        self.hosts.degrade(loss=0.02, delay=0.005)
        faults = ["--inject", "kill:rank=3,launch=7", "--inject", "coordinator:launch=9"]
        place = ["-n", str(RANKS), "--hosts", "a,b", "--every", "3launches", *LOCAL]
        self.end(self.launch([*RUN, *place, *faults, "--", *STEPPER]))
        self.assert_undisturbed()
        self.assert_recoveries("rollback")
        self.assertEqual(len(self.events("takeover")), 1)

    def test_a_node_that_keeps_failing_is_left_out(self):
        faults = ["--inject", "node:rank=2,launch=5", "--inject", "gpu-lost:rank=3,launch=9"]
        self.end(self.start(*LOCAL, *faults))
        self.assert_undisturbed()
        self.assert_recoveries("relaunch", "relaunch")
        self.assertIn("b keeps failing: c takes its ranks", self.read("err"))

    def test_a_stopped_job_resumes_on_other_hosts_and_gpus(self):
        job = self.start_held(*LOCAL, hosts="a,b")
        job.send_signal(signal.SIGTERM)
        self.end(job, RUN_AGAIN)
        self.hosts.power_off("a")
        self.hosts.power_off("b")
        self.let_go(7)
        self.end(self.start(*LOCAL, hosts="c,head", host="c"))
        self.assert_undisturbed()
        self.assertEqual(self.events("recovery")[0]["lost_launches"], 0)

    def talk(self, feature, hosts):
        place = ["-n", str(RANKS), "--hosts", hosts, "--node-timeout", "10s", "--every", "1h"]
        return self.launch([*RUN, *place, "--", *TALKER, feature])

    def move(self, job, step):
        self.verb("checkpoint", "--stop")
        self.end(job, RUN_AGAIN)
        self.let_go(step)

    def test_connections_and_listeners_follow_their_ranks_to_other_hosts(self):
        for step in 0, 3, 6:
            self.hold(step)
        job = self.talk("messages", "a,b")
        self.wait_until(lambda: self.read("out").count("waiting") == RANKS)
        self.move(job, 0)  # Rank 0 does not listen yet.
        self.hosts.power_off("a")
        job = self.talk("messages", "b,c")
        self.reach(3)
        self.move(job, 3)
        job = self.talk("messages", "c:1,head:3")
        self.reach(6)
        self.move(job, 6)
        self.end(self.talk("messages", "b"))
        printed = self.read("job/output/rank-0.stdout")
        self.assertEqual(printed, "waiting\n" + undisturbed((*TALKER, "messages"))[0], self.story())

    def test_full_buffers_move_with_the_limits_of_older_kernels(self):
        for host in self.hosts.names:
            limit = "echo 4096 131072 6291456 >/proc/sys/net/ipv4/tcp_rmem"
            self.assertEqual(self.hosts.run(host, ["sh", "-c", limit]).returncode, 0)
        for step in 2, 3:
            self.hold(step)
        job = self.talk("flood", "a")
        self.reach(2)
        self.move(job, 2)
        job = self.talk("flood", "b:3,c:1")
        self.reach(3)
        self.verb("checkpoint")
        self.move(job, 3)
        self.end(self.talk("flood", "a"))
        self.assert_undisturbed((*TALKER, "flood"))

    def test_the_next_run_outwaits_the_ranks_of_one_whose_host_has_gone(self):
        self.start_held(hosts="a,b")
        self.hosts.power_off("head")
        job = self.start(hosts="a,b", host="c")
        self.hear("left no word of its end")
        self.hear("relaunch from")
        self.assertEqual(sum(name == "stepper" for _, name in self.hosts.processes("a")), 2)
        self.let_go(7)
        self.end(job)
        self.assert_undisturbed()

    def test_under_anothers_mpirun_a_relaunch_is_status_75(self):
        options = ["--every", "2launches", *LOCAL, "--inject", "node:rank=3,launch=7"]
        words = ["mpirun", "--host", "a:2,b:2", *RUN, *options, "--", *STEPPER]
        for status in (RUN_AGAIN, 0, 0):
            self.end(self.launch(words), status)
        self.assert_undisturbed()
        self.assert_recoveries("relaunch")
        self.assertEqual(self.read("err").count("already finished"), 1)

    def test_ranks_of_anothers_mpirun_must_ask_for_one_job(self):
        script = f"exec {' '.join(RUN)} -- echo shard $OMPI_COMM_WORLD_RANK"
        self.end(self.launch(["mpirun", "--host", "a,b", "sh", "-c", script]), 125)
        self.assertIn("rank 1 cannot start, or has another command", self.read("err"))
        self.assertEqual(self.read("out"), "")

    def test_ranks_without_mpi_meet_at_the_first_ones_host(self):
        for mode in ("--fresh", "--unprotected"):
            own = [*RUN, mode, "-n", str(RANKS), "--hosts", "b:2,a:2", "--", *MEET]
            anothers = ["mpirun", "--host", "b:2,a:2", *RUN, mode, "--", *MEET]
            for words, host in ((own, "head"), (own, "b"), (anothers, "b")):
                self.end(self.launch(words, host))
                self.assert_met_in_pairs(self.hosts.address_of("b"))

    def test_a_job_on_one_host_listens_only_on_loopback(self):
        self.hold(3)
        job = self.launch([*RUN, "-n", str(RANKS), "--", *STEPPER])
        self.reach(3)
        listening = self.hosts.run("head", ["ss", "-Hltnp"]).stdout.splitlines()
        ours = [line.split()[3] for line in listening if "reprise-coord" in line]
        self.assertEqual([address.split(":")[0] for address in ours], ["127.0.0.1"])
        self.let_go(3)
        self.end(job)


if __name__ == "__main__":
    main()
