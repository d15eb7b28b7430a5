#!/usr/bin/env python3
"""Takes real PyTorch jobs through faults, and holds them to plain torchrun, bit for bit.

Each job meets two kills and a preemption as `run -- torchrun`, and a campaign as `chaos -n`.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import REPRISE, ROOT, RUN_AGAIN, Words, reprise, text_of
from pytorch_jobs import ON_THE_CPU, SCRIPTS, Job, add_python_option, protected, torchrun

TIMINGS = "runtime|_per_second"
# TensorBoard's own reader, which checks each record's checksums.
READ_EVENTS = """
import sys
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
for event in LegacyEventFileLoader(sys.argv[1]).Load():
    for value in event.summary.value:
        print(event.step, value.tag, value.SerializeToString().hex())
"""


@dataclass
class Case:
    script: Words
    steps: int


def case_for(name: str, ranks: int) -> Case:
    if name == "ddp":
        script = ROOT / "examples/pytorch/train.py"
        return Case([script, "--epochs=8", "--steps=20", "--width=256"], 160)
    if name == "trainer":
        # Four whole copies with their optimizers, and the images of those, would take 18 GiB.
        part = ["--blocks=2"] if ranks > 2 else []
        return Case([SCRIPTS / "trainer.py", "--steps=16", *part], 16)
    return Case([SCRIPTS / "sharded.py", name, "--steps=160"], 160)


def results_in(folder: Path, python: Path) -> dict[str, list[str]]:
    """Lines of output, the Trainer's checkpoints by hash, and what its event files say."""

    def untimed(text: str) -> list[str]:
        return [line for line in text.splitlines() if not re.search(TIMINGS, line)]

    results = {"lines": untimed(text_of(folder / "out")), "files": [], "events": []}
    for path in sorted(filter(Path.is_file, folder.glob("tuned/**/*"))):
        if "tfevents" in path.name:
            read = subprocess.check_output([python, "-c", READ_EVENTS, path], text=True)
            results["events"] += untimed(read)
        else:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            results["files"].append(f"{path.relative_to(folder)} {digest}")
    return results


def steps_of(job: Job) -> int:
    return len(re.findall(r"^step \d+ loss", job.output(), re.MULTILINE))


def survive(folder: Path, command: Words, steps: int) -> None:
    """In sixteenths of the job. A hold bounds how far it gets while each thing is being done.

    The Trainer saves at every fourth. So the first kill undoes a save, and the second a save and
    the removal of an older one.
    """
    holds = {at: folder / f"hold.{at * steps // 16}" for at in (3, 7, 10, 15)}
    folder.mkdir()
    for hold in holds.values():
        hold.touch()

    def reach(at: int) -> None:
        job.wait_until(lambda: steps_of(job) >= at * steps // 16)

    def kill(rank: int) -> None:
        recoveries = len(job.events("recovery"))
        job.kill_rank(rank)
        job.wait_until(lambda: len(job.events("recovery")) > recoveries)

    with Job(folder, protected(command, "--every", "1h")) as job:
        for cut, fault, rank in ((1, 5, 1), (9, 13, 0)):
            reach(cut)
            reprise("checkpoint", "--dir", folder / "job")
            holds.pop(min(holds)).unlink()
            reach(fault)
            kill(rank)
            if len(holds) > 1:
                holds.pop(min(holds)).unlink()
        reach(12)
        job.process.terminate()
        job.end(RUN_AGAIN)
    holds[15].unlink()
    with Job(folder, protected(command, "--every", "1h")) as job:
        job.end()
    recoveries = [(event["rung"], event["checkpoint"]) for event in job.events("recovery")]
    if recoveries != [("rollback", 1), ("rollback", 2), ("relaunch", 3)]:
        job.fail(f"the recoveries were {recoveries}")


def prove_faults(top: Path, python: Path, ranks: int, case: Case) -> str:
    command = torchrun(python, ranks, [ROOT / "tests/pytorch/held.py", *case.script])
    with Job(top / "plain", command) as plain:
        plain.end()
        if steps_of(plain) != case.steps:
            plain.fail(f"the job printed {steps_of(plain)} losses")
    expected = results_in(top / "plain", python)
    shutil.rmtree(top / "plain")
    survive(top / "faults", command, case.steps)
    for kind, found in results_in(top / "faults", python).items():
        if found != expected[kind]:
            odd = sorted(set(found) ^ set(expected[kind]))[:6] or "in their order or number"
            sys.exit(f"the {kind} differ: {odd}")
    shutil.rmtree(top / "faults")
    counts = f"{len(expected['files'])} files and {len(expected['events'])} TensorBoard values"
    return f"the same {case.steps} losses, {counts}"


def prove_chaos(top: Path, ranks: int, command: Words, runs: int, seed: int) -> str:
    options = ["--json", "--device=cpu", f"-n{ranks}", f"--runs={runs}", f"--seed={seed}"]
    done = subprocess.run(
        [REPRISE, "chaos", *options, "--no-shrink", "--ignore", TIMINGS, "--", *command],
        cwd=top,
        env=ON_THE_CPU,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"the campaign ended with {done.returncode}; see {top}")
    found = json.loads(done.stdout)
    return f"{found['survived']} of {found['injected']} faults in {runs} runs: {found['rungs']}"


def main() -> None:
    names = ["ddp", "zero", "fsdp", "trainer"]
    parser = argparse.ArgumentParser(description=__doc__)
    add_python_option(parser)
    parser.add_argument("--jobs", nargs="+", choices=names, default=names)
    parser.add_argument("--ranks", nargs="+", type=int, choices=range(2, 9), default=[2, 4])
    parser.add_argument("--only", choices=["faults", "chaos"])
    parser.add_argument("--runs", type=int, default=3, help="of each campaign")
    parser.add_argument("--seed", type=int, default=1, help="of the first campaign")
    options = parser.parse_args()

    cases = [(name, ranks) for name in options.jobs for ranks in options.ranks]
    for seed, (name, ranks) in enumerate(cases, start=options.seed):
        case = case_for(name, ranks)
        top = Path(tempfile.mkdtemp(prefix="reprise-proof-"))  # It stays if the proof fails.
        print(f"{name} on {ranks} ranks, in {top}", flush=True)
        if options.only != "chaos":
            said = prove_faults(top, options.python, ranks, case)
            print(f"  two kills and a preemption: {said}", flush=True)
        if options.only != "faults":
            said = prove_chaos(top, ranks, [options.python, *case.script], options.runs, seed)
            print(f"  chaos with seed {seed}: survived {said}", flush=True)
        shutil.rmtree(top)


if __name__ == "__main__":
    main()
