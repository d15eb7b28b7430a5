"""One boot of a pretend machine: anonymous network, UTS, IPC, mount and PID namespaces.

Its init ends when a pipe from this process closes, and the kernel then ends all else in it. What
it writes to /run and /dev/shm is in memory. So nothing stays behind, however this process ends.
"""

import contextlib
import ctypes
import fcntl
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

NS_GET_PARENT = 0xB702
CLEAN_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/run/home",
    "USER": "root",
}

# Until /proc is mounted anew, it tells init its pid outside. Bash reaps orphans while it reads.
INIT = """
set -e
read -r pid _ </proc/self/stat
mount -n -t proc proc /proc
mount -n -t sysfs sysfs /sys
mount -n -t tmpfs -o mode=755 tmpfs /run
mount -n -t tmpfs tmpfs /dev/shm
mkdir /run/home /run/disk
mount -n -t tmpfs tmpfs /run/disk
printf %s "$2" >/run/hosts
mount -n --bind /run/hosts /etc/hosts
echo "$1" >/proc/sys/kernel/hostname
ip link set lo up
echo "$pid"
read -r _
"""


class Process(NamedTuple):
    pid: int  # As the test sees it.
    name: str  # The kernel keeps 15 characters.


def require_root():
    if os.geteuid() != 0:
        raise PermissionError("the cluster rigs make namespaces and TAP devices: run them as root")


@contextlib.contextmanager
def entered(pid, kind):
    """Puts this thread in the "net" namespace of `pid`, or its new children in the "pid" one."""

    def enter(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")

    with open(f"/proc/thread-self/ns/{kind}") as ours, open(f"/proc/{pid}/ns/{kind}") as theirs:
        enter(theirs)
        try:
            yield
        finally:
            enter(ours)


def pid_namespaces(pid):
    """The inode numbers of the PID namespace of `pid` and of those around it."""
    found = []
    namespace = os.open(f"/proc/{pid}/ns/pid", os.O_RDONLY)
    while True:
        found.append(os.fstat(namespace).st_ino)
        inner = namespace
        try:
            namespace = fcntl.ioctl(inner, NS_GET_PARENT)
        except PermissionError:
            return found
        finally:
            os.close(inner)


class Machine:
    def __init__(self, name, etc_hosts):
        require_root()
        self._children = []
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--ipc", "--mount", "--pid", "--kill-child"]
            + ["bash", "--norc", "-c", INIT, "init", name, etc_hosts],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=CLEAN_ENVIRONMENT,
            start_new_session=True,
        )
        with self._holder.stdout as output:
            answer = output.readline()
        if not answer:
            self.kill()
            raise RuntimeError(f"cannot make the namespaces of {name}, for the reason above")
        self.pid = int(answer)

    def path(self, inside):
        return Path(f"/proc/{self.pid}/root{inside}")

    def start(self, argv, cwd="/", env=CLEAN_ENVIRONMENT, **options):
        """The Popen is the command itself, so that signals and the exit status are its own."""
        options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("start_new_session", True)
        # nsenter's own --wd would open the directory in our mount namespace.
        enter = ["/usr/bin/nsenter", f"--target={self.pid}", "--net", "--uts", "--ipc", "--mount"]
        command = [*enter, "/usr/bin/env", f"--chdir={cwd}", *map(str, argv)]
        with entered(self.pid, "pid"):
            child = subprocess.Popen(command, env=env, **options)
        self._children.append(child)
        return child

    def processes(self):
        """The living processes but init, also those in nested namespaces."""
        ours = pid_namespaces(self.pid)[0]
        found = []
        for pid in (int(entry) for entry in os.listdir("/proc") if entry.isdigit()):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                if pid != self.pid and ours in pid_namespaces(pid):
                    head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
                    if not tail.startswith("Z"):
                        found.append(Process(pid, head.partition("(")[2]))
        return found

    def kill(self):
        """Returns when every process is gone."""
        self._holder.stdin.close()
        # Init cannot finish before we have reaped our own children in its namespace.
        for child in self._children:
            child.wait()
        self._holder.wait()
