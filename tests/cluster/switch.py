"""An Ethernet switch between TAP devices that can lose and delay frames, as netem would.

It runs as a process of its own, takes orders as lines of JSON, answers each with an empty line
once it is in force, and ends with its input. A TAP device has no offloads unless they are asked
for, so every frame is whole and has its checksum.
"""

import contextlib
import fcntl
import heapq
import itertools
import json
import os
import random
import select
import struct
import sys
import time

from machine import entered

TUNSETIFF = 0x400454CA
IFF_TAP = 0x0002
IFF_NO_PI = 0x1000


class Switch:
    def __init__(self):
        self.taps = {}  # By MAC address, in hexadecimal.
        self.silent = set()
        self.loss = 0
        self.delay = 0
        self.in_flight = []  # A heap of (when due, serial number, source, destination, frame).
        self.serial = itertools.count()

    def plug(self, mac, pid):
        with entered(pid, "net"):
            tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"eth0", IFF_TAP | IFF_NO_PI))
        self.taps[mac] = tap
        self.silent.discard(mac)

    def unplug(self, mac):
        os.close(self.taps.pop(mac))

    def cut_off(self, mac):
        self.silent.add(mac)

    def reconnect(self, mac):
        self.silent.discard(mac)

    def degrade(self, loss, delay):
        self.loss, self.delay = loss, delay

    def receive(self, source):
        frame = os.read(self.taps[source], 65536)
        if source in self.silent or random.random() < self.loss:
            return
        due = time.monotonic() + self.delay
        is_broadcast = frame[0] & 1
        for target in self.taps.keys() - {source} if is_broadcast else [frame[:6].hex()]:
            heapq.heappush(self.in_flight, (due, next(self.serial), source, target, frame))

    def deliver(self):
        while self.in_flight and self.in_flight[0][0] <= time.monotonic():
            _, _, source, target, frame = heapq.heappop(self.in_flight)
            if target in self.taps and not self.silent & {source, target}:
                with contextlib.suppress(OSError):  # Its interface is not up yet.
                    os.write(self.taps[target], frame)

    def run(self):
        while True:
            wait = max(0, self.in_flight[0][0] - time.monotonic()) if self.in_flight else None
            ready, _, _ = select.select([sys.stdin, *self.taps.values()], [], [], wait)
            for mac, tap in self.taps.items():
                if tap in ready:
                    self.receive(mac)
            self.deliver()
            if sys.stdin in ready:
                if not (line := sys.stdin.readline()):
                    return
                order, *arguments = json.loads(line)
                getattr(self, order)(*arguments)
                print(flush=True)


if __name__ == "__main__":
    Switch().run()
