"""The calls of reprise.h, through ctypes. Run it for an example: it marks ten steps."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager


def _call(name: str, *arguments: object) -> int:
    """Outside Reprise the process has no such function, and nothing happens."""
    function = getattr(ctypes.CDLL(None), f"reprise_v1_{name}", None)
    return 0 if function is None else int(function(*arguments))


def mark_step() -> None:
    _call("mark_step")


def request_checkpoint() -> None:
    _call("request_checkpoint")


@contextmanager
def checkpoints_held() -> Iterator[None]:
    _call("hold_checkpoints")
    try:
        yield
    finally:
        _call("allow_checkpoints")


def declare_scratch(device_address: int, size_bytes: int) -> None:
    _call("declare_scratch", ctypes.c_void_p(device_address), ctypes.c_size_t(size_bytes))


def report_bad_result(what: str) -> bool:
    """True if the result has been made again, and is to be read once more."""
    return _call("report_bad_result", what.encode()) != 0


if __name__ == "__main__":
    total = 0
    for step in range(10):
        with checkpoints_held():
            total += step
            if step == 4:
                request_checkpoint()
            print(f"step {step} total {total}", flush=True)
        mark_step()
