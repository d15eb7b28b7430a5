"""Data-parallel training without end, which prints the wall clock after each step.

With --saves it keeps checkpoints in the usual way: when a file `save` appears, rank 0 writes the
model and the optimizer with torch.save, and a new start resumes from that.
"""

import argparse
import itertools
import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

FEATURES = 32
BATCH = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("width", type=int)
    parser.add_argument("--saves", action="store_true")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank, width = dist.get_rank(), options.width
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(2**16, FEATURES))
    sampler = DistributedSampler(data)
    loader = DataLoader(data, BATCH, sampler=sampler, num_workers=1, persistent_workers=True)
    layers = [nn.Linear(FEATURES, width), nn.GELU(), nn.Dropout(0.1), nn.Linear(width, width)]
    model = DistributedDataParallel(nn.Sequential(*layers, nn.GELU(), nn.Linear(width, FEATURES)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    first = 0
    if options.saves and os.path.exists("saved.pt"):
        saved = torch.load("saved.pt")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first = saved["step"] + 1
        del saved

    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, (inputs,) in enumerate(batches, start=first):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), inputs.roll(1, dims=1)).backward()
        optimizer.step()
        if rank != 0:
            continue
        print(f"step {step} at {time.time():.6f}", flush=True)
        if options.saves and os.path.exists("save"):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, "saving.pt")
            os.replace("saving.pt", "saved.pt")
            os.remove("save")


if __name__ == "__main__":
    main()
