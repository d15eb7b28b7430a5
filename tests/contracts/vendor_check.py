#!/usr/bin/env python3
"""vendor_check.py [TOOLKIT]: holds the contracts to NVIDIA's own headers and libraries.

It needs no GPU. It does need cuBLAS 13 and cuDNN 9, which set-up does not install, so it is no part
of `make test`. Run it after a build, and whenever the contracts or those libraries change.
"""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
TOOLKIT = Path(sys.argv.pop(1) if len(sys.argv) > 1 else "/usr/local/cuda")
HEADERS = "#include <cublasLt.h>\n#include <cublas_v2.h>\n#include <cudnn.h>\n"

# libcudnn finds its parts by dlsym, and those import each other's functions.
THROUGH_THE_WRAPPERS = """
import ctypes as c, json, sys
cudnn, lt = (c.CDLL(f"{sys.argv[1]}/{name}") for name in ("libcudnn.so.9", "libcublasLt.so.13"))
class Place(c.Structure):
    _fields_ = [("file", c.c_char_p), ("rest", c.c_void_p * 3)]
place = Place()
c.CDLL(None).dladdr(c.cast(cudnn.cudnnBackendSetAttribute, c.c_void_p), c.byref(place))
tensor, matmul, one, count = c.c_void_p(), c.c_void_p(), c.c_int64(1), c.c_int64()
print(json.dumps({"file": place.file.decode(), "statuses": [
    cudnn.cudnnBackendCreateDescriptor(17, c.byref(tensor)),
    cudnn.cudnnBackendSetAttribute(tensor, 906, 3, one, c.byref(one)),
    cudnn.cudnnBackendSetAttribute(tensor, 906, 4, one, c.byref(one)),
    cudnn.cudnnBackendFinalize(tensor),
    cudnn.cudnnBackendDestroyDescriptor(tensor),
    cudnn.cudnnBackendExecute(None, None, None),
    cudnn.cudnnConvolutionForward(*[None] * 13),
    lt.cublasLtMatmulDescCreate(c.byref(matmul), 68, 0),
    lt.cublasLtMatmulDescSetAttribute(matmul, 3, c.byref(one), c.c_size_t(4)),
    lt.cublasLtMatmulDescSetAttribute(matmul, 3, c.byref(one), c.c_size_t(1)),
    int(hasattr(c.CDLL(None), "cublasLtMatmul")),
]}))
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compile_with_headers(source: str) -> None:
    flags = ["-std=c++20", "-fsyntax-only", "-w", "-xc++", f"-I{TOOLKIT}/include", "-"]
    subprocess.run(["g++", *flags], input=HEADERS + source, check=True, text=True)


def wrapped() -> list[str]:
    table = (ROOT / "interceptor/contracts/calls.def").read_text()
    return re.findall(r"^REPRISE_\w+\((\w+)\)", table, re.MULTILINE)


class Vendor(unittest.TestCase):
    def test_the_constants_are_those_of_the_headers(self) -> None:
        files = (ROOT / top / "contracts/constants.h" for top in ("interceptor", "tests"))
        constants = re.findall(r"(CU\w+) = (\d+);", "".join(file.read_text() for file in files))
        self.assertGreater(len(constants), 200)
        compile_with_headers("".join(f"static_assert({n} == {v});\n" for n, v in constants))

    def test_one_signature_carries_the_arguments_of_every_wrapped_function(self) -> None:
        compile_with_headers(
            """#include <type_traits>
            template <typename R, typename... A> constexpr bool fits(R (*)(A...)) {
              const int doubles = (std::is_same_v<A, double> + ...);
              const int words =
                  ((std::is_pointer_v<A> || std::is_integral_v<A> || std::is_enum_v<A>) + ...);
              return sizeof(R) == 4 && doubles <= 2 && words <= 30 &&
                     doubles + words == sizeof...(A);
            }
            """
            # Inline overloads for old programs hide these from deduction.
            + "".join(
                f"static_assert(fits(&{name}));\n"
                for name in wrapped()
                if not re.fullmatch(r"cublasGemm\w*Ex", name)
            )
        )

    def test_the_libraries_export_what_is_wrapped_or_asked(self) -> None:
        names = ("libcublas.so.13", "libcublasLt.so.13", "libcudnn.so.9")
        listing = output_of(
            "nm", "-D", "-j", "--defined-only", *(TOOLKIT / "lib" / n for n in names)
        )
        sources = "".join(
            path.read_text() for path in (ROOT / "interceptor/contracts").glob("*.cc")
        )
        asked = re.findall(r'"(cu(?:blas|dnn)\w+)"', sources)
        self.assertTrue(asked)
        self.assertEqual({*wrapped(), *asked} - set(re.findall(r"(\w+)@@", listing)), set())

    def test_their_descriptors_give_the_contracts_that_the_references_do(self) -> None:
        ours = BUILD / "tests/contracts"
        driver = f"LD_LIBRARY_PATH={BUILD}/lib/reprise/cpu_device"  # The references link one.
        said = output_of("env", driver, ours / "vendor_descriptors", TOOLKIT / "lib", ours)
        self.assertIn("agree", said)

    def test_python_reaches_them_through_the_wrappers(self) -> None:
        command: list[str | Path] = [sys.executable, "-c", THROUGH_THE_WRAPPERS, TOOLKIT / "lib"]
        direct = json.loads(output_of(*command))
        with tempfile.TemporaryDirectory() as job:
            run: list[str | Path] = [BUILD / "bin/reprise", "run", "--dir", job, "--"]
            protected = json.loads(output_of(*run, *command))
        self.assertIn("libreprise_interceptor", protected["file"])
        self.assertEqual(protected["statuses"], direct["statuses"])
        self.assertEqual(direct["statuses"][:2], [0, 0])


if __name__ == "__main__":
    unittest.main()
