"""Holds the tables in common/api to the installed headers: each function has a line of its own.

Usage: classification_test.py cudaTypedefs.h nccl.h mpi.h
"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "common/api"))

import generate  # noqa: E402

DRIVER, NCCL, MPI = (Path(argument) for argument in sys.argv[1:4])


def driver_names(typedefs: str) -> set[str]:
    return {entry.name for entry in generate.driver_entries(typedefs)}


def nccl_names() -> set[str]:
    return {entry.name for entry in generate.nccl_entries(NCCL)}


class Classification(unittest.TestCase):
    maxDiff = None

    def expect_classified(self, table: str, names: set[str], known: str) -> None:
        self.assertIn(known, names)
        self.assertEqual(generate.Table(table).unclassified(names), [], f"add them to {table}")

    def test_every_function_of_the_driver_is_classified(self) -> None:
        names = driver_names(generate.driver_typedefs(DRIVER))
        self.expect_classified("driver.tsv", names, "cuInit")
        declared = re.findall(r"CUDAAPI (cu\w+)\(", DRIVER.with_name("cuda.h").read_text())
        self.assertEqual({re.sub(r"_v\d+|_pt..", "", name) for name in declared} - names, set())

    def test_every_function_of_nccl_is_classified(self) -> None:
        self.expect_classified("nccl.tsv", nccl_names(), "ncclAllReduce")

    def test_every_function_of_mpi_is_classified(self) -> None:
        names = set(generate.MPI_PROTOTYPE.findall(MPI.read_text()))
        self.expect_classified("mpi.tsv", names, "MPI_Init")

    def test_all_that_nccl_exports_is_caught(self) -> None:
        libraries = list(NCCL.parents[1].glob("lib*/**/libnccl.so.2"))
        if not libraries:
            self.skipTest("only NCCL's headers are installed")
        listing = subprocess.check_output(["nm", "-Dj", "--defined-only", libraries[0]], text=True)
        exported = set(re.findall(r"^p?nccl\w+", listing, re.MULTILINE))
        self.assertIn("ncclAllReduce", exported)
        # That one takes no handle.
        self.assertEqual(exported - nccl_names() - {"ncclResetDebugInitInternal"}, set())

    def test_a_new_function_is_found_and_refused(self) -> None:
        added = ["cuCtxOfTomorrow", "cuDeviceOfTomorrow", "cuMemOfTomorrow", "cuOfTomorrow"]
        typedefs = generate.driver_typedefs(DRIVER) + "".join(
            f"typedef CUresult (CUDAAPI *PFN_{name}_v99000)(void);\n" for name in added
        )
        self.assertEqual(generate.Table("driver.tsv").unclassified(driver_names(typedefs)), added)
        others = [("nccl.tsv", "ncclCommOfTomorrow"), ("mpi.tsv", "MPI_Of_tomorrow")]
        for file, name in [*(("driver.tsv", name) for name in added), *others]:
            table = generate.Table(file)
            self.assertEqual(table.unclassified([name]), [name])
            self.assertEqual(table.rule_for(name).kind, "refuse")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
