"""The cases of the GPU suite. Each passes by returning, and none depends on another."""

import difflib
import json
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import BUILD, REPRISE, ROOT, Done, Failed, NotYetSupported, Skipped, Trial
from machine import Machine

FEATURES = BUILD / "tests/gpu/features"
VENDOR = BUILD / "tests/gpu/vendor"
VENDOR_LIBRARIES = ["cublas", "cublaslt", "cudnn", "cufft", "curand"]
WITH_CONTRACTS = ["cublas", "cublaslt", "cudnn"]
CPU_DEVICE = str(BUILD / "lib/reprise/cpu_device")
LARGE_BYTES = 20 * 10**9
SMALL_BYTES = 128 * 2**20
DDP = ROOT / "tests/gpu/programs/ddp_torch.py"
DDP_LAUNCHERS: dict[str, list[str | Path]] = {
    "ranks": ["-n", "2", "--", "python3", DDP],
    "torchrun": ["--", "python3", "-m", "torch.distributed.run", "--nproc-per-node", "2", DDP],
}
DDP_ALLOCATORS = {"segments": "expandable_segments:False", "expandable": "expandable_segments:True"}

# From tests/end_to_end: those of one or two ranks. A checkpoint on a GPU takes seconds, so not all.
WITH_NCCL = [
    *(
        f"Faults/FaultsOnRanks.{test}/{ranks}"
        for ranks in (1, 2)
        for test in (
            "ALaunchCutShortIsRunAgain",
            "AStickyErrorRollsBack",
            "AKilledRankRollsBack",
            "APreemptedJobResumes",
        )
    ),
    "Faults.AreSurvivedWhenTheDriverSavesDeviceMemory",
    "Regions.EveryLaunchOfAStepCanBeRunAgain",
    "Cheap.AJobStoresOneReplicasStateAndComesBackFromIt",
    "Programs.ALaunchBehindAReceiveIsNotWaitedFor",
    "Processes.AForkedChildKeepsNothingOfTheDriverOrNccl",
    "ProgramsCuda.SplitAndNonBlockingCommunicatorsAreRestored",
    "Framework.ExpandableSegmentsAreRestored",
    "Framework.TheWatchdogNeverSeesALaunchCutShort",
]
WITHOUT_NCCL = [
    "Regions.AVerdictFollowsTheLaunchsArguments",
    "RegionsOfAStep.OneSpansStreamsThatEventsOrder",
    "RegionsOfAStep.OneSpansStreamsThatTheLegacyStreamOrders",
    "RegionsOfAStep.OneHoldsGraphLaunchesAndKernelsAlike",
    "Programs.EveryRouteToTheDriverIsIntercepted",
    "Programs.ThreadsOnTheirOwnStreamsSurvive",
    "Programs.FilesRollBack",
    "Api.ABadResultOfTheLastRegionIsMadeAgain",
    "Corruption.TakesARollbackWhereAStrayWriteCouldNotBeUndone",
    "Hangs.ALongKernelIsNone",
    "Losses.TheJobRunsOnThroughTheDeathOfItsCoordinator",
    "Losses.SigtermToEveryProcessStillTakesACheckpoint",
    "Outside.AKilledAgentIsRelaunched",
    "Outside.SigtermCheckpointsAndTheOutputsJoin",
    "Store.UnchangedChunksAreNotStoredAgain",
    "ProgramsCuda.PoolsAreRestored",
    "ProgramsCuda.AGraphBuiltByHandIsRestored",
    "ProgramsCuda.AGraphsScratchMemoryIsRestoredAndEndsWithIt",
    "ProgramsCuda.VirtualMemoryIsRestored",
    "ProgramsManaged.MemoryIsRestored",
    "ProgramsDevice.CubAndThrustSurvive",
    "ProgramsDevice.CooperativeLaunchesAndAsynchronousCopiesSurvive",
    "ProgramsDevice.CopiesInThreeDimensionsSurvive",
    "ProgramsMpi.PendingRequestsOnDeviceBuffersSurvive",
]
WITH_SM_90 = [
    "Sass.TensorMapsBoundTheCopiesThroughThem",
    "Footprints.AWriteOutsideOneStopsTheJob",
    "Footprints.AnIdempotentLaunchThatDiffersOnASecondRunStopsTheJob",
]


@dataclass
class Case:
    name: str
    run: Callable[[Trial, Machine], str | None]
    needs: tuple[str, ...] = ()
    limit_seconds: float = 120
    alone: bool = False


def probes(trial: Trial, machine: Machine) -> str:
    done = trial.run(REPRISE, "doctor", "--json", "--device", machine.device, "--timeout", "60s")
    trial.data = report = json.loads(done.out)
    unwell = [check["name"] for check in report["checks"] if check["result"] != "pass"]
    words = f"the path is {report['path']}" + (f"; see {', '.join(unwell)}" if unwell else "")
    if report["path"] != "agent":
        raise Failed(words)
    return words


def conformance(api: str, trial: Trial, machine: Machine) -> str:
    program = BUILD / f"tests/gpu/conformance_{api}"
    ours = trial.succeed(
        program, LD_LIBRARY_PATH=CPU_DEVICE, CUDA_VISIBLE_DEVICES="0"
    ).out.splitlines()
    if "gpu" not in machine.has:
        return "the CPU device does as documented; there is no GPU to compare it with"
    theirs = trial.run(program).out.splitlines()
    changes = [line for line in difflib.ndiff(ours, theirs) if line[0] in "+-"]
    trial.data = changes
    trial.log += ["- is the CPU device, and + the GPU:", *changes]
    if changes:
        raise Failed(f"the devices differ in {len(changes)} lines")
    return f"the devices agree on {len(ours)} points"


def end_to_end(test: str, trial: Trial, machine: Machine) -> None:
    done = trial.run(
        BUILD / "tests/end_to_end/end_to_end_test",
        f"--gtest_filter={test}",
        REPRISE_TEST_OPTIONS=f"--no-probes --device {machine.device}",
        # So that the test gives up first, and prints what its job had said.
        REPRISE_TEST_SECONDS=str(int(trial.seconds_left() * 0.6) + 1),
    )
    if done.status != 0 or "[  PASSED  ] 1 test." not in done.out:
        raise Failed("see its log")


def expect_status(done: Done, status: int) -> None:
    refusals = [line for line in done.err.splitlines() if " is not supported; " in line]
    if done.status == 125 and refusals:
        raise NotYetSupported(refusals[0].removeprefix("reprise: rank 0: "))
    if done.status != status:
        raise Failed(done.complaint())


def survives_kill(command: list[str | Path], every: int, trial: Trial, machine: Machine) -> None:
    # No fallback may stand in for the path that is being tested.
    options = [
        "--no-probes",
        "--every",
        f"{every}launches",
        "--inject",
        f"kill:launch={every * 3 // 2}",
    ]
    done = trial.run(REPRISE, "run", "--device", machine.device, *options, "--", *command)
    expect_status(done, 0)
    events = map(json.loads, (trial.folder / "reprise-job/events.jsonl").read_text().splitlines())
    if [event["checkpoint"] > 0 for event in events if event["event"] == "recovery"] != [True]:
        raise Failed(f"it did not roll back once to a checkpoint; {done.complaint()}")
    if (
        done.out
        != trial.succeed(
            REPRISE, "run", "--device", machine.device, "--unprotected", "--", *command
        ).out
    ):
        raise Failed("its output is not that of an undisturbed run")


def ddp(job: list[str | Path], allocator: str, trial: Trial, machine: Machine) -> None:
    """A rank is killed, and then the job is preempted and resumed."""
    run: list[str | Path] = [REPRISE, "run", "--device", machine.device]
    options = ["--no-probes", "--every", "1500launches", "--inject", "kill:rank=1,launch=2500"]
    options += ["--inject", "preempt:launch=2900"]
    out = ""
    for status in (75, 0):
        done = trial.run(*run, *options, *job, PYTORCH_CUDA_ALLOC_CONF=allocator)
        expect_status(done, status)
        out += done.out
    events = map(json.loads, (trial.folder / "reprise-job/events.jsonl").read_text().splitlines())
    rungs = [(one["rung"], one["checkpoint"] > 0) for one in events if one["event"] == "recovery"]
    if rungs != [("rollback", True), ("relaunch", True)]:
        raise Failed(f"its recoveries, and whether each found a checkpoint, were {rungs}")
    if out != trial.succeed(*run, "--unprotected", *job, PYTORCH_CUDA_ALLOC_CONF=allocator).out:
        raise Failed("its losses are not those of an undisturbed run")


def footprints(
    command: list[str | Path],
    options: list[str],
    rate: float,
    trial: Trial,
    machine: Machine,
    *,
    has_calls: bool = False,
) -> str:
    """A wrong footprint ends the job. An unknown launch has none, so some must be known."""
    options = [*options, "--check-footprints", str(rate), "--verdicts", "verdicts.jsonl"]
    options += ["--no-probes", "--every", "10h", "--hang-timeout", "off"]
    trial.succeed(REPRISE, "run", "--device", machine.device, *options, "--", *command)
    lines = list(map(json.loads, (trial.folder / "verdicts.jsonl").read_text().splitlines()))
    checked = Counter(line["verdict"] for line in lines if line.get("checked"))
    unknown = Counter(line["reason"] for line in lines if line["verdict"] == "unknown")
    calls = Counter(line["call"] for line in lines if line.get("checked") and "call" in line)
    trial.data = {"launches": len(lines), "checked": checked, "calls": calls, "unknown": unknown}
    if not checked:
        reason = f"; the commonest reason: {unknown.most_common(1)[0][0]}" if unknown else ""
        raise Failed(f"none of {len(lines)} launches could be checked{reason}")
    if has_calls and not calls:
        raise Failed(f"none of {checked.total()} checked launches was under a contract")
    return (
        f"{checked.total()} of {len(lines)} launches checked, {checked['idempotent']} of them "
        f"idempotent and {calls.total()} under a contract; {unknown.total()} unknown"
    )


def call_is_run_again(command: list[str | Path], trial: Trial, machine: Machine) -> str:
    """Cuts short a launch of the first call that overwrites its own input."""
    run: list[str | Path] = [REPRISE, "run", "--device", machine.device]
    protected = [*run, "--no-probes", "--fresh", "--every", "10h"]
    trial.succeed(*protected, "--verdicts", "verdicts.jsonl", "--", *command)
    lines = map(json.loads, (trial.folder / "verdicts.jsonl").read_text().splitlines())
    line = next((one for one in lines if "by its contract may overwrite" in one["reason"]), None)
    if line is None:
        raise Failed("no launch was under the contract of such a call")
    done = trial.succeed(*protected, "--inject", f"kernel:launch={line['launch']}", "--", *command)
    events = map(json.loads, (trial.folder / "reprise-job/events.jsonl").read_text().splitlines())
    rungs = [event["rung"] for event in events if event["event"] == "recovery"]
    if rungs != ["reexecute"]:
        raise Failed(f"its recoveries were {rungs}, and not one re-execution")
    if done.out != trial.succeed(*run, "--unprotected", "--", *command).out:
        raise Failed("its output is not that of an undisturbed run")
    return f"launch {line['launch']}, of {line['call']}, was run again"


def profile(timer: str, trial: Trial, machine: Machine) -> str:
    command: list[str | Path] = [REPRISE, "profile", "--json", "--device", machine.device]
    command += ["--no-probes", "--every", "10h", "--kernel-times", timer, "--", FEATURES, "graphs"]
    report = json.loads(trial.succeed(*command).out)
    trial.data = {key: report[key] for key in ("trace", "kernels", "ceilings", "runs")}
    source = report["trace"]["kernel_times"]
    if timer == "auto" and machine.device == "gpu" and source != "cupti":
        raise Failed("CUPTI refused to start")
    if not report["kernels"] or not all(row["seconds"] > 0 for row in report["kernels"][:2]):
        raise Failed(f"kernels have no times from {source}")
    return f"kernels were timed by {source}"


def benchmark(part: str, trial: Trial, machine: Machine, *options: str) -> str:
    command: list[str | Path] = [
        sys.executable,
        "-EsB",  # Not -I, which would hide the modules beside the script.
        ROOT / "bench/run.py",
        "--json",
        "--only",
        part,
    ]
    command += ["--device", machine.device, "--dir", trial.folder, "--ranks", "1", "--rounds", "1"]
    trial.data = rows = json.loads(trial.succeed(*command, *options).out)[part]
    return "ratios: " + "; ".join(f"{name} {row['ratio']:.2f}" for name, row in rows.items())


def disk_bytes_per_second(folder: Path) -> float:
    block, start = os.urandom(2**20), time.monotonic()
    with tempfile.TemporaryFile(dir=folder) as file:
        file.writelines([block] * 256)
        os.fsync(file.fileno())
    return 256 * len(block) / (time.monotonic() - start)


def benchmark_checkpoints(trial: Trial, machine: Machine) -> str:
    # `--save driver` holds the memory in /dev/shm too. Each way writes it once, and reads it once.
    room = min(shutil.disk_usage(trial.folder).free // 2, shutil.disk_usage("/dev/shm").free // 3)
    in_time = int(min(disk_bytes_per_second(trial.folder), 10**9) * trial.seconds_left() / 8)
    size = min(room, in_time, LARGE_BYTES, machine.gpu_bytes // 2 or SMALL_BYTES)
    if size < SMALL_BYTES:
        raise Skipped("it needs more time, or more room on the disk or in /dev/shm")
    return f"{size / 1e9:.1f} GB; " + benchmark(
        "checkpoints", trial, machine, "--mebibytes", str(size >> 20)
    )


def all_cases() -> list[Case]:
    """The longest come first, but for those that run alone, which come last."""
    torch: list[str | Path] = ["python3", ROOT / "tests/gpu/programs/train_torch.py"]
    layers: list[str | Path] = ["python3", ROOT / "tests/gpu/programs/layers_torch.py"]
    static: list[str | Path] = [BUILD / "tests/end_to_end/aliasing_static"]

    def feature(name: str, *needs: str) -> Case:
        return Case(name, partial(survives_kill, [FEATURES, name], 7), (*needs, "cudart"))

    def vendor(library: str) -> Case:
        run = partial(footprints, [VENDOR, library], [], 1, has_calls=library in WITH_CONTRACTS)
        return Case(f"footprints/{library}", run, ("gpu", "cudart", library))

    own: list[str | Path] = [BUILD / "tests/end_to_end/aliasing_sm80"]
    return [
        Case("probes", probes, limit_seconds=270),
        *(
            Case(f"ddp/{launcher}/{name}", partial(ddp, job, allocator), ("gpu", "pytorch"), 240)
            for launcher, job in DDP_LAUNCHERS.items()
            for name, allocator in DDP_ALLOCATORS.items()
        ),
        Case("pytorch", partial(survives_kill, torch, 1000), ("gpu", "pytorch")),
        Case(
            "footprints/pytorch",
            partial(footprints, layers, [], 0.2, has_calls=True),
            ("gpu", "pytorch"),
            240,
        ),
        *map(vendor, VENDOR_LIBRARIES),
        Case(
            "reexecution/cublas",
            partial(call_is_run_again, [VENDOR, "cublas"]),
            ("gpu", "cudart", "cublas"),
        ),
        Case("footprints/own", partial(footprints, own, ["--analysis", "sass"], 1), ("cudart",)),
        Case("conformance/driver", partial(conformance, "driver")),
        Case("conformance/nccl", partial(conformance, "nccl"), ("nccl",)),
        Case("static_runtime", partial(survives_kill, static, 1), ("gpu",)),
        feature("plain"),
        feature("cublas", "gpu", "cublas"),
        feature("graphs"),
        feature("pools"),
        Case("profile/events", partial(profile, "events"), ("cudart",)),
        Case("profile/cupti", partial(profile, "auto"), ("gpu", "cudart", "cupti")),
        *(Case(test, partial(end_to_end, test), ("cudart",)) for test in WITHOUT_NCCL),
        *(Case(test, partial(end_to_end, test), ("cudart", "nccl")) for test in WITH_NCCL),
        *(Case(test, partial(end_to_end, test), ("cudart", "sm_90")) for test in WITH_SM_90),
        Case("benchmarks/launches", partial(benchmark, "launches"), ("cudart",), alone=True),
        Case("benchmarks/training", partial(benchmark, "training"), ("cudart", "nccl"), alone=True),
        Case(
            "benchmarks/checkpoints",
            benchmark_checkpoints,
            ("cudart", "nccl"),
            limit_seconds=3600,
            alone=True,
        ),
    ]
