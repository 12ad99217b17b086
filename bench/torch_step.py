#!/usr/bin/env python3
"""Time one full training step of a GPT-2 style model in PyTorch: the speed to beat.

A step is forward, mean cross-entropy, backward, global-norm clipping and fused AdamW, in
float32, without dropout. The model has learned positions, pre-norm blocks with biases, a 4x
tanh-GELU MLP, causal softmax attention and a head tied to the embedding. Prints one JSON line.
"""

import argparse
import json
import resource
import statistics
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_products import follow_setup

#              layers width heads  seq batch  vocab
WORKLOADS = {
    "tiny": (3, 48, 4, 64, 4, 16),
    "nano": (4, 128, 4, 64, 12, 256),
    "small": (6, 384, 6, 256, 8, 256),
    "gpt2": (12, 768, 12, 64, 4, 50257),
    "long": (4, 128, 4, 8192, 1, 256),
    "deep": (48, 128, 4, 512, 8, 256),
}


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, seq, width = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(batch, seq, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, seq, width))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Model(nn.Module):
    def __init__(
        self, layers: int, width: int, heads: int, seq: int, vocab: int, recompute: bool
    ) -> None:
        super().__init__()
        self.recompute = recompute
        self.tokens, self.positions = nn.Embedding(vocab, width), nn.Embedding(seq, width)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.normal_(weight, std=0.02)

    def forward(self, ids: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        x = self.tokens(ids) + self.positions.weight
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if self.recompute else block(x)
        logits = F.linear(self.norm(x), self.tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--seconds", type=float, default=5, help="time to measure for, after warm-up"
    )
    parser.add_argument("--bf16", action="store_true", help="use autocast")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument(
        "--recompute", action="store_true", help="checkpoint each block's activations"
    )
    args = parser.parse_args()

    follow_setup()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    layers, width, heads, seq, batch, vocab = WORKLOADS[args.workload]
    at_start = peak_mib()
    model = Model(layers, width, heads, seq, vocab, args.recompute)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    forward = torch.compile(model) if args.compile else model

    def step() -> float:
        ids = torch.randint(vocab, (batch, seq + 1))
        began = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
            loss = forward(ids[:, :-1], ids[:, 1:])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        return time.perf_counter() - began

    step(), step()
    times: list[float] = []
    while len(times) < 3 or sum(times) < args.seconds:
        times.append(step())

    # Useful work only: the masked half of attention and any recomputation are not counted.
    flops = batch * seq * 6 * (layers * (12 * width * width + seq * width) + vocab * width)
    median = statistics.median(times)
    print(
        json.dumps(
            {
                "workload": args.workload,
                "bf16": args.bf16,
                "compile": args.compile,
                "recompute": args.recompute,
                "torch": torch.__version__,
                "threads": args.threads,
                "steps": len(times),
                "step_ms": round(median * 1e3, 2),
                "best_ms": round(min(times) * 1e3, 2),
                "gflops": round(flops / median / 1e9, 1),
                "peak_mib": round(peak_mib()),
                "peak_over_import_mib": round(peak_mib() - at_start),
            }
        )
    )


if __name__ == "__main__":
    main()
