"""What a checkpoint stores, and how long it stalls the job, with each saving on and off."""

import argparse
import shlex
import sys
from math import sqrt
from pathlib import Path
from statistics import mean, median

from measuring import (
    EXAMPLE,
    MIB,
    SECONDS_BETWEEN_FAILURES,
    Comparison,
    Figures,
    Words,
    compare,
    events_of,
    run_anew,
)

# Its activations are 16 times its weights.
WIDE = "--steps 15 --inputs 16 --hidden 16384 --batch 256"
WIDE_EXAMPLE = f"-n 4 --every 23launches -- {shlex.quote(str(EXAMPLE))} {WIDE}"
WAYS = {
    "all on": [],
    "--share off": ["--share", "off"],
    "--recipes never": ["--recipes", "never"],
    "--cut anywhere": ["--cut", "anywhere"],
}


def steady_costs(options: argparse.Namespace, *words: str | Path) -> Figures:
    """Means of bytes and medians of times, once the kernels have been analysed."""
    taken = events_of(run_anew(options, *words), "committed")[2:]
    if not taken:
        sys.exit("the job took fewer than three checkpoints; give it a shorter --every")
    stall = median(it["stall_seconds"] + it["wait_seconds"] for it in taken)
    # Where saving and kernels share the cores, all of a save may be lost to the job.
    cost = stall + median(it["save_seconds"] for it in taken)
    return {
        "MiB stored": mean(it["device_stored"] + it["host_stored"] for it in taken) / MIB,
        "of it device": mean(it["device_stored"] for it in taken) / MIB,
        "stall, ms": 1000 * stall,
        "driver and CRIU, ms": 1000
        * median(it["dump_seconds"] + it["resume_seconds"] for it in taken),
        "hashing, ms": 1000 * median(it["hash_seconds"] for it in taken),
        "Young/Daly, %": 100 * cost / (sqrt(2 * stall * SECONDS_BETWEEN_FAILURES) - stall),
    }


def compare_savings(options: argparse.Namespace, job: Words = ()) -> Comparison:
    job = job or shlex.split(options.job or WIDE_EXAMPLE)
    driver = steady_costs(options, "--save", "driver", *job)
    # Under --save driver, device memory is part of the host's image.
    driver |= {"of it device": driver["MiB stored"], "hashing, ms": driver["stall, ms"]}
    rows: Comparison = {}
    for way, flags in WAYS.items():
        for name, row in compare(driver, steady_costs(options, *flags, *job)).items():
            if not flags or name in ("of it device", "stall, ms"):
                rows[f"{way}: {name}"] = row
    return rows
