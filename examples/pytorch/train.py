"""Data-parallel training with shuffling, dropout and loader workers. It saves nothing.

    torchrun --nproc-per-node 2 train.py

Losses are printed in full, so that two runs can be compared bit for bit.
"""

import argparse
import hashlib
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

FEATURES = 32
CLASSES = 10


def join() -> torch.device:
    if not torch.cuda.is_available():
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
    return device


def make_data(samples: int) -> TensorDataset:
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(samples, FEATURES, generator=generator)
    rule = torch.randn(FEATURES, CLASSES, generator=generator)
    return TensorDataset(inputs, (inputs @ rule).argmax(dim=1))


def make_model(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(FEATURES, width),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, CLASSES),
    )


def digest_of(model: nn.Module) -> str:
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    return hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16]


def learn_from(loss: torch.Tensor, optimizer: torch.optim.Optimizer, step: int) -> None:
    """Takes a step, and prints the mean of the ranks' losses."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total = loss.detach()
    dist.all_reduce(total)
    if dist.get_rank() == 0:
        print(f"step {step} loss {total.item() / dist.get_world_size()!r}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--steps", type=int, default=50, help="in an epoch")
    parser.add_argument("--batch", type=int, default=64, help="samples in a rank's step")
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--workers", type=int, default=2, help="of each rank's loader")
    options = parser.parse_args()

    device = join()
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(rank)
    data = make_data(options.steps * options.batch * ranks)
    sampler = DistributedSampler(data, shuffle=True)
    loader = DataLoader(
        data,
        options.batch,
        sampler=sampler,
        num_workers=options.workers,
        pin_memory=device.type == "cuda",
    )
    model = DistributedDataParallel(make_model(options.width).to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    for epoch in range(options.epochs):
        sampler.set_epoch(epoch)
        for step, (inputs, labels) in enumerate(loader, start=epoch * options.steps):
            loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
            learn_from(loss, optimizer, step)
    if rank == 0:
        print(f"weights {digest_of(model)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
