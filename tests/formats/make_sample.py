#!/usr/bin/env python3
"""make_sample.py samples/VERSION: adds a job directory that this build has really written.

The job is sample.cu on two ranks, through faults. Its process images, its copy of Reprise and
all that tells of the machine are then taken out, so it can be read but not resumed. Beside it go a
policy file, and what the verbs say of the job today.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import reader
from support import SAMPLE, report_of, reprise

PLACE = Path("/tmp/reprise-sample")  # The job records where it ran.
JOB = PLACE / "reprise-job"
FAULTS = ["kernel:launch=3", "kill:rank=1,launch=21", "disk-full:launch=27", "preempt:launch=42"]
# The rest of a report is estimates, which a later version may make otherwise.
REPORT_FACTS = ["job", "goodput", "checkpoints", "recoveries", "last_decision", "trace", "ceilings"]


def run_job():
    shutil.copy(SAMPLE, PLACE)
    run = ["run", "--config", "none", "-n", 2, "--device", "cpu", "--keep", 9]
    run += ["--recipes", "always", "--verdicts", "verdicts.jsonl"]
    faults = [word for fault in FAULTS for word in ("--inject", fault)]
    command = ["--", "./sample", 40]
    reprise(PLACE, *run, "--every", "8launches", *faults, *command, status=75)
    reprise(PLACE, *run, "--inject", "preempt:launch=51", *command, status=75)


def without_host(text):
    """The CPU device makes its UUIDs from the host's name."""
    text, count = re.subn(r"(?<=7265707269736500)[0-9a-f]{8}", "00000000", text)
    assert count, "the UUIDs have another form, and would tell of this host"
    return text


def remove_images():
    for path in reader.Store(JOB).manifest_files().values():
        version, message = reader.unseal(path.read_bytes())
        manifest = reader.decode("Manifest", message)
        for rank in manifest["ranks"]:
            rank["files"] = [file for file in rank["files"] if file["name"] == "mpi.state"]
            rank["code"] = [file for file in rank["code"] if file["path"] == f"{PLACE}/sample"]
        text = without_host(json.dumps(manifest))
        path.write_bytes(
            reader.seal(version, reader.convert("json:binary", "Manifest", text.encode()))
        )
    reprise(PLACE, "gc")


def remove_machine():
    (JOB / "job.json").write_text(without_host((JOB / "job.json").read_text()))
    # A trail is stamped with the machine's boot, and the links name its sockets.
    for pattern in ("files/*/*.trail", "output/*.agent*"):
        for path in JOB.glob(pattern):
            path.unlink()
    listing = JOB / "reprise-runtime/runtime.json"
    emptied = json.loads(listing.read_text()) | {"files": []}
    shutil.rmtree(listing.parent)
    listing.parent.mkdir(mode=0o700)
    listing.write_text(json.dumps(emptied, indent=2) + "\n")


def answers():
    said = {verb: report_of(PLACE, verb) for verb in ("ls", "verify", "status")}
    report = report_of(PLACE, "report")
    said["report"] = {name: report[name] for name in REPORT_FACTS}
    return said


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    target = Path(sys.argv[1]).resolve()
    if target.exists():
        sys.exit(f"{target} exists, and a sample is never made again; name a new folder")
    PLACE.mkdir(mode=0o700)
    try:
        run_job()
        remove_images()
        remove_machine()
        expected = answers()
        shutil.copytree(JOB, target / "job", ignore=shutil.ignore_patterns("catalog"))
        (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        reprise(PLACE, "policy", "train", "--rounds", 1, "--out", target / "trained.policy")
    finally:
        shutil.rmtree(PLACE)


if __name__ == "__main__":
    main()
