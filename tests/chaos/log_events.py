"""log_events.py STEP,STEP VALUE CUT: writes a TensorBoard event file, less its last CUT bytes."""

import os
import struct
import sys
import time
from pathlib import Path


def field(number, contents):
    return bytes([number << 3 | 2, len(contents)]) + contents


def record(step, tag, value):
    summary = field(1, field(1, tag) + b"\x15" + struct.pack("<f", value))
    event = b"\x09" + struct.pack("<d", time.time()) + bytes([0x10, step]) + field(5, summary)
    return struct.pack("<QI", len(event), 0) + event + bytes(4)  # The checksums are not read.


data = b"".join(record(int(step), b"loss", float(sys.argv[2])) for step in sys.argv[1].split(","))
data += record(9, b"seconds", time.process_time())
folder = Path("runs", str(time.time_ns()))
folder.mkdir(parents=True)
name = f"events.out.tfevents.{int(time.time())}.host.{os.getpid()}.0"
(folder / name).write_bytes(data[: len(data) - int(sys.argv[3])])
