"""workers.py METHOD LIFE STEPS: a data loader made of the standard library alone.

Workers are started by METHOD, and live for an `epoch` or for the `job`. Each step, one passes a
batch as a descriptor of removed shared memory, and another as the name of some. They also count
in memory that all of them map. A file hold.N delays step N, with batches on their way.
"""

import hashlib
import mmap
import multiprocessing
import os
import sys
import time
from multiprocessing import reduction, resource_tracker, shared_memory

EPOCH_STEPS = 4
AHEAD = 2
BYTES = 20_000


def batch(step):
    return hashlib.shake_128(str(step).encode()).digest(BYTES)


def by_descriptor(step, _prefix):
    memory = shared_memory.SharedMemory(create=True, size=BYTES)
    memory.unlink()
    memory.buf[:] = batch(step)
    passed = reduction.DupFd(memory._fd)
    memory.close()
    return passed


def by_name(step, prefix):
    # The same name after a rollback, which must not find it taken.
    memory = shared_memory.SharedMemory(f"{prefix}-{step}", create=True, size=BYTES)
    memory.buf[:] = batch(step)
    memory.close()
    return memory.name


def work(make, prefix, orders, results, total):
    while (step := orders.get()) is not None:
        with total.get_lock():
            total.value += step
        results.put(make(step, prefix))


def receive(by_descriptors, by_names):
    fd = by_descriptors.get().detach()
    with mmap.mmap(fd, BYTES) as first:
        os.close(fd)
        second = shared_memory.SharedMemory(by_names.get())
        second.unlink()
        digest = hashlib.md5(first[:] + bytes(second.buf)).hexdigest()
        second.close()
    return digest


def run_workers(context, steps, total):
    prefix = os.path.basename(os.getcwd()) + "-" + os.environ.get("RANK", "0")
    lines = [(make, context.Queue(), context.Queue()) for make in (by_descriptor, by_name)]
    workers = [
        context.Process(target=work, args=(make, prefix, orders, results, total), daemon=True)
        for make, orders, results in lines
    ]
    for worker in workers:
        worker.start()
    for index in range(-AHEAD, len(steps)):
        if index + AHEAD < len(steps):
            for _, orders, _ in lines:
                orders.put(steps[index + AHEAD])
        if index < 0:
            continue
        while os.path.exists(f"hold.{steps[index]}"):
            if not all(worker.is_alive() for worker in workers):
                sys.exit("a worker has died")
            time.sleep(0.01)
        print("step", steps[index], receive(lines[0][2], lines[1][2]), flush=True)
    for worker, (_, orders, _) in zip(workers, lines, strict=True):
        orders.put(None)
        worker.join()
        assert worker.exitcode == 0


def main():
    method, life, steps = sys.argv[1], sys.argv[2], int(sys.argv[3])
    resource_tracker.ensure_running()  # One for all, since names pass between processes.
    context = multiprocessing.get_context(method)
    total = context.Value("q")
    length = EPOCH_STEPS if life == "epoch" else steps
    for first in range(0, steps, length):
        run_workers(context, range(first, min(first + length, steps)), total)
        print("total", total.value, flush=True)


if __name__ == "__main__":
    main()
