"""The CPU device against scalar C++, on the example's kernels. A part of run.py."""

import json
from collections.abc import Callable
from pathlib import Path
from statistics import median

SCALES = (1, 4)


def time_kernels(
    reprise: Callable[..., str], program: Path, rounds: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Microseconds per step of the twins, and of the CPU device, whichever device was asked for."""
    sides: tuple[dict[str, float], dict[str, float]] = ({}, {})
    for scale in SCALES:
        command = ("run", "--device", "cpu", "--unprotected", "--", program, str(scale))
        runs = [json.loads(reprise(*command)) for _ in range(rounds)]
        for side, figures in enumerate(sides):
            times = {kernel: median(run[kernel][side] for run in runs) for kernel in runs[0]}
            figures[f"sizes x{scale}, all"] = sum(times.values())
            figures |= {f"sizes x{scale}, {kernel}": time for kernel, time in times.items()}
    return sides
