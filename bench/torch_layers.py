"""Time a training step of a recurrent or convolutional model in PyTorch, as layers.c does.

A step is forward, mean squared error, backward and fused AdamW, in float32, on 32 sequences of 128
steps and 128 channels. The data lies in the layout that is being timed. Prints one JSON line.
"""

import argparse
import json
import statistics
import time

import torch
import torch.nn.functional as F
from torch import nn

BATCH, STEPS, WIDTH = 32, 128, 128
KERNEL = 3
DILATIONS = [1, 2, 4, 8, 16, 32]


class Recurrent(nn.Module):
    def __init__(self, workload: str, layout: str) -> None:
        super().__init__()
        kind = nn.LSTM if workload == "lstm" else nn.GRU
        self.layers = kind(WIDTH, WIDTH, num_layers=2, batch_first=layout == "batch-first")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.layers(x)[0]
        return y


class Convolutional(nn.Module):
    """x += relu(causal convolution of x), for each dilation. Only conv2d takes channels last, so x
    is [batch, channels, 1, steps]."""

    def __init__(self, pad_first: bool) -> None:
        super().__init__()
        self.pad_first = pad_first
        self.layers = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, (1, KERNEL)) for _ in DILATIONS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer, dilation in zip(self.layers, DILATIONS, strict=True):
            reach = (KERNEL - 1) * dilation
            if self.pad_first:
                y = F.conv2d(F.pad(x, (reach, 0)), layer.weight, layer.bias, 1, 0, (1, dilation))
            else:
                y = F.conv2d(x, layer.weight, layer.bias, 1, (0, reach), (1, dilation))[..., :STEPS]
            x = x + F.relu(y)
        return x


def random_batch(layout: str) -> torch.Tensor:
    x = torch.randn(BATCH, STEPS, WIDTH)
    if layout == "batch-first":
        return x
    if layout == "time-first":
        return x.transpose(0, 1).contiguous()
    image = x.transpose(1, 2).unsqueeze(2)
    if layout == "channels-first":
        return image.contiguous()
    return image.contiguous(memory_format=torch.channels_last)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["lstm", "gru", "conv"])
    parser.add_argument(
        "layout", choices=["time-first", "batch-first", "channels-first", "channels-last"]
    )
    parser.add_argument("--pad-first", action="store_true", help="pad x, and do not trim y")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    model: nn.Module
    if args.workload == "conv":
        model = Convolutional(args.pad_first)
    else:
        model = Recurrent(args.workload, args.layout)
    if args.layout == "channels-last":
        model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    x, target = random_batch(args.layout), random_batch(args.layout)

    def eager_loss() -> torch.Tensor:
        return F.mse_loss(model(x), target)

    loss = torch.compile(eager_loss) if args.compile else eager_loss

    def step() -> tuple[float, float]:
        began, cpu_began = time.perf_counter(), time.process_time()
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        return time.perf_counter() - began, time.process_time() - cpu_began

    step(), step()
    times: list[tuple[float, float]] = []
    while len(times) < 3 or sum(wall for wall, _ in times) < args.seconds:
        times.append(step())
    result = {
        "step_ms": 1e3 * statistics.median(wall for wall, _ in times),
        "cpu_ms": 1e3 * statistics.median(cpu for _, cpu in times),
        "torch": torch.__version__,
        "onednn": torch.backends.mkldnn.is_available(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
