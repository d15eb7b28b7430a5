"""A private Slurm cluster on the hosts of hosts.py: a controller on "head", and nodes n1 and n2.

Partition `low` is the default. Jobs in `high` preempt its jobs, which are then requeued.
"""

import os
import re
import shutil
import subprocess
import time

from hosts import Hosts
from machine import CLEAN_ENVIRONMENT

HEAD = "head"
NODES = ["n1", "n2"]
# Every host has a /run of its own.
HOME = "/run/slurm"

CONFIGURATION = """
ClusterName=rig
SlurmctldHost=head
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={home}/log
SlurmdLogFile={home}/log
PlugStackConfig={home}/plugstack.conf
TmpFS=/dev/shm
MailProg=/bin/true
ProctrackType=proctrack/{proctrack}
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait={kill_wait}
ReturnToService=2
PropagateResourceLimits=NONE
# A requeued job waits until its credential has expired.
AuthInfo=cred_expire=5
MessageTimeout=5
TCPTimeout=1
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,sched_min_interval=0,batch_sched_delay=0
NodeName=n[1-2] CPUs=4 RealMemory=1024
PartitionName=low Nodes=ALL Default=YES PriorityTier=1 PreemptMode=REQUEUE GraceTime={grace_time}
PartitionName=high Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


class Slurm:
    def __init__(self, proctrack="linuxproc", kill_wait=5, grace_time=0):
        # proctrack/cgroup would leave groups behind in the machine's own hierarchy.
        if proctrack not in ("linuxproc", "pgid"):
            raise ValueError(f"proctrack is {proctrack!r}; use 'linuxproc' or 'pgid'")
        self.hosts = Hosts([HEAD, *NODES])
        self.environment = Hosts.environment | {"SLURM_CONF": f"{HOME}/slurm.conf"}
        self._key = os.urandom(32).hex()
        self._configuration = CONFIGURATION.format(
            home=HOME, proctrack=proctrack, kill_wait=kill_wait, grace_time=grace_time
        )

    def __enter__(self):
        for program in ("munged", "slurmctld", "slurmd", "sbatch"):
            if not shutil.which(program, path=CLEAN_ENVIRONMENT["PATH"]):
                raise FileNotFoundError(f"{program} is not installed: run deploy/setup.sh")
        self.hosts.__enter__()
        try:
            self._boot(HEAD, "slurmctld")
            self._wait(lambda: "Running as primary" in self.log(), "slurmctld to start")
            for node in NODES:
                self._boot(node, "slurmd")
            for node in NODES:
                self._wait_for_node(node)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.hosts.__exit__()

    def start(self, argv, env=None, **options):
        """Starts a command on the head. `env` is added to our environment."""
        return self.hosts.start(HEAD, argv, env=self._environment(env), **options)

    def run(self, argv, env=None, check=True, **options):
        """Runs a command on the head, as Hosts.run does. `env` is added to our environment."""
        result = self.hosts.run(HEAD, argv, env=self._environment(env), **options)
        if check and result.returncode != 0:
            raise RuntimeError(f"{argv} ended with {result.returncode}: {result.stderr}")
        return result

    def submit(self, script, *options, cwd=None, env=None):
        """Submits a script, given as text or as a Path, and returns the job's id.

        Without `cwd` the job runs, and leaves its output, in its first node's local disk.
        """
        text = script if isinstance(script, str) else script.read_text()
        if not text.startswith("#!"):
            text = "#!/bin/bash\n" + text
        command = ["sbatch", "--parsable", *options]
        return int(self.run(command, env, input=text, cwd=cwd or Hosts.local_disk).stdout)

    def field(self, job, name):
        """A field of `scontrol show job`, up to its first space."""
        shown = self.run(["scontrol", "show", "job", job]).stdout
        if not (found := re.search(rf"(?:^|\s){re.escape(name)}=(\S*)", shown)):
            raise KeyError(f"no {name} in {shown}")
        return found[1]

    def wait_for(self, job, *states, timeout=60):
        self._wait(lambda: self.field(job, "JobState") in states, f"job {job}: {states}", timeout)

    def hurry(self, job, restarts=1, timeout=60):
        """Waits until a job has been requeued so many times, and lets it start again at once."""
        self._wait(
            lambda: int(self.field(job, "Restarts")) >= restarts
            and self.field(job, "JobState") != "COMPLETING",
            f"job {job} to be requeued",
            timeout,
        )
        time.sleep(2)  # A credential of the second in which the last was revoked is refused.
        # This is refused if the job has started again by itself.
        self.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=False)

    def node_down(self, node):
        """The node loses power, and Slurm is told at once."""
        self.hosts.power_off(node)
        self.run(["scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test"])

    def node_up(self, node):
        self.hosts.power_on(node)
        self._boot(node, "slurmd")
        self._wait_for_node(node)

    def log(self, host=HEAD):
        """What slurmctld, or a node's slurmd, has logged."""
        return self.hosts.run(host, ["cat", f"{HOME}/log"], cwd="/").stdout

    def _environment(self, extra):
        # The tests may themselves run in a job of a real cluster.
        theirs = ("SLURM", "SBATCH_", "SALLOC_", "SRUN_")
        ours = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        return ours | self.environment | (extra or {})

    def _boot(self, host, daemon):
        script = f"""
            mkdir -p -m 755 /run/munge {HOME} {HOME}/state {HOME}/spool
            printf %s "$1" >{HOME}/slurm.conf
            # slurmd wants a cgroup plugin. This one asks nothing of the empty /sys/fs/cgroup.
            echo CgroupPlugin=cgroup/v1 >{HOME}/cgroup.conf
            (umask 077; printf %s "$2" >{HOME}/key)
            munged --key-file={HOME}/key --log-file={HOME}/munge.log --seed-file={HOME}/seed
            exec {daemon} -D -f {HOME}/slurm.conf 2>/dev/null
        """
        self.hosts.start(
            host,
            ["sh", "-ec", script, "sh", self._configuration, self._key],
            cwd="/",
            env=CLEAN_ENVIRONMENT | {"SLURM_CONF": self.environment["SLURM_CONF"]},
            stdout=subprocess.DEVNULL,
        )

    def _wait_for_node(self, node):
        command = ["sinfo", "--noheader", "--partition=low", f"--nodes={node}", "--format=%t"]
        ready = ("idle", "mix", "alloc")
        self._wait(lambda: self.run(command).stdout.strip() in ready, f"node {node} to come up")

    def _wait(self, condition, what, timeout=30):
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {timeout} s for {what}; slurmctld:\n{self.log()}")
            time.sleep(0.1)
