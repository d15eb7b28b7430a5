"""What --verify-launches costs the example, at several rates."""

import argparse
import json
import time
from statistics import median

from measuring import EXAMPLE, Comparison, compare, reprise

RATES = ("0.01", "0.1", "1")


def compare_verification(options: argparse.Namespace) -> Comparison:
    summary = options.dir / "summary.json"

    def milliseconds(rate: str) -> float:
        began = time.monotonic()
        reprise(
            *("run", "--device", options.device, "--no-probes", "--fresh", "--summary", summary),
            *("--dir", options.dir / "job", "--verify-launches", rate),
            *("--", EXAMPLE, "--steps", "1000", *options.example.split()),
        )
        return 1000 * (time.monotonic() - began)

    rounds = [{rate: milliseconds(rate) for rate in ("0", *RATES)} for _ in range(options.rounds)]
    times = {f"at rate {rate}": median(each[rate] for each in rounds) for rate in RATES}
    counts = json.loads(summary.read_text())["verification"]
    plain = dict.fromkeys(times, median(each["0"] for each in rounds))
    verified = "launches verified, of all"
    return compare(plain | {verified: counts["sampled"]}, times | {verified: counts["verified"]})
