"""held.py SCRIPT ARGUMENTS...: runs a script, whose step N waits while there is a file hold.N."""

import itertools
import os
import runpy
import sys
import time

from torch.optim.optimizer import register_optimizer_step_pre_hook

steps = itertools.count()
optimizers = []


def wait(optimizer, *_):
    # A sharded optimizer steps another inside it.
    optimizers[:] = optimizers or [optimizer]
    if optimizer is not optimizers[0]:
        return
    hold = f"hold.{next(steps)}"
    while os.path.exists(hold):
        time.sleep(0.02)


register_optimizer_step_pre_hook(wait)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
