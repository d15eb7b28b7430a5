"""Jobs under a real slurmctld and two slurmd, whose SIGTERM reaches every process."""

import shlex

from job import BUILD, MEET, RANKS, RUN, STEPPER, JobTest, main
from slurm import Slurm

# The example, whose NCCL reaches only one host on the CPU device.
TRAIN = (str(BUILD / "examples/train/train"), "--steps", "12", "--log-every", "1", "--batch", "8")
TRAIN += ("--inputs", "16", "--hidden", "16", "--outputs", "8")
BOTH_NODES = ["--nodes=2", f"--ntasks={RANKS}", "--ntasks-per-node=2"]


class UnderSlurm(JobTest):
    def setUp(self):
        super().setUp()
        self.slurm = self.enterContext(Slurm(kill_wait=20, grace_time=20))

    def story(self):
        jobs = self.slurm.run(["scontrol", "show", "job"], check=False).stdout
        return f"{super().story()}jobs:\n{jobs}slurmctld:\n{self.slurm.log()}"

    def submit(self, *options, sbatch=BOTH_NODES, before="exec", command=STEPPER):
        words = [*RUN, "-n", str(RANKS), "--node-timeout", "3s", *options, "--", *command]
        files = ["--output=out", "--error=err", "--open-mode=append"]
        return self.slurm.submit(f"{before} {shlex.join(words)}", *files, *sbatch, cwd=self.folder)

    def submit_held(self, *options, **how):
        self.hold(5)
        job = self.submit(*options, **how)
        self.reach(5)
        return job

    def end(self, job, state="COMPLETED"):
        self.wait_until(lambda: self.slurm.field(job, "JobState") == state)

    def assert_resumes_without_loss(self, job):
        self.slurm.hurry(job)
        self.let_go(5)
        self.end(job)
        self.assert_undisturbed()
        self.assert_recoveries("relaunch")
        self.assertEqual(self.events("recovery")[0]["lost_launches"], 0)
        self.assertEqual(self.read("out"), self.read("job/output/rank-0.stdout"))

    def test_a_batch_job_survives_a_fault_and_does_nothing_when_run_again(self):
        options = ["--every", "40launches", "--inject", "kill:rank=2,launch=60"]
        job = self.submit(*options, sbatch=["--nodes=1", f"--ntasks={RANKS}"], command=TRAIN)
        self.end(job)
        self.assert_undisturbed(TRAIN)
        self.assert_recoveries("rollback")
        before = self.read("out"), self.read("job/events.jsonl")
        self.slurm.run(["scontrol", "requeue", job])
        self.slurm.hurry(job)
        self.hear("already finished")
        self.end(job)
        self.assertEqual((self.read("out"), self.read("job/events.jsonl")), before)

    def test_a_requeued_job_loses_nothing(self):
        job = self.submit_held()
        self.slurm.run(["scontrol", "requeue", job])
        self.assert_resumes_without_loss(job)

    def test_a_preempted_job_saves_in_its_grace_time_and_comes_back(self):
        job = self.submit_held()
        urgent = self.slurm.submit("true", "--partition=high", "--nodes=2", "--exclusive")
        self.end(urgent)
        self.assertIn("preempted: requeueing", self.read("err"))
        self.assert_resumes_without_loss(job)

    def test_a_preempted_job_under_srun_comes_back(self):
        job = self.submit_held(before="exec srun --mpi=pmix")
        self.slurm.submit("true", "--partition=high", "--nodes=2", "--exclusive")
        self.assert_resumes_without_loss(job)

    def test_a_job_saves_and_requeues_itself_before_its_time_limit(self):
        # A limit is in minutes, so the script shortens the first run's. The first task is done.
        shorten = "scontrol update JobId=${SLURM_ARRAY_JOB_ID}_1 EndTime=now+20"
        before = '[ "$SLURM_ARRAY_TASK_ID" = 1 ] || exec echo >>first-task\n'
        before += f'[ -n "$SLURM_RESTART_COUNT" ] || {shorten}; exec'
        options = ["--fresh", "--on-event", '[ -n "$SLURM_RESTART_COUNT" ] || sleep 25']
        array = self.submit_held(*options, sbatch=[*BOTH_NODES, "-t5", "-a0-1"], before=before)
        self.hear("the time limit is near: requeueing")
        self.assert_resumes_without_loss(f"{array}_1")
        self.assertEqual(self.read("first-task"), "\n")

    def test_ranks_without_mpi_meet(self):
        for mode in ("--fresh", "--unprotected"):
            for before in ("exec", "exec srun --mpi=pmix"):
                self.end(self.submit(mode, before=before, command=MEET))
                self.assert_met_in_pairs(self.slurm.hosts.address_of("n1"))

    def test_a_cancelled_job_saves_and_stays_cancelled(self):
        job = self.submit_held()
        self.slurm.run(["scancel", job])
        self.end(job, "CANCELLED")
        self.assertEqual(self.slurm.field(job, "Restarts"), "0")
        self.assertNotIn("requeue", self.read("err"))
        self.assertEqual(self.events("finished")[0]["outcome"], "stopped")
        self.assertEqual(len(self.events("committed")), 1)

    def test_a_job_whose_node_goes_down_resumes_when_slurm_requeues_it(self):
        job = self.submit_held("--every", "2launches", "--local-dir", "/run/disk")
        self.wait_until(lambda: len(self.events("committed")) == 2)
        self.slurm.node_down("n2")
        self.slurm.node_up("n2")
        self.slurm.hurry(job)
        self.let_go(5)
        self.end(job)
        self.assert_undisturbed()
        self.assertEqual(self.events("recovery")[-1]["checkpoint"], 2)

    def test_too_short_a_grace_time_is_told_and_takes_a_nearer_tier(self):
        job = self.submit_held("--every", "2launches", "--local-dir", "/run/disk", "--grace", "1ms")
        self.hear("it will go to the local tier")
        self.slurm.run(["scontrol", "requeue", job])
        self.wait_until(lambda: self.events("finished"))
        self.assertEqual(self.events("committed")[-1]["tier"], "local")
        self.assert_resumes_without_loss(job)


if __name__ == "__main__":
    main()
