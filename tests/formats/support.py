"""Where the product is, and how these tests call it."""

import json
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", ROOT / "build")).resolve()
REPRISE = BUILD / "bin/reprise"
SAMPLE = BUILD / "tests/formats/sample"


def reprise(folder, *words, status=0, **variables):
    """Runs it in `folder`. It must end with `status`, unless that is None."""
    done = subprocess.run(
        [REPRISE, *map(str, words)],
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    if status not in (None, done.returncode):
        raise AssertionError(f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def report_of(folder, *words, status=0):
    return json.loads(reprise(folder, *words, "--json", status=status).stdout)


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)
