"""What the parts of bench/run.py share."""

import subprocess
import sys
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
REPRISE = BUILD / "bin" / "reprise"
EXAMPLE = BUILD / "examples/train/train"
PATIENCE_SECONDS = 600

Figures = dict[str, float]
Comparison = dict[str, Figures]


def compare(baseline: Figures, ours: Figures) -> Comparison:
    return {
        name: {"baseline": baseline[name], "ours": ours[name], "ratio": ours[name] / baseline[name]}
        for name in baseline
    }


def reprise(*arguments: str | Path, status: int = 0) -> str:
    done = subprocess.run(
        [REPRISE, *arguments], capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
    )
    if done.returncode != status:
        sys.exit(f"reprise {arguments[0]} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout
