"""Train with PyTorch on several processes, and go on from the last checkpoint if there is one.

torchrun --nproc-per-node 2 torch_distributed.py CHECKPOINT [key=value ...]
"""

import os
import sys

import torch
from torch import distributed, nn

import feedline.torch

path, *overrides = sys.argv[1:]
on_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
if not distributed.is_initialized():
    distributed.init_process_group("nccl" if on_gpu else "gloo")

# Each process gets its own rows. They are normalised on its device.
pipe = feedline.load("classification", ["finish=device", *overrides])
loader = feedline.torch.Loader(pipe, device, channels_first=True)

torch.manual_seed(0)
layers = nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)
network = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
optimizer = torch.optim.Adam(network.parameters(), 0.01)
parts, step = {"network": network, "optimizer": optimizer, "loader": loader}, 0
if os.path.exists(path):
    saved = torch.load(path, device)
    step = saved["step"]
    for name, part in parts.items():
        part.load_state_dict(saved[name])

while step < 3 * len(loader):
    for features, labels in loader:
        loss = nn.functional.cross_entropy(network(features["image"]), labels["classes"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        if distributed.get_rank() == 0:
            torch.save({"step": step, **{name: part.state_dict() for name, part in parts.items()}}, f"{path}.partial")
            os.replace(f"{path}.partial", path)
distributed.destroy_process_group()
