"""Compares the policy simulator with real runs of the example."""

import argparse
import json
import random
from itertools import accumulate

from measuring import EXAMPLE, RUN_AGAIN, Comparison, compare, reprise

FAULTS = 40
MEAN_GAP_SECONDS = 3
START_SECONDS = 2  # Until the job runs.
POLICIES = {"learned": "learned", "young-daly": "young_daly"}


def real_and_simulated(options: argparse.Namespace, policy: str) -> tuple[float, float]:
    dice = random.Random(1)
    gaps = (dice.expovariate(1 / MEAN_GAP_SECONDS) for _ in range(FAULTS))
    times = list(accumulate(gaps, initial=START_SECONDS))
    job, trace = options.dir / policy, options.dir / "trace.csv"
    prior = ["--dir", str(job), "--mtbf", f"{MEAN_GAP_SECONDS}s"]
    faults = [f"--inject=kill:after={time:.3f}s" for time in times[:-1]]
    flags = ["-n", str(options.ranks), "--device", options.device, "--no-probes", *prior, *faults]
    flags += ["--policy", policy, f"--inject=preempt:after={times[-1]:.3f}s"]
    reprise("run", *flags, "--", EXAMPLE, "--steps", "100000000", status=RUN_AGAIN)
    goodput = json.loads(reprise("report", "--dir", job, "--json"))["goodput"]

    trace.write_text("seconds\n" + "".join(f"{time:.3f}\n" for time in times))
    simulated = json.loads(reprise("policy", "eval", "--trace", trace, *prior, "--json"))
    return 1 - goodput["share"], simulated["waste"][POLICIES[policy]]


def compare_agreement(options: argparse.Namespace) -> Comparison:
    both = {f"{policy}: waste, %": real_and_simulated(options, policy) for policy in POLICIES}
    return compare(*({name: 100 * pair[side] for name, pair in both.items()} for side in (0, 1)))
