"""The time from a fault to running again, for each rung, on the example."""

import argparse
from statistics import median

from measuring import EXAMPLE, Comparison, compare, events_of, run_anew

FAULTS = {"re-execute": "kernel", "rollback": "kill", "relaunch": "node"}


def seconds_to_recover(options: argparse.Namespace, fault: str) -> float:
    job = run_anew(
        options,
        *("-n", "4", "--every", "200launches", "--inject", f"{fault}:rank=1,launch=300"),
        *("--", EXAMPLE, "--steps", "40", *options.example.split()),
    )
    (injected,) = events_of(job, "injected")
    (recovered,) = events_of(job, "recovery")
    # A replay comes after its event. The other rungs are logged once every rank runs again.
    replay = sum(event["replay_nanoseconds"] for event in events_of(job)) / 1e9
    return float(recovered["time"] - injected["time"] + replay)


def compare_recoveries(options: argparse.Namespace) -> Comparison:
    rounds = [
        {rung: 1000 * seconds_to_recover(options, fault) for rung, fault in FAULTS.items()}
        for _ in range(options.rounds)
    ]
    ours = {rung: median(each[rung] for each in rounds) for rung in FAULTS}
    relaunch = ours.pop("relaunch")
    return compare(dict.fromkeys(ours, relaunch), ours)
