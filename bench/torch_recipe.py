"""nanoGPT's CPU recipe in PyTorch: 2,000 steps of the nano workload on the bytes of a file.

The last tenth is held out and scored whole, in windows of 64. Prints one line of JSON.
"""

import json
import math
import sys
from pathlib import Path

import torch
from torch_products import follow_setup
from torch_step import WORKLOADS, Model

STEPS, WARM_UP, PEAK, FLOOR = 2000, 100, 1e-3, 1e-4


def rate(step: int) -> float:
    if step < WARM_UP:
        return PEAK * (step + 1) / WARM_UP
    done = (step - WARM_UP) / (STEPS - WARM_UP)
    return FLOOR + (PEAK - FLOOR) * (1 + math.cos(math.pi * done)) / 2


follow_setup()
layers, width, heads, seq, batch, vocab = WORKLOADS["nano"]
ids = torch.frombuffer(bytearray(Path(sys.argv[1]).read_bytes()), dtype=torch.uint8).long()
border = int(0.9 * len(ids))
torch.manual_seed(0)
model = Model(layers, width, heads, seq, vocab, recompute=False)
for name, weight in model.named_parameters():
    if name.endswith(("out.weight", "down.weight")):
        torch.nn.init.normal_(weight, std=0.02 / math.sqrt(2 * layers))
    elif name.endswith("bias"):
        torch.nn.init.zeros_(weight)
groups = [
    {"params": [p for p in model.parameters() if (p.dim() > 1) == matrix], "weight_decay": decay}
    for matrix, decay in [(True, 0.1), (False, 0.0)]
]
optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

for step in range(STEPS):
    for group in optimizer.param_groups:
        group["lr"] = rate(step)
    windows = ids[torch.randint(border - seq, (batch, 1)) + torch.arange(seq + 1)]
    optimizer.zero_grad()
    model(windows[:, :-1], windows[:, 1:]).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()

with torch.no_grad():
    held = ids[border:].unfold(0, seq + 1, seq)
    total = sum(len(part) * model(part[:, :-1], part[:, 1:]).item() for part in held.split(32))
print(json.dumps({"val_loss": total / len(held)}))
