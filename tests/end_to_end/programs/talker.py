"""talker.py FEATURE [PORT]: 12 steps of ranks that talk over TCP, and use neither CUDA nor MPI.

Each step prints a digest of all that the ranks have read. They wait before step N while a file
named hold.N exists.
"""

import contextlib
import hashlib
import os
import random
import select
import socket
import struct
import sys
import threading
import time

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
MASTER = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
STEPS = 12


def read(connection, size):
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data


def send_line(connection, text):
    connection.sendall(text.encode().ljust(128))


def read_line(connection):
    return read(connection, 128).decode().strip()


def call(address):
    while True:
        try:
            return socket.create_connection(address)
        except ConnectionRefusedError:
            time.sleep(0.01)


class Group:
    """Each rank has a connection to rank 0, and a listener that the rank before it knows."""

    def __init__(self):
        if RANK == 0:
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            self.master = socket.create_server(("", MASTER[1]), family=family, dualstack_ipv6=both)
        self.up = call(MASTER)
        send_line(self.up, str(RANK))
        if RANK == 0:
            accepted = [self.master.accept()[0] for _ in range(RANKS)]
            self.down = dict(sorted((int(read_line(each)), each) for each in accepted))
        self.listener = socket.create_server((self.up.getsockname()[0], 0))
        host, port = self.gather("{} {}".format(*self.listener.getsockname()))[RANK - 1].split()
        self.neighbour = host, int(port)
        if RANK == 0 and os.path.exists("port"):
            with open("port", "w") as file:
                file.write(port)

    def gather(self, text):
        send_line(self.up, text)
        if RANK == 0:
            lines = [read_line(each) for each in self.down.values()]
            for each in self.down.values():
                each.sendall(b"".join(line.encode().ljust(128) for line in lines))
        return [read_line(self.up) for _ in range(RANKS)]

    def ring(self):
        """A new connection to one neighbour, and that from the other."""
        return call(self.neighbour), self.listener.accept()[0]


def messages(group):
    """One is always unread, and each step makes a connection to an address of the beginning."""
    out, into = group.ring()
    into.setblocking(False)
    into.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    arrivals = select.epoll()
    arrivals.register(into, select.EPOLLIN)
    send_line(out, "first")
    for step in range(STEPS):
        send_line(out, f"{RANK} {step}")
        arrivals.poll()
        settings = os.get_blocking(into.fileno()), into.getsockopt(6, socket.TCP_NODELAY) != 0
        caller, called = group.ring()
        with caller, called:
            send_line(caller, f"new {step}")
            yield repr((into.recv(128), settings, read_line(called))).encode()


def flood(group):
    """Senders are blocked on full buffers in both directions, one pair of them small."""

    def pour(connection, seed):
        source = random.Random(seed)
        with contextlib.suppress(ConnectionError):
            while True:
                connection.sendall(source.randbytes(100_000))

    ends = group.ring() + group.ring()
    for end in ends[2:]:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 40_000)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 100_000)
    for number, end in enumerate(ends):
        threading.Thread(target=pour, args=(end, RANK * 4 + number), daemon=True).start()
    for _ in range(STEPS):
        yield b"".join(read(end, 1_000_003) for end in ends)


def endings(group):
    """Connections that are half closed, closed, aborted or not accepted until the last step."""
    half, closed, aborted = group.ring(), group.ring(), group.ring()
    for out, _ in half, closed:
        out.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
        out.sendall(random.Random(RANK).randbytes(300_000))
    half[0].shutdown(socket.SHUT_WR)
    closed[0].close()
    aborted[0].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    aborted[0].close()
    group.gather("")
    queued = call(group.neighbour)
    yield from [b""] * (STEPS - 1)
    send_line(half[1], "the other way")
    send_line(queued, "at last")
    try:
        reset = aborted[1].recv(1)
    except ConnectionResetError:
        reset = b"reset"
    rest = [read(each, 1 << 20) for each in (half[1], closed[1])]
    assert [len(each) for each in rest] == [300_000, 300_000]
    yield b"".join([*rest, reset, read(half[0], 128), read(group.listener.accept()[0], 128)])


def unaccepted(group):
    """Until step 5, a connection that has been written to waits to be accepted."""
    caller = call(group.neighbour)
    send_line(caller, "early")
    yield from [b""] * 5
    yield read(group.listener.accept()[0], 128)
    yield from [b""] * (STEPS - 6)


def queue(group):
    """Until step 5, two connections wait to be accepted, and only their order tells them apart."""
    second, first = socket.socket(), socket.socket()
    for each in first, second:
        each.connect(group.neighbour)
    yield from [b""] * 5
    send_line(first, "first")
    yield read(group.listener.accept()[0], 128)
    group.listener.accept()
    yield from [b""] * (STEPS - 6)


def trickle(group):
    """A stream through a buffer that is far smaller than a segment could be."""
    group.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    group.gather("")
    out, into = group.ring()
    data = random.Random(RANK).randbytes(STEPS << 20)
    threading.Thread(target=out.sendall, args=(data,), daemon=True).start()
    for _ in range(STEPS):
        yield read(into, 1 << 20)


def outside(_):
    """Rank 0 reports each step to a service, and connects again if it must."""
    address = "127.0.0.1", int(sys.argv[2])
    service = call(address) if RANK == 0 else None
    for step in range(STEPS):
        try:
            service and send_line(service, f"step {step}")
        except ConnectionResetError:
            service = call(address)
            send_line(service, f"again at {step}")
        yield b""


def wait_for(step):
    while os.path.exists(f"hold.{step}"):
        time.sleep(0.01)


def main():
    if os.path.exists("hold.0"):
        print("waiting", flush=True)
    wait_for(0)
    group = Group()
    digest = hashlib.sha256()
    steps = globals()[sys.argv[1]](group)
    for step in range(STEPS):
        digest.update(next(steps))
        everything = "".join(group.gather(digest.hexdigest()))
        if RANK == 0:
            print(f"step {step} {hashlib.sha256(everything.encode()).hexdigest()}", flush=True)
        wait_for(step + 1)
    group.gather("")
    os._exit(0)


main()
