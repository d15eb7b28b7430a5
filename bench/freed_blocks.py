"""What a caching allocator's freed blocks add to a checkpoint."""

import argparse
import json
from statistics import mean

from measuring import BUILD, Comparison, compare, reprise

PROGRAM = BUILD / "tests/end_to_end/framework"
STEP_LAUNCHES = 5
WAYS = {
    "cut at a step's end": ("--cut", "anywhere"),
    "cut where it is cheapest": (),
}


def stored_mebibytes(options: argparse.Namespace, way: tuple[str, ...], *arguments: str) -> float:
    """The mean of the device's, after two checkpoints in which the step is being learnt."""
    job = options.dir / "job"
    reprise(
        *("run", "--device", options.device, "--no-probes", "--fresh", "--dir", job, *way),
        *("-n", str(options.ranks), "--every", f"{2 * STEP_LAUNCHES}launches"),
        # Launches then wait for their analysis, as all but the first of a long job would find it.
        *("--verdicts", options.dir / "verdicts.jsonl", "--", PROGRAM, *arguments),
    )
    events = map(json.loads, (job / "events.jsonl").read_text().splitlines())
    stored: list[float] = [one["device_stored"] for one in events if one["event"] == "committed"]
    return mean(stored[2:]) / 2**20


def compare_freed_blocks(options: argparse.Namespace) -> Comparison:
    def measure(emptying: str) -> dict[str, float]:
        return {
            f"{allocator}, {name}": stored_mebibytes(options, way, allocator, emptying)
            for allocator in ("segments", "expandable")
            for name, way in WAYS.items()
        }

    return compare(measure("emptied"), measure("kept"))
