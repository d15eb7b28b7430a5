"""Finds what the machine has for the suite: a GPU, NVIDIA's libraries, PyTorch."""

import ctypes
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import Skipped

LIBRARIES = {
    "cudart": "libcudart.so.13",
    "nccl": "libnccl.so.2",
    "cublas": "libcublas.so.13",
    "cublaslt": "libcublasLt.so.13",
    "cudnn": "libcudnn.so.9",
    "cufft": "libcufft.so.12",
    "curand": "libcurand.so.10",
    "cupti": "libcupti.so.13",
}
FIND_TORCH = "import importlib.util as u; print(u.find_spec('torch').origin)"


def output_of(*command: str) -> str:
    """Empty unless the command is there and succeeds."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()


def library_folders(torch: str) -> list[Path]:
    toolkits = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(Path(nvcc).resolve().parents[1])
    folders = [
        toolkit / name for toolkit in toolkits for name in ("lib64", "lib", "extras/CUPTI/lib64")
    ]
    return folders + (sorted(Path(torch).parents[1].glob("nvidia/*/lib")) if torch else [])


def offer(library: str, folders: list[Path]) -> bool:
    """Makes sure that our children's loader finds the library, if it is anywhere."""
    try:
        ctypes.CDLL(library)
        return True
    except OSError:
        folder = next((folder for folder in folders if (folder / library).exists()), None)
    if folder is not None:
        known = os.environ.get("LD_LIBRARY_PATH")
        os.environ["LD_LIBRARY_PATH"] = f"{known}:{folder}" if known else str(folder)
    return folder is not None


def first_gpu() -> tuple[str, int]:
    """Its description and its memory in bytes, or why there is none and 0."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return str(error), 0
    if hasattr(driver, "reprise_cpu_device_link"):
        return "libcuda.so.1 is the CPU device's", 0
    if status := driver.cuInit(0):
        return f"cuInit fails with error {status}", 0
    size, name = ctypes.c_size_t(0), ctypes.create_string_buffer(256)
    driver.cuDeviceTotalMem_v2(ctypes.byref(size), 0)
    driver.cuDeviceGetName(name, len(name), 0)
    files = {word for word in Path("/proc/self/maps").read_text().split() if "/libcuda.so" in word}
    return f"{name.value.decode()}, with {', '.join(files)}", size.value


def has_tensor_maps() -> bool:
    major, major_attribute = ctypes.c_int(0), 75
    ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute(ctypes.byref(major), major_attribute, 0)
    return major.value >= 9


@dataclass
class Machine:
    has: set[str]
    gpu_bytes: int
    description: str

    @property
    def device(self) -> str:
        return "gpu" if "gpu" in self.has else "cpu"

    @staticmethod
    def survey() -> "Machine":
        description, gpu_bytes = first_gpu()
        if gpu_bytes == 0:
            # The CPU device brings these.
            return Machine({"cudart", "nccl", "sm_90"}, 0, description)
        torch = output_of("python3", "-c", FIND_TORCH)
        folders = library_folders(torch)
        has = {name for name, library in LIBRARIES.items() if offer(library, folders)}
        has |= {"sm_90"} if has_tensor_maps() else set()
        return Machine(has | {"gpu"} | ({"pytorch"} if torch else set()), gpu_bytes, description)

    def require(self, *needs: str) -> None:
        names = {
            "gpu": "a GPU",
            "sm_90": "compute capability 9.0",
            "pytorch": "PyTorch in python3",
            **LIBRARIES,
        }
        for need in needs:
            if need not in self.has:
                raise Skipped(f"it needs {names[need]}")
