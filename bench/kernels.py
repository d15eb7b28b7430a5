"""The CPU device against scalar C++, on the example's kernels."""

import argparse
import json
from statistics import median

from measuring import BUILD, Comparison, Figures, compare, reprise

SCALES = (1, 4)


def compare_kernels(options: argparse.Namespace) -> Comparison:
    """Microseconds per step of the twins, and of the CPU device, whichever device was asked for."""
    sides: tuple[Figures, Figures] = ({}, {})
    for scale in SCALES:
        command = ("run", "--device", "cpu", "--unprotected", "--", BUILD / "bench/kernels")
        runs = [json.loads(reprise(*command, str(scale))) for _ in range(options.rounds)]
        for side, figures in enumerate(sides):
            times = {kernel: median(run[kernel][side] for run in runs) for kernel in runs[0]}
            figures[f"sizes x{scale}, all"] = sum(times.values())
            figures |= {f"sizes x{scale}, {kernel}": time for kernel, time in times.items()}
    return compare(*sides)
