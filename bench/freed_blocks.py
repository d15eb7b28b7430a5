"""What a caching allocator's freed blocks add to a checkpoint."""

import argparse
from statistics import mean

from measuring import BUILD, MIB, Comparison, compare, events_of, run_anew

PROGRAM = BUILD / "tests/end_to_end/framework"
STEP_LAUNCHES = 5
WAYS = {
    "cut at a step's end": ("--cut", "anywhere"),
    "cut where it is cheapest": (),
}


def stored_mebibytes(options: argparse.Namespace, way: tuple[str, ...], *arguments: str) -> float:
    """The mean of the device's, after two checkpoints in which the step is being learnt."""
    job = run_anew(
        options,
        *way,
        *("-n", str(options.ranks), "--every", f"{2 * STEP_LAUNCHES}launches"),
        # Launches then wait for their analysis, as all but the first of a long job would find it.
        *("--verdicts", options.dir / "verdicts.jsonl", "--", PROGRAM, *arguments),
    )
    stored: list[float] = [event["device_stored"] for event in events_of(job, "committed")]
    return mean(stored[2:]) / MIB


def compare_freed_blocks(options: argparse.Namespace) -> Comparison:
    def measure(emptying: str) -> dict[str, float]:
        return {
            f"{allocator}, {name}": stored_mebibytes(options, way, allocator, emptying)
            for allocator in ("segments", "expandable")
            for name, way in WAYS.items()
        }

    return compare(measure("emptied"), measure("kept"))
