"""Training against PyTorch."""

import torch
from safetensors.torch import load_file
from support import Case
from torch_step import Model


def our_weights(model):
    weights = {}
    for name, tensor in model.state_dict().items():
        for theirs, ours in [
            ("norm1", "attn.norm"),
            ("norm2", "mlp.norm"),
            (".out", ".attn.out"),
            ("up", "mlp.up"),
            ("down", "mlp.down"),
        ]:
            name = name.replace(theirs, ours)
        if "qkv" in name:
            for part, third in zip("qkv", tensor.chunk(3), strict=True):
                weights["weight." + name.replace("qkv", "attn." + part)] = third
        else:
            weights["weight." + name] = tensor
    return weights


class Training(Case):
    def test_twenty_adamw_steps_of_gpt2_follow_pytorch(self):
        torch.manual_seed(0)
        model = Model(4, 128, 4, 64, 256, recompute=False)
        with torch.no_grad():
            for weight in model.parameters():
                weight += 0.02 * torch.randn_like(weight)
        rows = torch.tensor(list(self.text.read_bytes()[: 240 * 65]), dtype=torch.int32).view(
            240, 65
        )
        batches = {"batch.inputs": rows[:, :-1], "batch.targets": rows[:, 1:]}
        ours = load_file(self.drive("steps", our_weights(model) | batches))["losses"]

        groups = [
            {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
            {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
        ]
        optimizer = torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.99))
        theirs = []
        for batch in rows.long().split(12):
            optimizer.zero_grad()
            loss = model(batch[:, :-1], batch[:, 1:])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            theirs.append(loss.item())

        gap = (ours - torch.tensor(theirs)).abs().max().item()
        print(f"loss {theirs[0]:.4f} to {theirs[-1]:.4f}, largest gap {gap:.1e}")
        self.assertLess(theirs[-1], theirs[0] - 1)
        self.assertLess(gap, 1e-4)
