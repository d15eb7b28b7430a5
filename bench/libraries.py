#!/usr/bin/env python3
"""How much of a library's machine code is analysed, or how quickly. See docs/analyze.md."""

import argparse
import json
import math
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import NormalDist, fmean, median
from typing import Any

from measuring import REPRISE

CONFIDENCE = 0.95
TIMED_KERNELS = 50

Figures = dict[str, Any]


def analyze(library: Path, options: argparse.Namespace) -> Figures:
    """The report of `reprise analyze`, whose progress and complaints go to stderr."""
    command = [str(options.reprise), "analyze", str(library), "--json", "--analysis", "sass"]
    command += ["--arch", options.arch, "--seed", str(options.seed)]
    command += ["--sample", str(options.sample)] if options.sample else []
    command += ["--time"] if options.time else []
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{library} was not measured: reprise analyze ended with {done.returncode}")
    report: Figures = json.loads(done.stdout)
    if not report["kernels"]:
        sys.exit(f"{library} has no kernels for {options.arch}; leave it out")
    return report


def wilson_interval(hits: int, draws: int) -> tuple[float, float]:
    """For draws with replacement, and so a little wide for a sample that has no kernel twice."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    middle = hits + z * z / 2
    spread = z * math.sqrt(hits * (draws - hits) / draws + z * z / 4)
    return max((middle - spread) / (draws + z * z), 0), min((middle + spread) / (draws + z * z), 1)


def figures_of(library: Path, options: argparse.Namespace) -> Figures:
    report = analyze(library, options)
    kernels, sample = report["kernels"], report["sample"]
    analysed = sum(kernel["analysed"] for kernel in kernels)
    figures = {
        "library": str(library),
        "arch": options.arch,
        "kernels": sample["of"] if sample else len(kernels),
        "sample": {"kernels": len(kernels), "seed": sample["seed"]} if sample else None,
        "modules": report["modules"],
    }
    if options.time:
        times = sorted(it["seconds"] for it in kernels if it["seconds"] is not None)
        if len(times) < len(kernels):
            sys.exit(f"{len(kernels) - len(times)} kernels of {library} could not be disassembled")
        slow = times[math.ceil(0.9 * len(times)) - 1]
        return figures | {"seconds": {"median": median(times), "p90": slow, "most": times[-1]}}
    return figures | {
        "analysed": analysed,
        "share": analysed / len(kernels),
        "interval": wilson_interval(analysed, len(kernels)) if sample else None,
        "answers": Counter(kernel["idempotent"] for kernel in kernels),
        "unknown": report["unknown"],
    }


def print_share(figures: Figures, top: int) -> None:
    line = f"  analysed: {figures['analysed']}, {figures['share']:.1%}"
    if figures["interval"]:
        low, high = figures["interval"]
        line += f" ({CONFIDENCE:.0%} interval: {low:.1%} to {high:.1%})"
    print(line)
    for reason in figures["unknown"][:top]:
        print(f"  {reason['kernels']:7}  {reason['reason']}")
    if rest := figures["unknown"][top:]:
        print(f"  {sum(it['kernels'] for it in rest):7}  for {len(rest)} other reasons")


def print_figures(figures: Figures, top: int) -> None:
    sample, modules, arch = figures["sample"], figures["modules"], figures["arch"]
    taken = f"a sample of {sample['kernels']} with seed {sample['seed']}" if sample else "all taken"
    print(f"{figures['library']}: {figures['kernels']} kernels for {arch}, {taken}")
    if "seconds" in figures:
        seconds = figures["seconds"]
        print(
            f"  one kernel alone: median {seconds['median']:.3f} s, "
            f"90th percentile {seconds['p90']:.3f} s, at most {seconds['most']:.3f} s"
        )
    else:
        print_share(figures, top)
    print(
        f"  left out, of {modules['all']} modules: {modules['only_ptx']} with only PTX for {arch}, "
        f"{modules['without_code']} with no code for it",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path, metavar="LIBRARY")
    parser.add_argument("--arch", default="sm_90", help="the GPU (default: %(default)s)")
    parser.add_argument(
        "--sample", type=int, help=f"kernels of each (default: all; {TIMED_KERNELS} with --time)"
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples (default: 0)")
    parser.add_argument("--time", action="store_true", help="time the analysis of single kernels")
    parser.add_argument("--top", type=int, default=8, help="reasons to print (default: 8)")
    parser.add_argument("--reprise", type=Path, default=REPRISE, help="another build's program")
    parser.add_argument("--json", action="store_true", help="a line of JSON for each library")
    options = parser.parse_args()
    if options.top < 0 or (options.sample is not None and options.sample < 1):
        parser.error("--sample must be at least 1, and --top at least 0")
    if options.time and not options.sample:
        options.sample = TIMED_KERNELS
    if not options.reprise.is_file():
        parser.error(f"{options.reprise} is missing; run make")
    for library in options.libraries:
        if not library.is_file():
            parser.error(f"{library} is not a file")
    measured = []
    for library in options.libraries:
        measured.append(figures := figures_of(library, options))
        if options.json:
            print(json.dumps(figures), flush=True)
        else:
            print_figures(figures, options.top)
    if len(measured) > 1 and not options.json and not options.time:
        share = fmean([it["share"] for it in measured], [it["kernels"] for it in measured])
        print(f"these {len(measured)}, weighted by their kernels: {share:.1%} analysed")


if __name__ == "__main__":
    main()
