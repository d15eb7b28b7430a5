"""Trains with DDP, a shuffling loader with workers, and dropout, to the same losses each time.

It uses NCCL and pinned batches if there is a GPU, and otherwise gloo.
"""

import os

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

EPOCHS = 3
BATCH = 32
STEPS = 50  # In an epoch.

on_gpu = torch.cuda.is_available()
device = torch.device("cpu")
if on_gpu:
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpu else "gloo")
torch.use_deterministic_algorithms(True)

torch.manual_seed(0)
inputs = torch.randn(STEPS * BATCH * dist.get_world_size(), 64)
data = TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
sampler = DistributedSampler(data)
loader = DataLoader(data, BATCH, sampler=sampler, num_workers=2, pin_memory=on_gpu)
# The middle layer is large enough for the allocator's large pool.
layers = nn.Linear(64, 768), nn.ReLU(), nn.Linear(768, 768), nn.Dropout(0.1), nn.Linear(768, 1)
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
torch.manual_seed(1 + dist.get_rank())

for epoch in range(EPOCHS):
    sampler.set_epoch(epoch)
    for step, batch in enumerate(loader):
        features, targets = (part.to(device, non_blocking=True) for part in batch)
        loss = (model(features) - targets).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total = loss.detach().clone()
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} step {step} loss {total.item().hex()}", flush=True)
    torch.cuda.empty_cache()
dist.destroy_process_group()
