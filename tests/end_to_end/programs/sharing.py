"""sharing.py CASE: one way to hold shared memory or children. A file hold.N delays step N."""

import ctypes
import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time

NAME = os.path.basename(os.getcwd())
PATH = "/dev/shm/" + NAME
libc = ctypes.CDLL(None)


def step(number):
    while os.path.exists(f"hold.{number}"):
        time.sleep(0.01)
    print("step", number, "begins", flush=True)


def made(fd):
    os.ftruncate(fd, 1 << 30)  # Hardly touched, and so hardly stored.
    os.pwrite(fd, b"\x01", 4096)
    return fd


def kinds():
    """Each mapping and its descriptor must still be one file, with the contents of the cut."""
    fds = [made(os.memfd_create("counter")), made(os.open(PATH, os.O_RDWR | os.O_CREAT))]
    removed, name = tempfile.mkstemp(dir="/dev/shm")
    os.unlink(name)
    fds.append(made(removed))
    mappings = [mmap.mmap(fd, 4096, offset=4096) for fd in fds]
    # This one is only in a message, and the folder is empty.
    ours, theirs = socket.socketpair()
    passed = made(libc.shm_open(f"{NAME}-passed".encode(), os.O_RDWR | os.O_CREAT, 0o600))
    libc.shm_unlink(f"{NAME}-passed".encode())
    socket.send_fds(ours, [b"x"], [passed])
    os.close(passed)
    folder = tempfile.mkdtemp()
    # A death that was meant, and that the parent learns of only after the checkpoint.
    child = subprocess.Popen(["sleep", "600"])
    child.kill()
    step(0)
    step(1)
    for memory in mappings:
        memory[0] += 1
    fds += socket.recv_fds(theirs, 1, 1)[1]
    step(2)
    step(3)
    print([os.pread(fd, 1, 4096) for fd in fds], child.wait())
    os.unlink(PATH)
    os.rmdir(folder)


def given(access):
    with open(PATH, "r+b" if access == mmap.ACCESS_WRITE else "rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=access)
    step(0)
    step(1)
    print(memory[:5])


def own():
    fd = made(libc.shm_open(NAME.encode(), os.O_RDWR | os.O_CREAT, 0o600))
    step(0)
    step(1)
    os.close(fd)


def between_ranks():
    """The second rank holds nothing at the cut, but could write at any moment."""
    if os.environ["RANK"] == "0":
        libc.shm_open(NAME.encode(), os.O_RDWR | os.O_CREAT, 0o600)
    else:
        while (fd := libc.shm_open(NAME.encode(), os.O_RDWR, 0)) < 0:
            time.sleep(0.01)
        os.close(fd)
        step(0)
    step(1)


def unaccepted():
    """What CRIU cannot dump, until the tree has been let run after a third attempt."""
    listener, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    listener.bind(tempfile.mkdtemp() + "/listener")
    listener.listen()
    client.connect(listener.getsockname())
    client.send(b"early")
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCONT})
    step(0)
    for _ in range(3):
        signal.sigwait({signal.SIGCONT})
    server = listener.accept()[0]
    step(1)
    print(server.recv(5))


def meant_kills():
    def sleeper(**options):
        return subprocess.Popen(["sleep", "600"], **options)

    group = sleeper(start_new_session=True)
    os.killpg(group.pid, signal.SIGKILL)
    by_descriptor = sleeper()
    signal.pidfd_send_signal(os.pidfd_open(by_descriptor.pid), signal.SIGKILL)
    by_another = sleeper()
    subprocess.run(["sh", "-c", f"kill -9 {by_another.pid}"], check=True)
    crash = subprocess.Popen(["sh", "-c", "kill -SEGV $$"])
    at_its_limit = subprocess.Popen(["sh", "-c", "ulimit -t 1; while :; do :; done"])
    print([child.wait() for child in (group, by_descriptor, by_another, crash, at_its_limit)])
    bound = "setpriv --pdeathsig KILL sh -c 'echo bound; exec sleep 600'"
    with subprocess.Popen(
        ["sh", "-c", bound + " & read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        print(parent.stdout.readline(), parent.communicate()[0])
    time.sleep(0.2)


def unwatched_child(status_without_it):
    """The parent never waits, and exits when the child's pipe ends."""
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    step(0)
    step(1)
    try:
        child.stdin.write(b"x")
    except BrokenPipeError:
        os._exit(status_without_it)
    print(child.stdout.read(1))


{
    "kinds": kinds,
    "input": lambda: given(mmap.ACCESS_READ),
    "foreign": lambda: given(mmap.ACCESS_WRITE),
    "own": own,
    "between_ranks": between_ranks,
    "unaccepted": unaccepted,
    "meant_kills": meant_kills,
    "unwatched_child": lambda: unwatched_child(1),
    "unmissed_child": lambda: unwatched_child(0),
}[sys.argv[1]]()
