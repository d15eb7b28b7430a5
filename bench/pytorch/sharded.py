"""A job whose ranks each hold only a part of the optimizer's state, or of the model too."""

import argparse
import runpy
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

WIDTH = 256
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/pytorch/train.py"
learn_from = runpy.run_path(str(EXAMPLE))["learn_from"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=["zero", "fsdp"])
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Dropout(0.1)) for _ in range(4)]
    model = nn.Sequential(*blocks)
    torch.manual_seed(1 + rank)
    if options.way == "zero":
        model = DistributedDataParallel(model)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=1e-3)
    else:
        mesh = init_device_mesh("cpu", (ranks,))
        for part in (*blocks, model):
            fully_shard(part, mesh=mesh)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    for step in range(options.steps):
        inputs = torch.randn(32, WIDTH)
        learn_from(nn.functional.mse_loss(model(inputs), inputs.roll(1, dims=1)), optimizer, step)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
