"""What --verify-launches costs the example at several rates, and how many launches it checks."""

import argparse
import json
import time
from statistics import median

from measuring import EXAMPLE, Comparison, Words, compare, run_anew

RATES = ("0.01", "0.1", "1")


def run_verified(options: argparse.Namespace, rate: str, job: Words) -> None:
    run_anew(options, "--summary", options.dir / "summary.json", "--verify-launches", rate, *job)


def share_verified(options: argparse.Namespace) -> Comparison:
    """In the last run."""
    counts = json.loads((options.dir / "summary.json").read_text())["verification"]
    row = "launches verified, of all"
    return compare({row: counts["sampled"]}, {row: counts["verified"]})


def count_verified(options: argparse.Namespace, job: Words) -> Comparison:
    run_verified(options, "1", job)
    return share_verified(options)


def compare_verification(options: argparse.Namespace) -> Comparison:
    def milliseconds(rate: str) -> float:
        began = time.monotonic()
        run_verified(options, rate, ["--", EXAMPLE, "--steps", "1000", *options.example.split()])
        return 1000 * (time.monotonic() - began)

    rounds = [{rate: milliseconds(rate) for rate in ("0", *RATES)} for _ in range(options.rounds)]
    times = {f"at rate {rate}": median(each[rate] for each in rounds) for rate in RATES}
    plain = dict.fromkeys(times, median(each["0"] for each in rounds))
    return compare(plain, times) | share_verified(options)
