"""Trains, for a few steps, a network with each kind of layer that calls cuBLAS or cuDNN."""

import torch

torch.manual_seed(0)
convolution = torch.nn.Conv2d(3, 64, 3, padding=1)
stem = torch.nn.Sequential(convolution, torch.nn.BatchNorm2d(64), torch.nn.ReLU())
project, head = torch.nn.Linear(64, 3 * 64), torch.nn.Linear(64, 1)
model = torch.nn.ModuleList([stem, project, head]).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for step in range(10):
    images = torch.randn(8, 3, 8, 8, device="cuda")
    # The fused kinds of attention need 16 bits.
    with torch.autocast("cuda", torch.float16, enabled=step % 2 == 1):
        tokens = stem(images).flatten(2).transpose(1, 2).unsqueeze(1)
        attended = torch.nn.functional.scaled_dot_product_attention(*project(tokens).chunk(3, -1))
        loss = (head(attended).float().mean((1, 2, 3)) - images.mean((1, 2, 3))).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}", flush=True)
