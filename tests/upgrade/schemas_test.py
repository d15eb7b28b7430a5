"""Holds the schemas that outlive a build to what has been released: only additions pass.

With --print it writes today's fields, which a release appends to released_fields.txt.
"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# All of these is stored, or is spoken by the interceptor in a checkpoint.
LASTING = [
    "checkpoint/process/sockets/sockets.capnp",
    "checkpoint/store/manifest.capnp",
    "common/protocol/image.capnp",
    "common/protocol/mpi_state.capnp",
    "common/protocol/rank.capnp",
    "common/protocol/trace.capnp",
]
# Of this, only what they use.
SHARED = "common/protocol/job.capnp"


def fields_by_type(schema):
    """Each with its number, its type and its place in the message."""
    listing = subprocess.check_output(
        ["capnp", "compile", "-I.", "-ocapnp", schema], cwd=ROOT, text=True
    )
    types = {}
    for line in listing.splitlines():
        if opened := re.match(r"(struct|enum) (\w+)", line):
            fields = types.setdefault(opened[2], [])
        elif re.match(r"\s+\w+ @\d+", line):
            fields.append(re.sub(r'import "[^"]*"\.', "", " ".join(line.split())))
    return types


def lasting_fields():
    types = {}
    for schema in LASTING:
        types |= fields_by_type(schema)
    shared = fields_by_type(SHARED)
    while used := shared.keys() & set(re.findall(r"[:(](\w+)", str(list(types.values())))):
        types |= {name: shared.pop(name) for name in used}
    return sorted(f"{name}.{field}" for name, fields in types.items() for field in fields)


class Schemas(unittest.TestCase):
    def test_every_released_field_keeps_its_number_type_and_place(self):
        released = (HERE / "released_fields.txt").read_text().splitlines()
        self.assertTrue(any(field.startswith("RankSettings.") for field in released))
        self.assertEqual(sorted(set(released) - set(lasting_fields())), [])


if __name__ == "__main__":
    if sys.argv[1:] == ["--print"]:
        print(*lasting_fields(), sep="\n")
    else:
        unittest.main()
