"""Runs `reprise analyze` on files as users bring them."""

import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("REPRISE_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
FILES = BUILD / "tests/explain"
HEADER = ".version 8.0\n.target sm_75\n.address_size 64\n"
BY_HAND = (
    HEADER
    + """.visible .entry move(.param .u64 to, .param .u64 from) {
  .reg .b64 %a, %b, %c;
  ld.param.u64 %a, [to];  // A comment.
  ld.param.u64 %b, [from];
  ld.global.u64 %c, [%b+8];
  st.global.u64 [%a], %c;
}
"""
)


def analyze(
    *words: str | Path, stdin: str = "", under: tuple[str, ...] = ()
) -> subprocess.CompletedProcess[str]:
    command = [*under, BUILD / "bin/reprise", "analyze", *words]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def fatbin(payload: bytes, flags: int = 0, unpacked_bytes: int = 0) -> bytes:
    size = len(payload)
    entry = struct.pack("<HHIQ6I3Q", 1, 1, 64, size, size, 0, 0, 75, 0, 0, flags, 0, unpacked_bytes)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 64 + size) + entry + payload


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def file(self, contents: str | bytes) -> Path:
        path = self.scratch / "a file"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def kernels(self, *words: str | Path) -> dict[str, Any]:
        outcome = analyze("--json", *words)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        kernels = json.loads(outcome.stdout)["kernels"]
        by_name = {kernel["name"].split("(")[0]: kernel for kernel in kernels}
        self.assertEqual(len(by_name), len(kernels))
        return by_name

    def assert_refused(self, path: Path, cause: str, *flags: str) -> None:
        outcome = analyze(path, *flags)
        self.assertEqual((outcome.returncode, outcome.stdout), (125, ""), cause)
        self.assertRegex(outcome.stderr, f"^reprise: .*{re.escape(str(path))}.*{cause}.*; .+\n$")


class Conditions(Case):
    def test_each_kind_of_kernel_gets_its_condition(self) -> None:
        threads = "4*blockDim.x*gridDim.x"
        expected = {
            "void shapes::copy<float>": "dst[0, 4n) does not overlap src[0, 4n)",
            "fill": "always",
            "saxpy": "never",
            "blend": "beta == 0, and y[0, 4n) does not overlap x[0, 4n)",
            "maybe_accumulate": "accumulate == 0, and y[0, 4n) does not overlap x[0, 4n)",
            "striding": "out[0, 8n) does not overlap in[0, 4n)",
            "unguarded": f"out[0, {threads}) does not overlap in[0, {threads})",
            "void wide<int>": "out[0, n) does not overlap in[0, n), and n >= 0",
            "void wide<unsigned long>": "out[0, n) does not overlap in[0, n)",
            "spread": "out[0, 4*step*n + 4 - 4*step) does not overlap in[0, 4n), and step >= 0",
            "shift": "a[4*by, 4n + 4*by) does not overlap a[0, 4n)",
            "duplicate": "always",
            "row_sums": "out[0, 4*m@0) does not overlap m@8[0, 4*m@0*m@4)",
            "gather": "out[0, 4n) does not overlap index[0, 4n) or the allocation of table",
            "count": "never",
            "chase": "unknown",
            "displace": "unknown",
        }
        kernels = self.kernels(FILES / "explain_kernels.ptx")
        self.assertEqual({name: it["condition"] for name, it in kernels.items()}, expected)
        for name, kernel in kernels.items():
            self.assertEqual(kernel["analysed"], expected[name] != "unknown", name)

    def test_machine_code_gives_the_answers_of_its_ptx(self) -> None:
        kernels = self.kernels(FILES / "kernels.cubin")
        expected = self.kernels(FILES / "explain_kernels.ptx")
        self.assertEqual(
            {name: it["idempotent"] for name, it in kernels.items()},
            {name: it["idempotent"] for name, it in expected.items()},
        )
        self.assertEqual(
            kernels["blend"]["condition"],
            "arg2 == 0, and arg0[0, 4*arg3) does not overlap arg1[0, 4*arg3)",
        )
        self.assertRegex(kernels["saxpy"]["reason"], r"through arg0 \(.*kernels.cu:\d+\)")

    def test_each_target_of_machine_code_has_its_own_answer(self) -> None:
        for gpu, answer in [("80", "always"), ("90", "never")]:
            kernels = self.kernels(FILES / "machine.fatbin", "--arch", gpu)
            self.assertEqual(kernels["differs"]["condition"], answer)

    def test_each_access_needs_a_bound_and_nonsense_arguments_cost_none(self) -> None:
        kernels = self.kernels(FILES / "explain_bounds.ptx")
        self.assertEqual(
            {name: it["analysed"] for name, it in kernels.items()},
            {"tail": True, "strided": True, "hidden": False, "chosen": False},
        )

    def test_text_gives_the_lines_of_the_kernel_and_of_the_cause(self) -> None:
        source = Path(__file__).resolve().with_name("kernels.cu")
        line = next(i for i, it in enumerate(source.read_text().split("\n"), 1) if "saxpy" in it)
        self.assertEqual(
            analyze(FILES / "explain_kernels.ptx", "--kernel", "saxpy").stdout,
            f"saxpy(float*, float const*, float, int)  {source}:{line}\n"
            f"  never idempotent: writes through y ({source}:{line + 1}) overwrite what it reads "
            f"through y ({source}:{line + 1})\n\n"
            "1 kernel: 0 always, 0 conditionally and 1 never idempotent; 0 not analysed\n",
        )

    def test_without_the_source_only_a_debug_build_has_names(self) -> None:
        for name, pointer in [("explain_kernels.ptx", "arg1@8"), ("explain_debug.ptx", "m.data")]:
            moved = self.file((FILES / name).read_text().replace("kernels.cu", "gone.cu"))
            self.assertIn(f"through {pointer} ", self.kernels(moved)["row_sums"]["reason"])

    def test_targets_that_differ_are_each_given(self) -> None:
        kernels = self.kernels(FILES / "targets.fatbin")
        self.assertEqual(kernels["same"]["condition"], "always")
        self.assertEqual(kernels["same"]["targets"], [75, 80])
        self.assertEqual(
            kernels["differs"]["condition"], "for compute_75: never, and for compute_80: always"
        )


class Files(Case):
    def test_kernels_are_found_in_every_container(self) -> None:
        programs = [BUILD / "tests/binary" / name for name in ("binary_zstd", "binary_static")]
        for path in [
            FILES / "program.o",
            FILES / "libprogram.a",
            FILES / "libprogram.so",
            *programs,
        ]:
            self.assertEqual(self.kernels(path)["scale"]["condition"], "never", path)

    def test_a_fatbin_is_found_among_other_data(self) -> None:
        module = fatbin(BY_HAND.encode())
        data = self.file(b"odd" + module[:16] + b"\xff" * len(module) + module + module[:40])
        wrapped = self.scratch / "data.o"
        subprocess.run(["ld", "-r", "-b", "binary", "-o", wrapped, data], check=True)
        self.assertEqual(list(self.kernels(wrapped)), ["move"])

    def test_text_is_read_however_it_was_saved(self) -> None:
        condition = "to[0, 8) does not overlap from[8, 16)"
        for text in [BY_HAND, "\ufeff" + BY_HAND.replace("\n", "\r\n"), BY_HAND.strip() + "\0"]:
            self.assertEqual(self.kernels(self.file(text))["move"]["condition"], condition)
        self.assertIn(condition, analyze("/dev/stdin", stdin=BY_HAND).stdout)

    def test_no_kernels_is_said_and_is_no_error(self) -> None:
        for path in [Path("/bin/sh"), self.file(HEADER)]:
            self.assertEqual(self.kernels(path), {})
            self.assertIn("has no kernels", analyze(path).stderr)

    def test_a_damaged_module_hides_no_other_but_fails_the_verb(self) -> None:
        outcome = analyze(self.file(fatbin(HEADER.encode() + b"}") + fatbin(BY_HAND.encode())))
        self.assertEqual(outcome.returncode, 125)
        self.assertIn("to[0, 8)", outcome.stdout)
        self.assertIn("module 0: PTX line 4", outcome.stderr)

    def test_other_files_are_refused(self) -> None:
        self.assert_refused(self.scratch / "missing", "No such file")
        self.assert_refused(self.scratch, "directory")
        self.assert_refused(Path("/dev/zero"), "not a regular file")
        os.mkfifo(self.scratch / "fifo")
        self.assert_refused(self.scratch / "fifo", "empty")
        self.assert_refused(self.file(""), "empty")
        self.assert_refused(self.file("__global__ void k() {}"), "not a program")
        self.assert_refused(self.file(BY_HAND.encode("utf-16")), "UTF-16")
        self.assert_refused(self.file(BY_HAND[:-20]), "PTX line 9")
        self.assert_refused(self.file((FILES / "program.o").read_bytes()[:900]), "not a whole ELF")
        self.assert_refused(self.file((FILES / "libprogram.a").read_bytes()[:900]), "cut short")
        self.assert_refused(self.file((FILES / "targets.fatbin").read_bytes()[:200]), "damaged")


class Choice(Case):
    def code(self, *words: str | Path) -> set[tuple[str, str]]:
        return {(it["code"], it["arch"]) for it in self.kernels(*words).values()}

    def test_without_a_gpu_ptx_comes_first_and_then_the_closest_to_sm_90(self) -> None:
        self.assertEqual(self.code(FILES / "program.o"), {("ptx", "compute_75")})
        self.assertEqual(self.code(FILES / "program.o", "--analysis", "sass"), {("sass", "sm_75")})
        self.assertEqual(self.code(FILES / "machine.fatbin"), {("sass", "sm_90a")})

    def test_a_gpu_gets_what_it_would_run(self) -> None:
        for name, gpu, code in [
            ("machine.fatbin", "75", ("sass", "sm_75")),
            ("machine.fatbin", "8.6", ("sass", "sm_80")),
            ("machine.fatbin", "sm_90", ("sass", "sm_90a")),
            ("machine.fatbin", "sm_90a", ("sass", "sm_90a")),
            ("machine.fatbin", "compute_100", ("sass", "sm_100a")),
            ("program.cubin", "89", ("sass", "sm_80")),
            ("program.o", "75", ("sass", "sm_75")),
            ("program.o", "90", ("ptx", "compute_75")),
            ("targets.fatbin", "75", ("ptx", "compute_75")),
            ("targets.fatbin", "90", ("ptx", "compute_80")),
        ]:
            self.assertEqual(self.code(FILES / name, "--arch", gpu), {code}, (name, gpu))

    def test_code_that_a_job_would_not_trust_is_marked(self) -> None:
        def reason(gpu: str) -> str:
            return self.kernels(FILES / "machine.fatbin", "--arch", gpu)["same"]["reason"]

        self.assertIn("a job leaves it unknown", reason("90"))
        self.assertNotIn("a job", reason("80"))

    def test_code_that_the_file_lacks_is_refused_with_what_it_has(self) -> None:
        has = "only sm_75, sm_80, sm_90, sm_90a, sm_100a"
        for gpu in ("70", "103", "120"):
            self.assert_refused(FILES / "machine.fatbin", f"sm_{gpu} runs, {has}", "--arch", gpu)
        self.assert_refused(FILES / "targets.fatbin", "no machine code", "--analysis", "sass")

    def test_modules_that_are_left_out_are_counted(self) -> None:
        names = ("machine.fatbin", "targets.fatbin", "machine.fatbin")
        path = self.file(b"".join((FILES / name).read_bytes() for name in names))
        outcome = analyze(path, "--json", "--arch", "90", "--analysis", "sass")
        report = json.loads(outcome.stdout)
        self.assertEqual(report["modules"], {"all": 3, "without_code": 0, "only_ptx": 1})
        self.assertEqual(sorted(it["name"] for it in report["kernels"]), ["differs", "same"])
        self.assertIn("left out 1 of 3 modules", outcome.stderr)

    def test_machine_code_that_is_not_read_is_listed_with_the_remedy(self) -> None:
        kernel = self.kernels(FILES / "program.cubin", "--analysis", "ptx")["scale"]
        self.assertFalse(kernel["analysed"])
        self.assertIn("-gencode arch=compute_80,code=compute_80", kernel["reason"])

    def test_a_missing_disassembler_is_named(self) -> None:
        missing = ("env", f"REPRISE_NVDISASM={self.scratch}/missing")
        outcome = analyze(FILES / "program.cubin", under=missing)
        self.assertEqual(outcome.returncode, 0)
        self.assertIn("1 not analysed", outcome.stdout)
        self.assertRegex(outcome.stderr, "machine code of 1 kernel was not analysed.*NVDISASM")
        outcome = analyze(FILES / "program.cubin", "--analysis", "sass", under=missing)
        self.assertEqual((outcome.returncode, outcome.stdout), (125, ""))
        self.assertEqual(analyze(FILES / "program.o", under=missing).stderr, "")

    def test_a_disassembler_that_fails_is_the_reason(self) -> None:
        failing = ("env", "REPRISE_NVDISASM=/bin/false")
        report = json.loads(analyze(FILES / "machine.fatbin", "--json", under=failing).stdout)
        self.assertEqual(
            [(it["reason"], it["kernels"]) for it in report["unknown"]], [("nvdisasm failed", 2)]
        )

    def test_bad_values_are_refused(self) -> None:
        for flag, values in {
            "--arch": ["hopper", "sm_", "9", "90x", "1000"],
            "--analysis": ["off"],
            "--sample": ["0", "-1", "2k"],
            "--seed": ["x", "1" * 30],
        }.items():
            for value in values:
                outcome = analyze(FILES / "program.o", f"{flag}={value}")
                self.assertEqual((outcome.returncode, outcome.stdout), (125, ""), value)
                self.assertRegex(outcome.stderr, f"`{value}`.*; give ")


class Libraries(Case):
    def test_samples_are_seeded_nested_and_reach_every_kernel(self) -> None:
        path = self.file(HEADER + "".join(f".entry k{i}() {{ ret; }}" for i in range(8)))

        def sample(size: int, seed: int) -> list[str]:
            return list(self.kernels(path, "--sample", str(size), "--seed", str(seed)))

        self.assertEqual(sample(3, 1), sorted(sample(3, 1)))
        self.assertLess(set(sample(3, 1)), set(sample(5, 1)))
        self.assertEqual(
            {name for seed in range(12) for name in sample(3, seed)}, set(sample(9, 0))
        )
        report = json.loads(analyze(path, "--json", "--sample", "3", "--seed", "5").stdout)
        self.assertEqual((len(report["kernels"]), report["sample"]), (3, {"of": 8, "seed": 5}))

    def test_the_report_is_the_same_on_one_core(self) -> None:
        texts = [BY_HAND.replace("move", f"move{i}") for i in range(20)]
        modules = [(FILES / "machine.fatbin").read_bytes(), *(fatbin(it.encode()) for it in texts)]
        path = self.file(b"".join(modules))
        one_core = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
        self.assertIn("22 kernels", analyze(path).stdout)
        self.assertEqual(analyze(path).stdout, analyze(path, under=one_core).stdout)

    def test_like_reasons_are_counted_together(self) -> None:
        chase = BY_HAND.removeprefix(HEADER).replace("[%a], %c", "[%c], %a")
        path = self.file(BY_HAND + "".join(chase.replace("move", name) for name in "ab"))
        reason = "the store has an address that is not an argument or a variable plus an offset"
        self.assertEqual(
            json.loads(analyze(path, "--json").stdout)["unknown"],
            [{"reason": reason, "kernels": 2, "example": "a"}],
        )
        self.assertIn(f"not analysed:\n      2  {reason}\n", analyze(path).stdout)

    def test_the_benchmark_agrees_with_the_verb(self) -> None:
        def measure(*flags: str) -> Any:
            script = Path(__file__).resolve().parents[2] / "bench/libraries.py"
            command = [sys.executable, "-B", script, "--reprise", BUILD / "bin/reprise", "--json"]
            return json.loads(subprocess.check_output([*command, FILES / "kernels.cubin", *flags]))

        kernels = self.kernels(FILES / "kernels.cubin", "--sample", "5")
        figures = measure("--sample", "5")
        self.assertEqual(figures["kernels"], len(self.kernels(FILES / "explain_kernels.ptx")))
        self.assertEqual(figures["analysed"], sum(it["analysed"] for it in kernels.values()))
        low, high = figures["interval"]
        self.assertTrue(low - 1e-9 <= figures["share"] <= high + 1e-9 and 0.4 < high - low < 0.7)
        self.assertGreater(measure("--time", "--sample", "2")["seconds"]["median"], 0)


class Limits(Case):
    def test_deep_nesting_is_refused(self) -> None:
        for start, mark in [("", "{"), ("mov ", "["), ("mov ", "("), ("mov ", "-")]:
            text = f"{HEADER}.entry k() {{ {start}{mark * 10**6}"
            self.assert_refused(self.file(text), "nested too deeply")

    def test_what_is_too_large_is_refused(self) -> None:
        huge = self.file(HEADER)
        os.truncate(huge, 1 << 36)
        self.assert_refused(huge, "over 256 MiB")
        self.assert_refused(self.file(fatbin(b"x", 0x8000, 1 << 40)), "over 256 MiB")
        sparse = HEADER + ".global .u8 x[2][4000000000] = {{1}, {1}};"
        self.assert_refused(self.file(sparse), "over 1024 MiB of memory")

    def test_what_unpacks_to_too_much_is_refused(self) -> None:
        outcome = analyze(self.file(fatbin(b"x", 0x8000, 200 << 20) * 1000))
        self.assertEqual(outcome.returncode, 125)
        self.assertIn("unpack to over 200 times its size", outcome.stderr)

    def test_a_kernel_that_is_too_hard_is_not_analysed(self) -> None:
        calls = [".func f0() { st.global.u8 [0], 0; }"]
        calls += [f".func f{i + 1}() {{ call f{i}; call f{i}; }}" for i in range(60)]
        text = BY_HAND + "\n".join(calls) + ".entry hard() { call f60; }"
        kernels = self.kernels(self.file(text))
        self.assertEqual([kernels[name]["analysed"] for name in ("move", "hard")], [True, False])


if __name__ == "__main__":
    unittest.main()
