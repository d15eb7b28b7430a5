"""Runs the bundle in a root that has only a shell, a few tools and the C and C++ libraries."""

import fcntl
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ["/bin/sh", "/bin/gzip", "/bin/tar", "/bin/true", "/bin/umount", "/usr/bin/env"]
RUNTIME = [
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libstdc++.so.6",
    "libgcc_s.so.1",
]
NEEDS_A_GPU = {"pytorch", "static_runtime", "cublas", "profile/cupti", "reexecution/cublas"} | {
    f"footprints/{name}" for name in ("pytorch", "cublas", "cublaslt", "cudnn", "cufft", "curand")
}
NEEDS_A_GPU |= {
    f"ddp/{launcher}/{allocator}"
    for launcher in ("ranks", "torchrun")
    for allocator in ("segments", "expandable")
}
INSIDE = """
set -e
mount --rbind "$0" "$0"
cd "$0"
mount -t proc proc proc
mount --rbind /sys sys
for name in null zero urandom; do : > dev/$name; mount --bind /dev/$name dev/$name; done
mount -t tmpfs shm dev/shm
pivot_root . old
# The suite's usual time is too short where other suites share the cores.
exec /bin/sh -ec 'umount -l /old; cd /opt; tar xzf ../bundle.tar.gz
    exec ./*/run --out /report --seconds 1300'
"""


def furnish(root):
    files = {Path("/lib/x86_64-linux-gnu") / name for name in RUNTIME}
    for tool in TOOLS:
        files.add(Path(tool))
        listing = subprocess.check_output(["ldd", tool], text=True)
        files.update(map(Path, re.findall(r"(/\S+) \(0x", listing)))
    for path in files:
        (root / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    for name in ("proc", "sys", "dev/shm", "old", "opt", "tmp", "etc"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    root.chmod(0o755)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")


def enter(root):
    """In new namespaces, where the only network is loopback."""
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
    os.execve("/bin/sh", ["sh", "-c", INSIDE, root], {"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"})


class Bundle(unittest.TestCase):
    def test_it_is_small_and_passes_with_nothing_installed(self):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            archive = root / "bundle.tar.gz"
            subprocess.run([sys.executable, ROOT / "deploy/bundle.py", archive], check=True)
            self.assertLess(archive.stat().st_size, 50e6)
            furnish(root)
            unshare = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
            unshare += [] if os.geteuid() == 0 else ["--map-root-user"]
            done = subprocess.run(
                [*unshare, sys.executable, __file__, "--enter", root], check=False
            )
            subprocess.run(["tar", "xzOf", root / "report/logs.tar.gz"], check=False)
            self.assertEqual(done.returncode, 0)
            report = json.loads((root / "report/report.json").read_text())

        others = {row["name"]: row["result"] for row in report["cases"] if row["result"] != "pass"}
        self.assertEqual(others, dict.fromkeys(NEEDS_A_GPU, "skip"))
        self.assertEqual(report["device"], "cpu")


if __name__ == "__main__":
    enter(sys.argv[2]) if "--enter" in sys.argv else unittest.main()
